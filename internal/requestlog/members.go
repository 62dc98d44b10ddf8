package requestlog

import (
	"math"
	"strconv"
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
	if length := strings.IndexByte(text[at:], '"'); text[at+length-1] != '\\' {
		return at + length + 1
	}
	for ; text[at] != '"'; at++ {
		if text[at] == '\\' {
			at++
		}
	}
	return at + 1
}

func endOfValue(text string, at int) int {
	if text[at] == '"' {
		return endOfString(text, at)
	}
	for text[at]-'0' <= 9 || text[at] == '.' {
		at++
	}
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

// parseNumber is strconv.ParseFloat, with a short cut for plain decimals: where the
// digits and the power of ten are both exact as floats, so is their quotient.
func parseNumber(text string) (float64, error) {
	const exactDigits = 15
	if len(text) > exactDigits || text == "" || text == "." {
		return strconv.ParseFloat(text, 64)
	}
	digits, point := uint64(0), -1
	for i := range len(text) {
		switch digit := text[i] - '0'; {
		case digit <= 9:
			digits = 10*digits + uint64(digit)
		case text[i] == '.' && point < 0:
			point = i
		default:
			return strconv.ParseFloat(text, 64)
		}
	}
	if point < 0 {
		return float64(digits), nil
	}
	return float64(digits) / math.Pow10(len(text)-1-point), nil
}
