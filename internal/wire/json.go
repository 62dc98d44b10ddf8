package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"iter"
	"math"
	"math/bits"
	"strconv"
)

// MaxDepth is how deeply an event's JSON may nest.
const MaxDepth = 64

// value is a JSON value in its raw form; nil if absent. It is read in place,
// because general parsers allocate for each string with an escape, and many
// tokens have one.
type value []byte

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

func skipSpace(b []byte, i int) int {
	for i < len(b) && isSpace(b[i]) {
		i++
	}
	return i
}

// stringEnd gives the offset after the string that opens at b[i], or -1.
func stringEnd(b []byte, i int) int {
	for i++; i < len(b); i++ {
		// Eight bytes at a time: a byte of found has its top bit set where b has a quote or a backslash.
		const ones, tops = 0x0101010101010101, 0x8080808080808080
		for ; i+8 <= len(b); i += 8 {
			word := binary.LittleEndian.Uint64(b[i:])
			quotes, backslashes := word^'"'*ones, word^'\\'*ones
			if found := ((quotes-ones)&^quotes | (backslashes-ones)&^backslashes) & tops; found != 0 {
				i += bits.TrailingZeros64(found) / 8
				break
			}
		}
		switch {
		case i == len(b):
		case b[i] == '"':
			return i + 1
		case b[i] == '\\':
			i++
		}
	}
	return -1
}

// valueEnd gives the offset after the value that starts at b[i], or -1 if it is cut short.
func valueEnd(b []byte, i int) int {
	if i >= len(b) {
		return -1
	}
	switch b[i] {
	case '"':
		return stringEnd(b, i)
	case '{', '[':
		end, _ := containerEnd(b, i+1)
		return end
	}
	for ; i < len(b); i++ {
		if c := b[i]; c == ',' || c == '}' || c == ']' || isSpace(c) {
			return i
		}
	}
	return -1
}

// containerEnd gives the offset after the container that b[i] is directly in, or -1, and how deeply it nests.
func containerEnd(b []byte, i int) (end, deepest int) {
	depth := 1
	for deepest = depth; i < len(b); i++ {
		// Setting this bit turns square brackets into braces.
		switch c := b[i]; {
		case c == '"':
			i = stringEnd(b, i) - 1
			if i < 0 {
				return -1, deepest
			}
		case c|0x20 == '{':
			depth++
			deepest = max(deepest, depth)
		case c|0x20 == '}':
			depth--
			if depth == 0 {
				return i + 1, deepest
			}
		}
	}
	return -1, deepest
}

// members yields an object's keys, without their quotes, and values.
func (v value) members() iter.Seq2[[]byte, value] { return v.membersFrom(1) }

// membersFrom yields the members from an offset on.
func (v value) membersFrom(offset int) iter.Seq2[[]byte, value] {
	return func(yield func([]byte, value) bool) {
		for i := offset; v.isObject(); {
			var key []byte
			var member value
			key, member, i = v.memberAt(i)
			if member == nil || !yield(key, member) {
				return
			}
		}
	}
}

func (v value) memberAt(i int) (key []byte, member value, next int) {
	i = skipSpace(v, i)
	if i >= len(v) || v[i] != '"' {
		return nil, nil, i
	}
	end := stringEnd(v, i)
	if end < 0 {
		return nil, nil, len(v)
	}
	member, next = v.itemAt(skipSpace(v, end) + 1)
	return v[i+1 : end-1], member, next
}

// itemAt gives the value at or after v[i], and the offset after its separator.
func (v value) itemAt(i int) (item value, next int) {
	i = skipSpace(v, i)
	end := valueEnd(v, i)
	if end <= i {
		return nil, len(v)
	}
	return v[i:end], skipSpace(v, end) + 1
}

func (v value) elements() iter.Seq[value] {
	return func(yield func(value) bool) {
		for i := 1; v.isArray(); {
			var element value
			element, i = v.itemAt(i)
			if element == nil || !yield(element) {
				return
			}
		}
	}
}

func (v value) get(key string) value {
	for k, member := range v.members() {
		if string(k) == key {
			return member
		}
	}
	return nil
}

// either gives the first of two members that is there and not null.
func (v value) either(key, other string) value {
	if member := v.get(key); member != nil && string(member) != "null" {
		return member
	}
	return v.get(other)
}

// has says whether an object has any of the keys.
func (v value) has(keys ...string) bool {
	for k := range v.members() {
		for _, key := range keys {
			if string(k) == key {
				return true
			}
		}
	}
	return false
}

// first gives an array's first element.
func (v value) first() value {
	for element := range v.elements() {
		return element
	}
	return nil
}

// length counts an array's elements.
func (v value) length() (n int64) {
	for range v.elements() {
		n++
	}
	return n
}

func (v value) isObject() bool { return len(v) > 0 && v[0] == '{' }
func (v value) isArray() bool  { return len(v) > 0 && v[0] == '[' }
func (v value) isString() bool { return len(v) >= 2 && v[0] == '"' }
func (v value) isTrue() bool   { return string(v) == "true" }
func (v value) isBool() bool   { return v.isTrue() || string(v) == "false" }

// raw is a string's content with its escapes left as they are; nil for other values.
func (v value) raw() []byte {
	if !v.isString() {
		return nil
	}
	return v[1 : len(v)-1]
}

// size is the raw length of a string, and 0 for other values.
func (v value) size() int { return len(v.raw()) }

func (v value) is(text string) bool { return string(v.raw()) == text }

// text decodes a string.
func (v value) text() string {
	if bytes.IndexByte(v.raw(), '\\') >= 0 {
		var decoded string
		if json.Unmarshal(v, &decoded) == nil {
			return decoded
		}
	}
	return string(v.raw())
}

// name decodes a string that is to be kept, and cuts one that is longer than any id or model name.
func (v value) name() string {
	if v.size() > maxSkimString {
		return string(v.raw()[:maxSkimString])
	}
	return v.text()
}

// number reads a number, also one that is written as a string.
func (v value) number() (float64, bool) {
	if v.isString() {
		v = v.raw()
	}
	if len(v) == 0 || len(v) > 32 || (v[0] != '-' && (v[0] < '0' || v[0] > '9')) {
		return 0, false
	}
	f, err := strconv.ParseFloat(string(v), 64)
	return f, err == nil && !math.IsInf(f, 0)
}

// maxCount is past any real number of tokens, and keeps sums from overflowing.
const maxCount = 1 << 40

// count reads a number of things, or gives Unknown.
func (v value) count() int64 {
	if len(v) == 1 && v[0] >= '0' && v[0] <= '9' {
		return int64(v[0] - '0')
	}
	if f, ok := v.number(); ok && f >= 0 && f <= maxCount {
		return int64(f)
	}
	return Unknown
}

// choice reads the index of a choice, or a number of them.
func (v value) choice() int { return int(min(max(v.count(), 0), MaxChoices)) }

// Units of time that servers report in, as their number in a second.
const (
	seconds      = 1
	milliseconds = 1e3
	nanoseconds  = 1e9
)

// duration reads a time in the given unit and gives it in seconds.
func (v value) duration(unit float64) *float64 {
	if f, ok := v.number(); ok {
		return new(f / unit)
	}
	return nil
}
