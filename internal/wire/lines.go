package wire

import "bytes"

type lineReader interface {
	readLine([]byte)
	// readLongLine gets, in pieces, a line that cannot be held.
	readLongLine(piece []byte, first bool)
}

// lineSplitter cuts bytes into lines that end in LF, CR or CRLF. It copies
// only a line that spans several writes.
type lineSplitter struct {
	reader lineReader

	partial  buffer
	afterCR  bool
	overflow bool
}

func (s *lineSplitter) write(p []byte) {
	for len(p) > 0 {
		if s.afterCR && p[0] == '\n' {
			s.afterCR, p = false, p[1:]
			continue
		}
		end := lineEnd(p)
		if end < 0 {
			s.afterCR = false
			s.hold(p)
			return
		}
		s.finish(p[:end])
		s.afterCR, p = p[end] == '\r', p[end+1:]
	}
}

func lineEnd(p []byte) int {
	end := bytes.IndexByte(p, '\n')
	if end >= 0 {
		p = p[:end]
	}
	if cr := bytes.IndexByte(p, '\r'); cr >= 0 {
		return cr
	}
	return end
}

func (s *lineSplitter) hold(p []byte) {
	if !s.overflow && !s.partial.add(p) {
		s.overflow = true
		s.reader.readLongLine(s.partial.bytes, true)
		s.partial.reset()
	}
	if s.overflow {
		s.reader.readLongLine(p, false)
	}
}

func (s *lineSplitter) finish(rest []byte) {
	if len(s.partial.bytes) == 0 && !s.overflow && len(rest) <= s.partial.limit {
		s.reader.readLine(rest)
		return
	}
	s.hold(rest)
	if !s.overflow {
		s.reader.readLine(s.partial.bytes)
	}
	s.partial.reset()
	s.overflow = false
}

func (s *lineSplitter) end() { s.finish(nil) }

// newLineFramer frames newline-delimited JSON.
func newLineFramer(d *Decoder) framer {
	return &lineSplitter{partial: d.newBuffer(), reader: jsonLines{d}}
}

type jsonLines struct{ decoder *Decoder }

func (j jsonLines) readLine(line []byte) { j.decoder.event(line) }

func (j jsonLines) readLongLine(piece []byte, first bool) {
	if first {
		j.decoder.startSkimming(EventTooLarge)
	}
	j.decoder.skim(piece)
}
