package phase

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/traffic"
)

// ApplyReported writes the server's split into rec. Where the time of the engine's
// first token is known the phases add up to it, and elsewhere none is inferred.
func ApplyReported(rec *record.Record, r traffic.Reported, transit time.Duration) {
	rec.PhaseSource = record.PhasesFromServer
	rec.ModelLoad, rec.Queue, rec.Prefill = r.ModelLoad, r.Queue, r.Prefill
	firstToken, known := rec.FirstToken()
	if !known {
		return
	}
	// The held time may be an estimate, so it gives way to the server's own figures.
	if claimed := record.Value(r.ModelLoad) + record.Value(r.Queue) + record.Value(r.Prefill); claimed > firstToken && rec.Held != nil {
		firstToken = min(claimed, *rec.TTFT)
		rec.Held = record.Seconds(record.Span(*rec.TTFT - firstToken))
	}
	left := budget(firstToken)
	rec.Prefill = left.take(r.Prefill)
	rec.ModelLoad = left.take(r.ModelLoad)
	rec.Queue = left.take(r.Queue)
	switch {
	case r.Queue == nil:
		rec.Transit = left.take(optional(transit))
		rec.Queue = left.rest()
	case r.Prefill == nil:
		rec.Transit = left.take(optional(transit))
		rec.Prefill = left.rest()
	default:
		rec.Transit = left.rest()
	}
}

// ApplyEstimate writes an estimated split into the record of a stream whose FirstToken is known.
func ApplyEstimate(rec *record.Record, prefill, transit time.Duration) {
	firstToken, _ := rec.FirstToken()
	left := budget(firstToken)
	rec.PhaseSource = record.PhasesEstimated
	rec.Transit = left.take(optional(transit))
	rec.Prefill = left.take(record.Seconds(prefill))
	rec.Queue = left.rest()
}

// budget is the part of the wait for the first token, in seconds, that no phase has claimed yet.
type budget float64

func (b *budget) take(seconds *float64) *float64 {
	if seconds == nil {
		return nil
	}
	taken := min(*seconds, float64(*b))
	*b -= budget(taken)
	return record.Seconds(record.Span(taken))
}

func (b *budget) rest() *float64 { return b.take(new(float64(*b))) }

func optional(d time.Duration) *float64 {
	if d <= 0 {
		return nil
	}
	return record.Seconds(d)
}
