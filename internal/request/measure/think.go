package measure

import "bytes"

const thinkOpen, thinkClose = "<think>", "</think>"

// thinking finds reasoning in the text of a server that has no reasoning parser.
// A chat template may have opened the block itself, so that only its end is sent.
type thinking struct {
	stage thinkStage
	// opening and closing are how much of each tag the text ends with.
	opening, closing uint8
	begun            bool // there has been text besides white space and the opening tag
}

type thinkStage uint8

const (
	beforeTags thinkStage = iota
	inBlock
	afterBlock // and there has been only white space since
	pastTags
)

// read takes text as written in JSON. It says whether the text is reasoning, and
// whether it shows that all text before it was.
func (t *thinking) read(text []byte) (reasoning, soFar bool) {
	for len(text) > 0 && t.stage != pastTags {
		var c byte
		c, text = unescape(text)
		blank := c == ' '
		if t.stage == afterBlock {
			if !blank {
				t.stage = pastTags
			}
			continue
		}
		was := t.opening
		t.opening, t.closing = advance(thinkOpen, t.opening, c), advance(thinkClose, t.closing, c)
		t.begun = t.begun || t.opening != was+1 && (!blank || was > 0)
		switch {
		case int(t.closing) == len(thinkClose):
			t.stage, soFar = afterBlock, true
		case int(t.opening) < len(thinkOpen):
		case t.stage == beforeTags && t.begun: // an answer that speaks of the tags
			t.stage = pastTags
		default:
			t.stage, t.opening, soFar = inBlock, 0, true
		}
	}
	return t.stage == inBlock || t.stage == afterBlock, soFar
}

func advance(tag string, matched uint8, c byte) uint8 {
	switch c {
	case tag[matched]:
		return matched + 1
	case tag[0]:
		return 1
	}
	return 0
}

// unescape gives the first character, as far as the tags need it told apart. Go's encoder escapes < and >.
func unescape(text []byte) (c byte, rest []byte) {
	const escapeLength = len(`\u003c`)
	switch {
	case text[0] != '\\' || len(text) == 1:
		return text[0], text[1:]
	case text[1] == 'n' || text[1] == 'r' || text[1] == 't':
		return ' ', text[2:]
	case text[1] != 'u' || len(text) < escapeLength:
		return text[1], text[2:]
	case bytes.EqualFold(text[:escapeLength], []byte(`\u003c`)):
		return '<', text[escapeLength:]
	case bytes.EqualFold(text[:escapeLength], []byte(`\u003e`)):
		return '>', text[escapeLength:]
	}
	return '?', text[escapeLength:]
}
