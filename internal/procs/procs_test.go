package procs

import "testing"

func TestProcessorsComeQuicklyAndStayForRecurringBursts(t *testing.T) {
	g := governor{procs: 1, most: 6}
	for _, step := range []struct {
		cores        float64
		checks, want int
	}{
		{.75, 1000, 1}, {.9, 1, 2}, {.9, 1000, 2}, {1.9, 1, 4}, {4, 9, 6},
		{.1, loneCalmChecks - 1, 6}, {2.2, 1, 6}, {.1, loneCalmChecks, 3}, {.1, loneCalmChecks, 1},
		{.9, 1, 2}, {.1, longCalmChecks - 1, 2}, {.1, 1, 1},
		{.1, recurChecks, 1}, {.9, 1, 2}, {.1, loneCalmChecks, 1},
	} {
		for range step.checks {
			g.next(step.cores)
		}
		if g.procs != step.want {
			t.Fatalf("%+v: %d processors", step, g.procs)
		}
	}
}
