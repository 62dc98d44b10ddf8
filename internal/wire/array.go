package wire

// arrayFramer frames one JSON array whose elements arrive over time.
type arrayFramer struct {
	decoder  *Decoder
	element  []byte
	depth    int // 1 between elements
	inString bool
	escaped  bool
	skipping bool
}

func (f *arrayFramer) write(p []byte) {
	for _, c := range p {
		before := f.depth
		switch {
		case f.inString:
			f.inString, f.escaped = f.escaped || c != '"', !f.escaped && c == '\\'
		case c == '"':
			f.inString = true
		case c == '{' || c == '[':
			f.depth++
		case c == '}' || c == ']':
			f.depth--
		}
		if before > 1 || f.depth > 1 {
			f.hold(c)
		}
		if before == 2 && f.depth == 1 {
			f.decoder.event(f.element)
			f.element, f.skipping = emptied(f.element), false
		}
	}
}

func (f *arrayFramer) hold(c byte) {
	switch {
	case f.skipping:
	case len(f.element) < f.decoder.maxEvent:
		f.element = append(f.element, c)
	default:
		f.decoder.skip(EventTooLarge, f.element)
		f.element, f.skipping = nil, true
	}
}

func (f *arrayFramer) end() {}
