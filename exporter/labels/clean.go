package labels

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxBytes is the length at which a value is cut.
const MaxBytes = 200

// Clean makes text safe for a label or a log line: valid UTF-8 of at most
// MaxBytes, without the characters that control a terminal, break a line or reverse text.
func Clean(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			return utf8.RuneError
		}
		return r
	}, text[:min(len(text), MaxBytes+utf8.UTFMax)])
	if len(text) > MaxBytes {
		end := MaxBytes
		for !utf8.RuneStart(text[end]) {
			end--
		}
		text = text[:end]
	}
	return strings.Clone(text)
}
