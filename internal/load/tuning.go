package load

import (
	"github.com/tokenpace/tokenpace/internal/phase"
	"github.com/tokenpace/tokenpace/internal/request"
)

// Tuning holds the constants by which the tracker reads requests.
type Tuning struct {
	// PrefillMargin is how many times its usual time a prompt may take to its first token.
	PrefillMargin float64
	// A request is overdue when it has waited longer than that by this many seconds
	// and decode steps. A lasting queue needs only overdue requests.
	OverdueSeconds, OverdueSteps float64
	// It is late, which it must be for others to be blamed, at these.
	LateSeconds, LateSteps float64
	// QueueShare is the share of requests that must be overdue for those that are overtaken to count as queued.
	QueueShare float64
	// HoldReplies is for how many replies one unannounced hold makes a silent stream no sign of a queue.
	HoldReplies float64
	// HeldError is the error that an estimate of held time may have, as a share of it.
	HeldError float64
	// LingerSeconds is the mean time for which an engine goes on with a queued request
	// whose client has left. llama.cpp looks once a second.
	LingerSeconds float64

	// SampleWindows is the length at which a stream's decoding is cut into a sample.
	SampleWindows float64
	// SampleTokens is the fewest tokens that can be timed.
	SampleTokens float64
	// TimedShare is the share of replies with a pace of their own from which durations are not needed.
	TimedShare float64
	// RecentReplies is how many replies the conversions and shares follow.
	RecentReplies float64

	// SlowestPrefill is the seconds that a prompt token may take while nothing is known of the server.
	SlowestPrefill float64
	// A call's time for a token may be BatchMargin times its best, times the square root
	// of the growth in calls, before the rest is taken for a queue.
	BatchMargin float64
	// ForgetBestWindows is for how long that best stands.
	ForgetBestWindows float64
}

// DefaultTuning gives the constants that ship.
func DefaultTuning() Tuning {
	return Tuning{
		PrefillMargin: 1.5, OverdueSeconds: 0.05, OverdueSteps: 3, LateSeconds: 0.15, LateSteps: 4,
		QueueShare: 0.6, HoldReplies: 100, HeldError: 0.3, LingerSeconds: 0.5,
		SampleWindows: 0.25, SampleTokens: 4, TimedShare: 0.1, RecentReplies: 16,
		SlowestPrefill: 0.001, BatchMargin: 1.5, ForgetBestWindows: 120,
	}
}

// Overdue is the wait from which a request counts as queued, on a server of the given pace.
func (t *Tuning) Overdue(pace float64) float64 { return max(t.OverdueSeconds, t.OverdueSteps*pace) }

// Late is the wait from which others may be blamed for it.
func (t *Tuning) Late(pace float64) float64 { return max(t.LateSeconds, t.LateSteps*pace) }

// Usual is what the tracker is told of a model's baseline and limits.
type Usual struct {
	// Pace is the usual pace; 0 if unknown.
	Pace      float64
	Objective request.Objective
	// Stall is the silence from which a stream has stalled.
	Stall float64
	// FirstToken is the usual time to the first token by uncached tokens, and Trusted says
	// that it rests on enough prompts for a wait beyond it to count for sure.
	FirstToken phase.Curve
	Trusted    bool
	// Steady means that independent clients ask for no more than they have been.
	Steady bool
}

// prefill is the time for which a prompt keeps the engine from other work, or fallback if unknown.
func (u *Usual) prefill(tokens, fallback float64) float64 {
	if !u.FirstToken.Known() {
		return fallback
	}
	return u.FirstToken.Seconds(tokens) - u.FirstToken.Overhead()
}

// allowed is the longest that a prompt takes to its first token without queueing.
func (u *Usual) allowed(tokens float64, t *Tuning) float64 {
	switch seconds := t.PrefillMargin * u.FirstToken.Seconds(tokens); {
	case u.Trusted:
		return seconds
	case seconds > 0:
		return min(seconds, u.Objective.TTFT.Seconds())
	}
	return u.Objective.TTFT.Seconds()
}
