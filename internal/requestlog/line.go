package requestlog

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokenpace/tokenpace/internal/request"
)

var (
	errNoJSON   = errors.New("not a JSON object")
	errTorn     = errors.New("JSON that is cut short or damaged")
	errNULs     = errors.New("text with NUL bytes in it, as in UTF-16 with no byte order mark; save it as UTF-8")
	errIndented = errors.New("JSON spread over several lines; `jq -c` puts each record on one")
)

// entry is a record and the JSON object that it was read from.
type entry struct {
	rec    *request.Record
	object string
}

// parseLine appends the records in a line to found. The error says why some or
// all of the line was not used; a prefix, as kubectl and journald add, is no fault.
func parseLine(found []entry, line string) ([]entry, error) {
	open := strings.IndexByte(line, '{')
	end := strings.LastIndexByte(line, '}')
	switch {
	case line == "{" || line == "[":
		return found, errIndented
	case open < 0:
		return found, errNoJSON
	case open < end && gjson.Valid(line[open:end+1]):
		return parseObject(found, line[open:end+1])
	}
	found, err := salvage(found, line)
	if err != nil && strings.Contains(line, "{\x00") {
		err = errNULs
	}
	return found, err
}

func parseObject(found []entry, object string) ([]entry, error) {
	rec, err := decodeValid(object)
	if err == nil {
		return append(found, entry{rec, object}), nil
	}
	// Docker's own log files hold each line as a string.
	if inner := gjson.Get(object, "log"); errors.Is(err, errOtherJSON) && inner.Type == gjson.String {
		return parseLine(found, inner.Str)
	}
	return found, err
}

// salvage finds whole objects among other text: after a prefix with braces, or
// after the torn line of a writer that was killed and started again.
func salvage(found []entry, line string) ([]entry, error) {
	const maxMisses = 16 // keeps the time linear
	before := len(found)
	var fault error
	for misses := 0; misses < maxMisses; {
		open := strings.IndexByte(line, '{')
		if open < 0 {
			break
		}
		line = line[open:]
		var object json.RawMessage
		if json.NewDecoder(strings.NewReader(line)).Decode(&object) != nil {
			if fault == nil && strings.HasPrefix(line, `{"`) {
				fault = errTorn
			}
			line = line[1:]
			misses++
			continue
		}
		var err error
		found, err = parseObject(found, line[:len(object)])
		if fault == nil && !errors.Is(err, errOtherJSON) {
			fault = err
		}
		line = line[len(object):]
	}
	if fault == nil && (len(found) == before || strings.Contains(line, "{")) {
		fault = errNoJSON
	}
	return found, fault
}
