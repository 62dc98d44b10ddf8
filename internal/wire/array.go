package wire

// arrayFramer frames one JSON array whose elements arrive over time.
type arrayFramer struct {
	decoder  *Decoder
	element  buffer
	depth    int // 1 between elements
	inString bool
	escaped  bool
	overflow bool
}

func (f *arrayFramer) write(p []byte) {
	from := 0
	for i, c := range p {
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
		switch {
		case before == 1 && f.depth == 2:
			from = i
		case before == 2 && f.depth == 1:
			f.hold(p[from : i+1])
			f.decoder.event(f.element.bytes)
			f.element.reset()
			f.overflow = false
		}
	}
	if f.depth > 1 {
		f.hold(p[from:])
	}
}

func (f *arrayFramer) hold(p []byte) {
	if !f.overflow && !f.element.add(p) {
		f.overflow = true
		f.decoder.startSkimming(EventTooLarge)
		f.decoder.skim(f.element.bytes)
		f.element.reset()
	}
	if f.overflow {
		f.decoder.skim(p)
	}
}

func (f *arrayFramer) end() {}
