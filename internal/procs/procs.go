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
	busyShare = 0.8
	// It halves once half of them would have been at most calmShare busy, for some checks in a row:
	// few after a lone burst, and many where the last came within recurChecks.
	calmShare      = 0.7
	loneCalmChecks = 2
	longCalmChecks = 120
	recurChecks    = 240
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
	// calm counts the checks that fewer would have done for, and patience is how many it takes.
	calm, patience int
	// wary counts down from the last halving.
	wary int
}

// next gives the number of processors after a check that found this many cores in use.
func (g *governor) next(cores float64) int {
	fewer := max(g.procs/2, 1)
	if g.calm++; cores > calmShare*float64(fewer) {
		g.calm = 0
	}
	g.wary = max(g.wary-1, 0)
	switch {
	case g.procs < g.most && cores > busyShare*float64(g.procs):
		if g.wary > 0 {
			g.patience = longCalmChecks
		} else if g.procs == 1 {
			g.patience = loneCalmChecks
		}
		g.procs = min(2*g.procs, g.most)
	case g.procs > 1 && g.calm >= g.patience:
		g.procs, g.calm, g.wary = fewer, 0, recurChecks
	}
	return g.procs
}
