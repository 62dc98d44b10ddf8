package request

import (
	"time"
)

// Reported is what a server said of one request, in seconds. A nil field was not given.
type Reported struct {
	ModelLoad *float64
	Queue     *float64
	Prefill   *float64
	// FirstToken is the server's own wait for the first token, queue included.
	FirstToken *float64
	// QueueIsBound means that Queue also holds overhead from after the first token.
	QueueIsBound bool
}

// A server's clock and rounding differ from ours, and its timer may stop just
// after the first token has left, so its phases may pass TTFT by this much.
const (
	slackSeconds = 0.005
	slackShare   = 0.02
)

// Check returns the report without what cannot be true of rec, and whether it was whole.
func (r Reported) Check(rec *Record) (Reported, bool) {
	limit := rec.Duration
	if rec.TTFT != nil {
		limit = *rec.TTFT
	}
	limit += slackSeconds + limit*slackShare
	if r.QueueIsBound && r.Queue != nil {
		r.Queue = new(max(0, min(*r.Queue, limit-Value(r.ModelLoad)-Value(r.Prefill))))
	}
	whole := true
	for _, field := range []**float64{&r.ModelLoad, &r.Queue, &r.Prefill, &r.FirstToken} {
		if *field != nil && (**field < 0 || **field > limit) {
			*field, whole = nil, false
		}
	}
	if r.Prefill == nil && r.Queue != nil && r.FirstToken != nil {
		if *r.FirstToken < *r.Queue {
			return Reported{}, false
		}
		r.Prefill = new(*r.FirstToken - *r.Queue)
	}
	const rounding = 1e-9
	if Value(r.ModelLoad)+Value(r.Queue)+Value(r.Prefill) > limit+rounding {
		return Reported{}, false
	}
	return r, whole
}

// Splits says whether the report tells queue from prefill.
func (r Reported) Splits() bool { return r.Queue != nil || r.Prefill != nil }

// Transit gives the part of TTFT spent outside the server, from the server's
// own first-token time or else from the round trip (0 if unknown).
func (r Reported) Transit(rec *Record, roundTrip time.Duration) time.Duration {
	if firstToken, known := rec.FirstToken(); known && r.FirstToken != nil {
		return Span(max(0, firstToken-*r.FirstToken))
	}
	return roundTrip
}
