package sim

import (
	"iter"
	"math/rand/v2"
	"time"
)

// Workload yields requests in order of time.
type Workload = iter.Seq[Request]

// Rate gives requests a second at a time.
type Rate func(at time.Duration) float64

// Steady is a constant rate.
func Steady(perSecond float64) Rate { return func(time.Duration) float64 { return perSecond } }

// Load offers a trace's requests at a chosen rate. It starts at a random
// request and wraps around, so the trace's bursts are kept, stretched in time.
type Load struct {
	Trace Trace
	// Rate is read at least once a second, and may be 0.
	Rate     Rate
	From, To time.Duration
	// Poisson replaces the trace's arrivals with independent ones.
	Poisson bool
	// Edit, if set, may change anything in a request but its time.
	Edit func(*Request, *rand.Rand)
	Seed uint64
}

// Requests is the load's Workload.
func (l Load) Requests(yield func(Request) bool) {
	random := rand.New(rand.NewPCG(l.Seed, 0x10ad))
	at := l.From
	var r Request
	for i := random.IntN(len(l.Trace)); ; i = (i + 1) % len(l.Trace) {
		entry := l.Trace[i]
		if l.Poisson {
			entry.Gap = random.ExpFloat64()
		}
		at = l.after(at, entry.Gap)
		if at >= l.To {
			return
		}
		r = Request{At: at, Input: entry.Input, Output: entry.Output}
		if l.Edit != nil {
			l.Edit(&r, random)
		}
		if !yield(r) {
			return
		}
	}
}

// after gives the time by which the rate has added up to gap requests.
func (l Load) after(at time.Duration, gap float64) time.Duration {
	for ; at < l.To; at += time.Second {
		rate := l.Rate(at)
		if gap < rate {
			return at + span(gap/rate)
		}
		gap -= rate
	}
	return at
}

// Hide is a Load.Edit for a tenant whose requests go around the proxy.
func Hide(r *Request, _ *rand.Rand) { r.Hidden = true }

// Merge joins two workloads.
func Merge(a, b Workload) Workload {
	return func(yield func(Request) bool) {
		next, stop := iter.Pull(b)
		defer stop()
		other, more := next()
		for r := range a {
			for ; more && other.At < r.At; other, more = next() {
				if !yield(other) {
					return
				}
			}
			if !yield(r) {
				return
			}
		}
		for more && yield(other) {
			other, more = next()
		}
	}
}
