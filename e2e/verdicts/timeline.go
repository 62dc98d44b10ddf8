package main

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// timeline is the changes of state of every model, in order of time.
type timeline []verdict.Change

func (t *timeline) add(change verdict.Change) { *t = append(*t, change) }

// set adds a change if the state is another than the last.
func (t *timeline) set(now time.Duration, state verdict.State) {
	if len(*t) == 0 || (*t)[len(*t)-1].State != state {
		t.add(verdict.Change{Time: sim.Epoch().Add(now), State: state})
	}
}

// span is a time in which some model was in a state.
type span struct{ from, to time.Duration }

const forever = 1000 * day

func (t timeline) spans(state verdict.State) (spans []span) {
	inState := map[string]bool{}
	for _, change := range t {
		at, before := change.Time.Sub(sim.Epoch()), len(inState)
		delete(inState, change.Model)
		if change.State == state {
			inState[change.Model] = true
		}
		if before == 0 && len(inState) > 0 {
			spans = append(spans, span{at, forever})
		} else if before > 0 && len(inState) == 0 {
			spans[len(spans)-1].to = at
		}
	}
	return spans
}

// covered is the share of a time that the spans cover.
func covered(spans []span, from, to time.Duration) float64 {
	var total time.Duration
	for _, s := range spans {
		total += max(0, min(s.to, to)-max(s.from, from))
	}
	return float64(total) / float64(to-from)
}

// delay is how long after from a span first holds, or forever.
func delay(spans []span, from time.Duration) time.Duration {
	for _, s := range spans {
		if s.to > from {
			return max(0, s.from-from)
		}
	}
	return forever
}
