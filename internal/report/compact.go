package report

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
)

// A compact record holds what a report and a replay without gaps need, in a
// quarter of the bytes of its JSON. It lasts only while the logs are sorted.

func texts(r *entry) [12]*string {
	return [...]*string{&r.Model, &r.Upstream, &r.Instance, &r.Operation, (*string)(&r.Outcome), &r.TokenSource, &r.PhaseSource, &r.RequestID, &r.BaselineID, &r.TPOTSource, &r.ProxyError, &r.label}
}

func flags(r *request.Record) [4]*bool {
	return [...]*bool{&r.Stream, &r.Probe, &r.TimingDisturbed, &r.HiddenWork}
}

func counts(r *request.Record) [4]**int64 {
	return [...]**int64{&r.InputTokens, &r.CachedTokens, &r.OutputTokens, &r.ReasoningTokens}
}

func times(r *request.Record) [10]**float64 {
	return [...]**float64{&r.TTFT, &r.FirstAnswer, &r.Decode, &r.TPOT, &r.MaxGap, &r.Transit, &r.ModelLoad, &r.Queue, &r.Prefill, &r.Held}
}

// entry is a record with the value of the one label that the report is split by.
type entry struct {
	*request.Record
	label string
}

func appendCompact(out []byte, e entry) []byte {
	r := e.Record
	out = binary.LittleEndian.AppendUint64(out, uint64(r.Start.UnixNano()))
	out = binary.LittleEndian.AppendUint64(out, math.Float64bits(r.Duration))
	for _, n := range [...]int64{int64(r.Status), int64(r.Choices), int64(r.Concurrency), r.RequestBytes, r.OutputEvents} {
		out = binary.AppendUvarint(out, uint64(n))
	}
	for _, text := range texts(&e) {
		out = append(binary.AppendUvarint(out, uint64(len(*text))), *text...)
	}
	for _, flag := range flags(r) {
		out = appendFlag(out, *flag)
	}
	for _, count := range counts(r) {
		if out = appendFlag(out, *count != nil); *count != nil {
			out = binary.AppendUvarint(out, uint64(**count))
		}
	}
	for _, seconds := range times(r) {
		if out = appendFlag(out, *seconds != nil); *seconds != nil {
			out = binary.LittleEndian.AppendUint64(out, math.Float64bits(**seconds))
		}
	}
	return out
}

func appendFlag(out []byte, flag bool) []byte {
	if flag {
		return append(out, 1)
	}
	return append(out, 0)
}

// spanOfCompact gives a record's start and end, in Unix nanoseconds, for less than it costs to expand it.
func spanOfCompact(in []byte) (start, end int64) {
	start = int64(binary.LittleEndian.Uint64(in))
	return start, start + int64(request.Span(math.Float64frombits(binary.LittleEndian.Uint64(in[8:]))))
}

func expandCompact(in []byte) entry {
	// One allocation holds the record and all that it points to.
	whole := new(struct {
		request.Record
		counts [4]int64
		times  [10]float64
	})
	r, text, at := entry{Record: &whole.Record}, string(in), 8
	number := func() int64 {
		n, size := binary.Uvarint(in[at:])
		at += size
		return int64(n)
	}
	float := func() float64 {
		at += 8
		return math.Float64frombits(binary.LittleEndian.Uint64(in[at-8:]))
	}
	r.V, r.Start.Time, r.Duration = request.Version, time.Unix(0, int64(binary.LittleEndian.Uint64(in))).UTC(), float()
	r.Status, r.Choices, r.Concurrency = int(number()), int(number()), int(number())
	r.RequestBytes, r.OutputEvents = number(), number()
	for _, field := range texts(&r) {
		size := int(number())
		*field, at = text[at:at+size], at+size
	}
	for _, flag := range flags(r.Record) {
		*flag = number() == 1
	}
	for i, field := range counts(r.Record) {
		if number() == 1 {
			whole.counts[i], *field = number(), &whole.counts[i]
		}
	}
	for i, field := range times(r.Record) {
		if number() == 1 {
			whole.times[i], *field = float(), &whole.times[i]
		}
	}
	return r
}
