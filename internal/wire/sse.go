package wire

import "bytes"

// sseFramer frames server-sent events.
type sseFramer struct {
	lineSplitter
	decoder *Decoder
	// data joins the lines of an event that has several.
	data []byte
	// dropping is set from a limit being passed until the event's end.
	dropping bool
}

func newSSEFramer(d *Decoder) framer {
	f := &sseFramer{decoder: d}
	f.lineSplitter = lineSplitter{limit: d.maxEvent, line: f.readLine, tooLong: f.drop}
	return f
}

func (f *sseFramer) readLine(line []byte) {
	if len(line) == 0 {
		f.endEvent()
		return
	}
	field, content, _ := bytes.Cut(line, []byte(":"))
	switch string(field) {
	case "event":
		f.decoder.Failed = f.decoder.Failed || string(bytes.TrimSpace(content)) == "error"
	case "error": // llama.cpp before mid-2025
		f.decoder.Failed = true
	case "data":
		f.readData(content)
	}
}

func (f *sseFramer) readData(content []byte) {
	switch {
	case f.dropping:
	case len(f.data) == 0 && f.decoder.tryEvent(content):
		// A line that is whole JSON needs no copy, nor the blank line that some servers leave out.
	case len(f.data)+len(content) > f.limit:
		f.drop(f.data)
	default:
		f.data = append(append(f.data, content...), '\n')
	}
}

func (f *sseFramer) drop(start []byte) {
	if !f.dropping {
		f.decoder.skip(EventTooLarge, start)
	}
	f.data, f.dropping = nil, true
}

func (f *sseFramer) endEvent() {
	if len(f.data) > 0 {
		f.decoder.event(f.data)
	}
	f.data, f.dropping = emptied(f.data), false
}

func (f *sseFramer) end() {
	f.lineSplitter.end()
	f.endEvent()
}
