package wire

import "bytes"

const dataField = "data:"

// sseFramer frames server-sent events.
type sseFramer struct {
	lineSplitter
	decoder *Decoder
	// data joins the lines of an event that has several.
	data buffer
	// fieldRead is how much of dataField a line that is too long has shown; -1 if it has another field.
	fieldRead int
}

func (f *sseFramer) open(d *Decoder) framer {
	*f = sseFramer{lineSplitter: lineSplitter{partial: d.newBuffer(), reader: f}, decoder: d, data: d.newBuffer()}
	return f
}

func (f *sseFramer) readLine(line []byte) {
	if len(line) == 0 {
		f.endEvent()
		return
	}
	field, content, _ := bytes.Cut(line, []byte(":"))
	switch string(field) {
	case "data":
		f.readData(content)
	case "event":
		f.decoder.Failed = f.decoder.Failed || string(bytes.TrimSpace(content)) == "error"
	case "error": // llama.cpp before mid-2025
		f.decoder.fail(bytes.TrimSpace(content))
	}
}

func (f *sseFramer) readData(content []byte) {
	d := f.decoder
	switch {
	case d.large != nil:
		d.skim(content)
	case len(f.data.bytes) == 0 && d.tryEvent(content):
		// A line that is whole JSON needs no copy, nor the blank line that some servers leave out.
	case !f.data.add(content):
		f.startSkimming()
		d.skim(content)
	case !f.data.add([]byte("\n")):
		f.startSkimming()
	}
}

func (f *sseFramer) readLongLine(piece []byte, first bool) {
	if first {
		f.fieldRead = 0
		if f.decoder.large == nil {
			f.startSkimming()
		}
	}
	for ; len(piece) > 0 && f.fieldRead >= 0 && f.fieldRead < len(dataField); piece = piece[1:] {
		f.fieldRead++
		if piece[0] != dataField[f.fieldRead-1] {
			f.fieldRead = -1
		}
	}
	if f.fieldRead == len(dataField) {
		f.decoder.skim(piece)
	}
}

func (f *sseFramer) startSkimming() {
	f.decoder.startSkimming(EventTooLarge)
	f.decoder.skim(f.data.bytes)
	f.data.reset()
}

func (f *sseFramer) endEvent() {
	if len(f.data.bytes) > 0 {
		f.decoder.event(f.data.bytes)
		f.data.reset()
	}
	f.decoder.large = nil
}

func (f *sseFramer) end() {
	f.lineSplitter.end()
	f.endEvent()
}
