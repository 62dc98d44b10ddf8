package report

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/tokenpace/tokenpace/internal/record"
)

// A compact record holds what a report and a replay without gaps need, in a
// quarter of the bytes of its JSON. It lasts only while the logs are sorted.

func texts(r *record.Record) [10]*string {
	return [...]*string{&r.Model, &r.Upstream, &r.Instance, &r.Operation, (*string)(&r.Outcome), &r.TokenSource, &r.PhaseSource, &r.RequestID, &r.BaselineID, &r.TPOTSource}
}

func flags(r *record.Record) [4]*bool {
	return [...]*bool{&r.Stream, &r.Probe, &r.TimingDisturbed, &r.HiddenWork}
}

func counts(r *record.Record) [4]**int64 {
	return [...]**int64{&r.InputTokens, &r.CachedTokens, &r.OutputTokens, &r.ReasoningTokens}
}

func times(r *record.Record) [10]**float64 {
	return [...]**float64{&r.TTFT, &r.FirstAnswer, &r.Decode, &r.TPOT, &r.MaxGap, &r.Transit, &r.ModelLoad, &r.Queue, &r.Prefill, &r.Held}
}

func appendCompact(out []byte, r *record.Record) []byte {
	for _, n := range [...]int64{r.Start.UnixNano(), int64(r.Status), int64(r.Choices), int64(r.Concurrency), r.RequestBytes, r.OutputEvents} {
		out = binary.AppendUvarint(out, uint64(n))
	}
	out = binary.LittleEndian.AppendUint64(out, math.Float64bits(r.Duration))
	for _, text := range texts(r) {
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

func expandCompact(in []byte) *record.Record {
	// One allocation holds the record and all that it points to.
	whole := new(struct {
		record.Record
		counts [4]int64
		times  [10]float64
	})
	r, text, at := &whole.Record, string(in), 0
	number := func() int64 {
		n, size := binary.Uvarint(in[at:])
		at += size
		return int64(n)
	}
	float := func() float64 {
		at += 8
		return math.Float64frombits(binary.LittleEndian.Uint64(in[at-8:]))
	}
	r.V, r.Start.Time = record.Version, time.Unix(0, number()).UTC()
	r.Status, r.Choices, r.Concurrency = int(number()), int(number()), int(number())
	r.RequestBytes, r.OutputEvents, r.Duration = number(), number(), float()
	for _, field := range texts(r) {
		size := int(number())
		*field, at = text[at:at+size], at+size
	}
	for _, flag := range flags(r) {
		*flag = number() == 1
	}
	for i, field := range counts(r) {
		if number() == 1 {
			whole.counts[i], *field = number(), &whole.counts[i]
		}
	}
	for i, field := range times(r) {
		if number() == 1 {
			whole.times[i], *field = float(), &whole.times[i]
		}
	}
	return r
}
