package wire

import (
	"bytes"
	"io"

	"github.com/tidwall/sjson"
)

// AskForUsage sets stream_options.include_usage in an OpenAI-style request and
// changes no other byte. It returns nil for a request that does not stream,
// asks for usage already, or is not plain enough to edit.
func AskForUsage(body []byte) (edited []byte, model string) {
	start := skipSpace(body, 0)
	end, depth := valueEnd(body, start)
	if end < 0 || depth > MaxDepth || skipSpace(body, end) != len(body) {
		return nil, ""
	}
	request := value(body[start:end])
	var options value
	streams := false
	for key, v := range request.members() {
		switch string(key) {
		case "stream":
			streams = v.isTrue()
		case "model":
			model = v.text()
		case "stream_options":
			if options != nil {
				return nil, ""
			}
			options = v
		}
	}
	usable := options == nil || options.isObject() || string(options) == "null"
	if !streams || !usable || options.get("include_usage").isTrue() {
		return nil, ""
	}
	set, err := sjson.SetBytes(request, "stream_options.include_usage", true)
	if err != nil {
		return nil, ""
	}
	return bytes.Join([][]byte{body[:start], set, body[end:]}, nil), model
}

// maxUsageEvent is larger than any usage chunk. A longer event passes without being held back.
const maxUsageEvent = 16 << 10

// HideUsage removes the usage-only chunk from an OpenAI-style stream. It holds
// back an event only while its data is incomplete, when no client could use it.
func HideUsage(source io.Reader) io.Reader { return &usageFilter{source: source} }

type usageFilter struct {
	source io.Reader
	err    error
	ready  bytes.Buffer

	line []byte
	// passing is set for the rest of a line that cannot be a usage chunk.
	passing bool
	// breaksToDrop counts the line ends that still belong to a dropped event.
	breaksToDrop int
	afterCR      bool
	droppedLast  bool
}

func (f *usageFilter) Read(p []byte) (int, error) {
	for f.ready.Len() == 0 && f.err == nil {
		var n int
		n, f.err = f.source.Read(p)
		for _, c := range p[:n] {
			f.take(c)
		}
		if f.err != nil {
			f.endLine()
		}
	}
	if f.ready.Len() == 0 {
		return 0, f.err
	}
	return f.ready.Read(p)
}

func (f *usageFilter) take(c byte) {
	secondHalf := f.afterCR && c == '\n'
	f.afterCR = c == '\r'
	switch {
	case secondHalf:
	case c == '\n' || c == '\r':
		f.endLine()
		f.droppedLast = f.breaksToDrop > 0
		f.breaksToDrop = max(f.breaksToDrop-1, 0)
	case f.passing:
		f.droppedLast = false
	default:
		const field = "data:"
		f.line, f.breaksToDrop = append(f.line, c), 0
		if n := len(f.line); n > maxUsageEvent || n <= len(field) && c != field[n-1] {
			f.ready.Write(f.line)
			f.line, f.passing = emptied(f.line), true
		}
		return
	}
	if !f.droppedLast {
		f.ready.WriteByte(c)
	}
}

func (f *usageFilter) endLine() {
	chunk := value(bytes.TrimSpace(bytes.TrimPrefix(f.line, []byte("data:"))))
	if isUsageOnly(chunk) {
		f.breaksToDrop = 2
	} else {
		f.ready.Write(f.line)
	}
	f.line, f.passing = emptied(f.line), false
}

func isUsageOnly(chunk value) bool {
	hasUsage := false
	for key, v := range chunk.members() {
		switch string(key) {
		case "choices":
			for range v.elements() {
				return false
			}
		case "error":
			if string(v) != "null" {
				return false
			}
		case "usage":
			hasUsage = v.isObject()
		}
	}
	return hasUsage
}
