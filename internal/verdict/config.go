package verdict

import (
	"cmp"
	"time"

	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/request"
)

// Limits are the objectives and thresholds of one model.
type Limits struct {
	Objective request.Objective
	// UnexplainedRatio is the ratio from which a model is contended.
	UnexplainedRatio float64
	// PinnedTPOT is a promised pace that stands in for a learned baseline; 0 for none.
	PinnedTPOT time.Duration
	// Stall is the silence from which a stream has stalled; 0 means a second.
	Stall time.Duration
	// CapacityStreams is the capacity that the operator states; 0 for none.
	CapacityStreams float64
}

// Usual is what a tracker expects of a model of which nothing has been learned.
func (l Limits) Usual() load.Usual {
	return load.Usual{Objective: l.Objective, Stall: cmp.Or(l.Stall, time.Second).Seconds()}
}

// Config sets up a Detector.
type Config struct {
	Limits Limits
	// Window is the time over which pace is judged. Every other span of time
	// that the detector uses scales with it.
	Window time.Duration
	// PartialVisibility says that other traffic is known to reach the upstream.
	PartialVisibility bool
	// Witness may be nil.
	Witness Witness
	// Tuning holds the constants, and Without names allowances to switch off. Only an evaluation changes them.
	Tuning  Tuning
	Without []string
}

// DefaultConfig gives the default settings.
func DefaultConfig() Config {
	return Config{
		Limits: Limits{
			Objective:        request.Objective{TTFT: 2 * time.Second, TPOT: 100 * time.Millisecond},
			UnexplainedRatio: 1.2,
		},
		Window: time.Minute,
		Tuning: DefaultTuning(),
	}
}
