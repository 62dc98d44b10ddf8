package report

import (
	"github.com/tokenpace/tokenpace/internal/request"
)

// entry is a record with the value of the one label that the report is split by.
type entry struct {
	request.Record
	label string
}

// appendEntry packs an entry for the time that the logs are sorted: the record as a MessagePack array,
// which is far smaller than JSON and quicker to read, and then the label. It clears what no report uses.
func appendEntry(buffer []byte, e *entry) ([]byte, error) {
	e.TraceID, e.GapsMS = "", nil
	e.FirstAnswer, e.Jitter, e.Stalls = nil, nil, nil
	e.StallTime, e.Fluidity, e.SlowdownRatio = nil, nil, nil
	buffer, err := e.MarshalMsg(buffer)
	return append(buffer, e.label...), err
}

func readEntry(packed []byte) (*entry, error) {
	e := &entry{}
	label, err := e.UnmarshalMsg(packed)
	e.label = string(label)
	return e, err
}
