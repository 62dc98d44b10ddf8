package main

import (
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

// inRounds gives each row the machine to itself in each of at most three rounds, in an order that rotates.
func inRounds(o options, rows []string, turn func(t harness.T, row string) figures) results {
	all := results{}
	for round := range min(o.rounds, 3) {
		for i := range rows {
			row := rows[(i+round)%len(rows)]
			must(func(t harness.T) { all[row] = append(all[row], turn(t, row)) })
		}
	}
	return all
}

// slice is how long a target is measured at a time. A shared machine's speed drifts
// within seconds, so only turns this short meet it in the same state.
const slice = 250 * time.Millisecond

// sideBySide runs rounds in which all of the targets are up at once.
func sideBySide(o options, rows []string, streams int, round func(loads []*load) []figures) results {
	all := results{}
	for range o.rounds {
		must(func(t harness.T) {
			var loads []*load
			for _, name := range rows {
				loads = append(loads, startLoad(t, o, name, streams))
			}
			for i, f := range round(loads) {
				all[rows[i]] = append(all[rows[i]], f)
			}
		})
	}
	return all
}

// inTurns gives each load n turns. The order rotates, and reverses each time.
func inTurns(loads []*load, n int, take func(l *load, turn int)) {
	for turn := range n {
		order := slices.Concat(loads[turn/2%len(loads):], loads[:turn/2%len(loads)])
		if turn%2 == 1 {
			slices.Reverse(order)
		}
		for _, l := range order {
			take(l, turn)
		}
	}
}

func turnsIn(duration time.Duration) int { return max(int(duration/slice), 1) }
