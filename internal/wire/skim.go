package wire

const (
	maxSkimBytes    = 64 << 10
	maxSkimDepth    = 4
	maxSkimElements = MaxChoices
	maxSkimKey      = 48
	// maxSkimString holds a label's 200 bytes even if each is escaped.
	maxSkimString = 1280
)

// skimmer reduces a JSON document of any size, fed in pieces, to a small one
// with only the wanted keys. Prompts and outputs pass by without being kept.
type skimmer struct {
	wanted func(key []byte) bool
	out    []byte

	open    [maxSkimDepth]container // the containers being kept
	depth   int
	skipped int // depth inside a container that is not kept

	key       []byte
	keepValue bool
	token     token
	kept      int // bytes kept of the current token; -1 if it is dropped
	escaped   bool

	started, complete, invalid bool
}

type container struct {
	object   bool
	afterKey bool
	items    int
}

type token uint8

const (
	noToken token = iota
	keyToken
	stringToken
	literalToken
)

func (s *skimmer) write(p []byte) {
	for i := 0; i < len(p) && !s.complete && !s.invalid; i++ {
		c := p[i]
		switch s.token {
		case keyToken, stringToken:
			if s.kept < 0 && !s.escaped {
				for c != '"' && c != '\\' {
					if i++; i == len(p) {
						return
					}
					c = p[i]
				}
			}
			s.stringByte(c)
		case literalToken:
			if c != ',' && c != '}' && c != ']' && !isSpace(c) {
				s.keep(c)
				continue
			}
			s.token = noToken
			fallthrough
		default:
			s.structure(c)
		}
	}
}

func (s *skimmer) stringByte(c byte) {
	if c == '"' && !s.escaped {
		if s.token == keyToken {
			s.keepValue = len(s.key) <= maxSkimKey && s.wanted(s.key)
		} else if s.kept >= 0 {
			s.out = append(s.out, '"')
		}
		s.token = noToken
		return
	}
	switch {
	case s.token == keyToken:
		if len(s.key) <= maxSkimKey {
			s.key = append(s.key, c)
		}
	case s.kept >= maxSkimString && !s.escaped:
		s.out, s.kept = append(s.out, '"'), -1
	default:
		s.keep(c)
	}
	s.escaped = c == '\\' && !s.escaped
}

func (s *skimmer) keep(c byte) {
	if s.kept >= 0 && (s.token == stringToken || s.kept < maxSkimKey) {
		s.out = append(s.out, c)
		s.kept++
	}
}

func (s *skimmer) structure(c byte) {
	switch {
	case isSpace(c) || c == ',' || c == ':':
	case !s.started:
		s.started, s.invalid = c == '{' || c == '[', c != '{' && c != '[' && !isBOMByte(c)
		if s.started {
			s.push(c)
		}
	case c == '}' || c == ']':
		s.pop()
	case s.skipped == 0 && s.open[s.depth-1].object && !s.open[s.depth-1].afterKey:
		s.open[s.depth-1].afterKey = true
		s.token, s.key, s.kept, s.invalid = keyToken, s.key[:0], 0, c != '"'
	default:
		s.startValue(c)
	}
}

func isBOMByte(c byte) bool { return c == 0xEF || c == 0xBB || c == 0xBF }

func (s *skimmer) startValue(c byte) {
	nested := c == '{' || c == '['
	kept := s.skipped == 0 && s.admit(nested)
	switch {
	case nested && kept:
		s.push(c)
	case nested:
		s.skipped++
	default:
		s.token, s.kept = literalToken, -1
		if c == '"' {
			s.token = stringToken
		}
		if kept {
			s.out, s.kept = append(s.out, c), 0
		}
	}
}

// admit decides whether the value that starts now is kept, and writes what precedes it.
func (s *skimmer) admit(nested bool) bool {
	parent := &s.open[s.depth-1]
	parent.afterKey = false
	if parent.object && !s.keepValue || !parent.object && parent.items >= maxSkimElements ||
		nested && s.depth == maxSkimDepth || len(s.out) >= maxSkimBytes {
		return false
	}
	if parent.items++; parent.items > 1 {
		s.out = append(s.out, ',')
	}
	if parent.object {
		s.out = append(append(append(s.out, '"'), s.key...), '"', ':')
	}
	return true
}

func (s *skimmer) push(c byte) {
	s.open[s.depth] = container{object: c == '{'}
	s.depth++
	s.out = append(s.out, c)
}

func (s *skimmer) pop() {
	if s.skipped > 0 {
		s.skipped--
		return
	}
	s.depth--
	s.out = append(s.out, s.open[s.depth].closer())
	s.complete = s.depth == 0
}

func (c container) closer() byte {
	if c.object {
		return '}'
	}
	return ']'
}
