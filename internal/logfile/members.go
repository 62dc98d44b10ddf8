package logfile

import (
	"strings"

	"github.com/tidwall/gjson"
)

// eachMember visits the keys and values of an object, as they are written. The
// object must be valid JSON; taking that on trust makes this the fast way through a log.
func eachMember(object string, visit func(key, value string)) {
	for at := 0; ; {
		open := strings.IndexByte(object[at:], '"')
		if open < 0 {
			return
		}
		keyEnd := endOfString(object, at+open)
		from := keyEnd
		for object[from] == ':' || object[from] <= ' ' {
			from++
		}
		end := endOfValue(object, from)
		visit(object[at+open:keyEnd], object[from:end])
		at = end
	}
}

func endOfString(text string, open int) int {
	at := open + 1
	for ; text[at] != '"'; at++ {
		if text[at] == '\\' {
			at++
		}
	}
	return at + 1
}

func endOfValue(text string, at int) int {
	for depth := 0; ; at++ {
		switch text[at] {
		case '"':
			at = endOfString(text, at) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth < 0 {
				return at
			}
		case ',', ' ', '\t', '\r', '\n':
			if depth == 0 {
				return at
			}
		}
	}
}

// unquote gives the text of a JSON string, and false for any other value.
func unquote(value string) (string, bool) {
	switch {
	case value[0] != '"':
		return "", false
	case strings.IndexByte(value, '\\') < 0:
		return value[1 : len(value)-1], true
	}
	return gjson.Parse(value).Str, true
}
