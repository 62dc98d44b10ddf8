package drift

import (
	"slices"
	"testing"
)

func TestFirstRequestsAfterAnIdleSpellDecide(t *testing.T) {
	for slowdown, want := range map[float64]State{1: Healthy, 1.4: Contended} {
		s := learned(t)
		s.slowdown = 1.4
		s.run(3)
		s.rate, s.changes = 0, nil
		s.run(7)
		s.rate, s.slowdown = 0.3, slowdown
		s.run(6)
		var states []State
		for _, change := range s.changes {
			states = append(states, change.State)
		}
		if !slices.Equal(states, []State{Idle, want}) {
			t.Errorf("at %g times the step: %v", slowdown, states)
		}
	}
}
