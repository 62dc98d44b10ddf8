// Package node words what the metrics of a replica's GPUs and CPU show of an episode.
// That is evidence for a verdict, and never makes one.
package node

import (
	"fmt"
	"strings"

	"github.com/tokenpace/tokenpace/internal/stat"
	"github.com/tokenpace/tokenpace/internal/ui"
)

const (
	// A clock has fallen from fallenClock of its past, by at least fewestSamples on either side.
	fallenClock, fewestSamples = 0.9, 2
	// throttledShare of a container's periods is worth telling.
	throttledShare = 0.25
	maxNamed       = 3

	// Unread stands in for evidence that could not be fetched.
	Unread = "the metrics of its GPU and CPU could not be read"
)

// Evidence is what was found. Its zero value is nothing.
type Evidence struct {
	GPUs []GPU
	// OfHost means that the GPUs are all those of the engine's host, since nothing says which it uses.
	OfHost bool
	// OtherPods shared one of the GPUs in the episode.
	OtherPods []string
	// CPU is nil for a container with no series, as one without a limit has none.
	CPU *CPU
}

// GPU has the samples of its clock, in MHz, from the times at which it was busy.
type GPU struct {
	Name           string
	Before, During []float64
}

// CPU has the share of its periods in which the engine's container was throttled. Before is nil if it is not known.
type CPU struct {
	Container string
	Before    *float64
	During    float64
}

// Clause says what the evidence shows, and then what it rules out or lacks. The clock of a hung engine says nothing.
func (e *Evidence) Clause(hung bool) string {
	if len(e.GPUs) == 0 && e.CPU == nil {
		return "Prometheus has no series of its GPU (dcgm-exporter) or of its CPU limit (cAdvisor)"
	}
	var shown, others []string
	tell := func(clause string, found bool) {
		if found {
			shown = append(shown, clause)
		} else {
			others = append(others, clause)
		}
	}
	switch {
	case len(e.GPUs) == 0:
		tell("there are no series of its GPU (dcgm-exporter)", false)
	case !hung:
		tell(e.clock())
	}
	if len(e.GPUs) > 0 && !e.OfHost {
		tell(e.sharing())
	}
	tell(e.throttling())
	if len(shown) == 0 {
		return "the hardware's metrics show nothing: " + ui.List(others)
	}
	return "the hardware's metrics show that " + ui.List(shown)
}

func (e *Evidence) clock() (clause string, fell bool) {
	var worst string
	var before, during float64
	for _, gpu := range e.GPUs {
		if len(gpu.Before) < fewestSamples || len(gpu.During) < fewestSamples {
			continue
		}
		if was, is := stat.Median(gpu.Before), stat.Median(gpu.During); before == 0 || is/was < during/before {
			worst, before, during = strings.TrimSpace("GPU "+gpu.Name), was, is
		}
	}
	if e.OfHost {
		worst += " on its host"
	}
	switch {
	case before == 0:
		return "its GPU has too little busy time to compare its clock", false
	case during > fallenClock*before:
		return fmt.Sprintf("the GPU's clock held, at %.0f MHz against %.0f before", during, before), false
	}
	return fmt.Sprintf("the clock of %s fell from %.0f to %.0f MHz", worst, before, during), true
}

func (e *Evidence) sharing() (clause string, shared bool) {
	names := e.OtherPods
	if len(names) == 0 {
		return "no other pod is named on its GPU", false
	}
	if len(names) > maxNamed {
		names = append(names[:maxNamed:maxNamed], fmt.Sprint(len(names)-maxNamed, " more"))
	}
	return "its GPU is shared with another pod (" + strings.Join(names, ", ") + ")", true
}

func (e *Evidence) throttling() (clause string, throttled bool) {
	cpu := e.CPU
	if cpu == nil {
		return "there are no series of its CPU limit (cAdvisor)", false
	}
	clause = fmt.Sprintf("the CPU of its container %s was throttled in %.0f%% of its periods", cpu.Container, 100*cpu.During)
	if cpu.During < throttledShare {
		return "its CPU was seldom or never throttled", false
	}
	if cpu.Before == nil {
		return clause, true
	}
	// Throttling that was there all along explains no change.
	return fmt.Sprintf("%s, against %.0f%% before", clause, 100**cpu.Before), cpu.During-*cpu.Before >= throttledShare/2
}
