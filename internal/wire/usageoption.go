package wire

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"

	"github.com/tidwall/sjson"
)

// AskForUsage sets stream_options.include_usage in an OpenAI-style request and
// changes no other byte. It returns nil for a request that does not stream,
// asks for usage already, or is not plain enough to edit.
func AskForUsage(body []byte) (edited []byte, model string) {
	if !json.Valid(body) {
		return nil, ""
	}
	start, end := skipSpace(body, 0), len(bytes.TrimRight(body, " \t\r\n"))
	request := value(body[start:end])
	stream, plain := request.only("stream")
	options, plainOptions := request.only("stream_options")
	asked, plainAsked := options.only("include_usage")
	usable := options == nil || options.isObject() || string(options) == "null"
	if !stream.isTrue() || asked.isTrue() || !usable || !plain || !plainOptions || !plainAsked {
		return nil, ""
	}
	set, err := sjson.SetBytes(request, "stream_options.include_usage", true)
	if err != nil {
		return nil, ""
	}
	return slices.Concat(body[:start], set, body[end:]), request.get("model").text()
}

// only is like get, but also says whether every parser would find the same
// member: the key does not repeat, and no other key could be it, escaped.
func (v value) only(key string) (member value, plain bool) {
	for k, candidate := range v.members() {
		if bytes.IndexByte(k, '\\') >= 0 || string(k) == key && member != nil {
			return nil, false
		}
		if string(k) == key {
			member = candidate
		}
	}
	return member, true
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
		f.line, f.breaksToDrop = append(f.line, c), 0
		if n := len(f.line); n > maxUsageEvent || n <= len(dataField) && c != dataField[n-1] {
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
	chunk := value(bytes.TrimSpace(bytes.TrimPrefix(f.line, []byte(dataField))))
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
