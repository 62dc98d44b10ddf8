package load

import (
	"cmp"
	"math"
)

// queueProof is a hidden queue that showed as it formed: of calls that came together, some
// took far longer than others with as many tokens. Streams share their steps, so those waited.
// Later every call waits alike, and nothing shows it any more.
type queueProof struct {
	// waited counts such calls since the last that did not wait.
	waited float64
	// pace is that of the quickest call that overtook them, and calls the most that were in flight at their ends.
	pace, calls float64
}

// holds says whether the queue is proven, and about as many calls are in flight as were then.
func (p *queueProof) holds(calls float64) bool {
	return p.waited >= fewestEnds && calls >= sameLoad*p.calls
}

// proveQueue takes the ends that are new. Late is the least wait that counts, and prefill the most seconds that a prompt token takes.
func (e *ends) proveQueue(late, prefill float64) {
	// A call has waited from waitedRatio times the length of another, and has not up to freeRatio times.
	const newest, waitedRatio, freeRatio, together = 32, 1.6, 1.2, 0.25
	p := &e.proof
	for i := max(e.summed, e.added-newest); i < e.added; i++ {
		b := &e.ring[i%maxEnds]
		if !b.waitHidden || b.tokens < 1 {
			continue
		}
		if b.seconds <= freeRatio*p.pace*b.tokens {
			*p = queueProof{}
		}
		// One that has long been served at this load has no new queue.
		if e.added > maxEnds && b.inFlight <= e.best.calls && p.waited == 0 {
			continue
		}
		pace := math.Inf(1)
		for j := max(e.added-maxEnds, 0); j < i; j++ {
			a := &e.ring[j%maxEnds]
			longer, apart := b.seconds-a.seconds, math.Abs((b.at-b.seconds)-(a.at-a.seconds))
			alike := a.waitHidden && a.tokens >= b.tokens && apart <= together*longer
			if alike && b.seconds >= waitedRatio*a.seconds+late+prefill*b.prompt {
				pace = min(pace, a.seconds/a.tokens)
			}
		}
		if !math.IsInf(pace, 1) {
			*p = queueProof{waited: p.waited + 1, pace: min(pace, cmp.Or(p.pace, pace)), calls: max(p.calls, b.inFlight)}
		}
	}
}
