package wire

import "bytes"

const (
	maxSkimBytes    = 64 << 10
	maxSkimDepth    = 4
	maxSkimElements = MaxChoices
	maxSkimKey      = 48
	// maxSkimString holds a label's 200 bytes even if each is escaped.
	maxSkimString = 1280
)

// detail is how much of a key's value is kept.
type detail uint8

const (
	nothing detail = iota
	// whole keeps a value, and of an object the keys that are wanted.
	whole
	// ifObject is whole for an object, and otherwise only an outline.
	ifObject
	// outline keeps the kind of a value, and of each element of an array: "", 0, [] or {}.
	outline
)

// skimmer reduces a JSON document of any size, fed in pieces, to a small one
// with only the wanted keys. Prompts and outputs pass by without being kept.
type skimmer struct {
	wanted func(key []byte) detail
	budget Budget
	paid   bool // for out to grow past keptBuffer
	out    []byte

	open    [maxSkimDepth]container // the containers being kept
	depth   int
	skipped int // depth inside a container that is not kept

	key     []byte
	detail  detail // of the value after key
	token   token
	kept    int // bytes kept of the current token; -1 if it is dropped
	escaped bool

	started, complete, invalid bool
}

type container struct {
	object   bool
	afterKey bool
	outline  bool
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
				i = s.skipString(p, i)
				if i == len(p) {
					return
				}
				c = p[i]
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

// skipString gives the offset of the next quote, or len(p), and notes whether that place is escaped.
func (s *skimmer) skipString(p []byte, from int) int {
	end := len(p)
	if quote := bytes.IndexByte(p[from:], '"'); quote >= 0 {
		end = from + quote
	}
	for i := end - 1; i >= from && p[i] == '\\'; i-- {
		s.escaped = !s.escaped
	}
	return end
}

func (s *skimmer) stringByte(c byte) {
	if c == '"' && !s.escaped {
		if s.token == keyToken {
			s.detail = s.wanted(s.key)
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
			s.push(c, false)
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
	nested, kept := c == '{' || c == '[', nothing
	if s.skipped == 0 {
		kept = s.admit(c)
	}
	switch {
	case nested && kept == whole, c == '[' && kept == outline && !s.open[s.depth-1].outline:
		s.push(c, kept == outline)
		return
	case nested:
		s.skipped++
	case c == '"':
		s.token, s.kept = stringToken, -1
	default:
		s.token, s.kept = literalToken, -1
	}
	switch kept {
	case whole:
		s.out, s.kept = append(s.out, c), 0
	case outline:
		s.out = append(s.out, placeholder(c)...)
	}
}

func placeholder(first byte) string {
	switch first {
	case '{':
		return "{}"
	case '[':
		return "[]"
	case '"':
		return `""`
	}
	return "0"
}

// admit decides how much is kept of the value that starts with c, and writes what precedes it.
func (s *skimmer) admit(c byte) detail {
	parent := &s.open[s.depth-1]
	parent.afterKey = false
	kept := whole
	switch {
	case parent.object && s.detail == ifObject:
		if c != '{' {
			kept = outline
		}
	case parent.object:
		kept = s.detail
	case parent.items >= maxSkimElements:
		kept = nothing
	case parent.outline:
		kept = outline
	}
	if kept == nothing || (c == '{' || c == '[') && s.depth == maxSkimDepth || !s.hasRoom() {
		return nothing
	}
	parent.items++
	if parent.items > 1 {
		s.out = append(s.out, ',')
	}
	if parent.object {
		s.out = append(append(append(s.out, '"'), s.key...), '"', ':')
	}
	return kept
}

func (s *skimmer) hasRoom() bool {
	if len(s.out) >= keptBuffer && !s.paid {
		s.paid = s.budget.Take(maxSkimBytes)
		return s.paid
	}
	return len(s.out) < maxSkimBytes
}

func (s *skimmer) release() {
	if s.paid {
		s.budget.Give(maxSkimBytes)
	}
}

func (s *skimmer) push(c byte, outline bool) {
	s.open[s.depth] = container{object: c == '{', outline: outline}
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
