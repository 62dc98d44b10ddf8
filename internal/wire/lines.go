package wire

import "bytes"

// keptBuffer is the largest buffer that a stream keeps between events.
const keptBuffer = 4 << 10

// lineSplitter cuts bytes into lines that end in LF, CR or CRLF. It copies
// only a line that spans several writes.
type lineSplitter struct {
	limit   int
	line    func([]byte)
	tooLong func(start []byte)

	partial  []byte
	afterCR  bool
	skipping bool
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
	if s.skipping {
		return
	}
	room := s.limit - len(s.partial)
	s.partial = append(s.partial, p[:min(len(p), room)]...)
	if len(p) > room {
		s.tooLong(s.partial)
		s.partial, s.skipping = nil, true
	}
}

func (s *lineSplitter) finish(rest []byte) {
	if len(s.partial) > 0 || len(rest) > s.limit {
		s.hold(rest)
		rest = s.partial
	}
	if !s.skipping {
		s.line(rest)
	}
	s.partial, s.skipping = emptied(s.partial), false
}

func (s *lineSplitter) end() { s.finish(nil) }

func emptied(buffer []byte) []byte {
	if cap(buffer) > keptBuffer {
		return nil
	}
	return buffer[:0]
}

// newLineFramer frames newline-delimited JSON.
func newLineFramer(d *Decoder) framer {
	return &lineSplitter{limit: d.maxEvent, line: d.event, tooLong: func(start []byte) { d.skip(EventTooLarge, start) }}
}
