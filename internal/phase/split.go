package phase

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
)

// ApplyReported writes the server's split into rec. Where the time of the engine's
// first token is known the phases add up to it, and elsewhere none is inferred.
func ApplyReported(rec *request.Record, r request.Reported, transit time.Duration) {
	rec.PhaseSource = request.PhasesFromServer
	rec.ModelLoad, rec.Queue, rec.Prefill = r.ModelLoad, r.Queue, r.Prefill
	firstToken, known := rec.FirstToken()
	if !known {
		return
	}
	// The held time may be an estimate, so it gives way to the server's own figures.
	if claimed := request.Value(r.ModelLoad) + request.Value(r.Queue) + request.Value(r.Prefill); claimed > firstToken && rec.Held != nil {
		firstToken = min(claimed, *rec.TTFT)
		rec.Held = request.Seconds(request.Span(*rec.TTFT - firstToken))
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
func ApplyEstimate(rec *request.Record, prefill, transit time.Duration) {
	firstToken, _ := rec.FirstToken()
	left := budget(firstToken)
	rec.PhaseSource = request.PhasesEstimated
	rec.Transit = left.take(optional(transit))
	rec.Prefill = left.take(request.Seconds(prefill))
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
	return request.Seconds(request.Span(taken))
}

func (b *budget) rest() *float64 { return b.take(new(float64(*b))) }

func optional(d time.Duration) *float64 {
	if d <= 0 {
		return nil
	}
	return request.Seconds(d)
}
