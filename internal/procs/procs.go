// Package procs gives the Go scheduler only as many processors as the load needs.
//
// A proxy that idles between tokens spends a good part of its CPU on waking
// spare threads, which then find nothing to do.
package procs

import (
	"context"
	"runtime"
	"time"
)

const (
	checkEvery = 250 * time.Millisecond
	// The number doubles once the processors are this busy.
	busyShare = 0.7
	// It halves once half of them would have been at most calmShare busy, for calmChecks in a row.
	calmShare  = 0.5
	calmChecks = 120
)

// Govern sets GOMAXPROCS until ctx ends, to at most the value that it finds.
func Govern(ctx context.Context) {
	used, known := cpuTime()
	if !known {
		return
	}
	g := governor{procs: 1, most: runtime.GOMAXPROCS(1)}
	defer runtime.GOMAXPROCS(g.most)
	ticker := time.NewTicker(checkEvery)
	defer ticker.Stop()
	for checked := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		usedBefore, checkedBefore := used, checked
		used, _ = cpuTime()
		checked = time.Now()
		runtime.GOMAXPROCS(g.next(float64(used-usedBefore) / float64(checked.Sub(checkedBefore))))
	}
}

type governor struct {
	procs, most int
	calm        int
}

// next gives the number of processors after a check that found this many cores in use.
func (g *governor) next(cores float64) int {
	fewer := max(g.procs/2, 1)
	if g.calm++; cores > calmShare*float64(fewer) {
		g.calm = 0
	}
	switch {
	case cores > busyShare*float64(g.procs):
		g.procs = min(2*g.procs, g.most)
	case g.calm >= calmChecks:
		g.procs, g.calm = fewer, 0
	}
	return g.procs
}
