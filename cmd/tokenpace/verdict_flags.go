package main

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// verdictFlags are the objectives and thresholds, shared by the commands that judge traffic.
type verdictFlags struct {
	TTFT             time.Duration `name:"slo.ttft" default:"2s" help:"Objective for the time to first token."`
	TPOT             time.Duration `name:"slo.tpot" default:"100ms" help:"Objective for the time per output token."`
	UnexplainedRatio float64       `name:"verdict.unexplained-ratio" default:"1.2" help:"Unexplained ratio from which a model is contended."`
	Window           time.Duration `name:"verdict.window" default:"1m" help:"Time over which pace is judged. Learning and clearing times scale with it."`
	Visibility       string        `enum:"full,partial" default:"full" help:"Whether all of the upstream's traffic passes here: full or partial."`
	PinnedTPOT       time.Duration `name:"baseline.tpot" placeholder:"DURATION" help:"A promised pace to judge against, in place of a learned baseline."`
	CapacityStreams  int           `name:"capacity.streams" placeholder:"N" help:"The streams that the server is known to run at once, such as vLLM's --max-num-seqs."`
}

func (f verdictFlags) config() (verdict.Config, error) {
	switch {
	case f.TTFT <= 0:
		return verdict.Config{}, usagef("--slo.ttft must be above 0")
	case f.TPOT <= 0:
		return verdict.Config{}, usagef("--slo.tpot must be above 0")
	case !(f.UnexplainedRatio > 1):
		return verdict.Config{}, usagef("--verdict.unexplained-ratio must be above 1")
	case f.Window < time.Second:
		return verdict.Config{}, usagef("--verdict.window must be at least 1s")
	case f.PinnedTPOT < 0:
		return verdict.Config{}, usagef("--baseline.tpot must not be negative")
	case f.CapacityStreams < 0:
		return verdict.Config{}, usagef("--capacity.streams must not be negative")
	}
	cfg := verdict.DefaultConfig()
	cfg.Limits.Objective = request.Objective{TTFT: f.TTFT, TPOT: f.TPOT}
	cfg.Limits.UnexplainedRatio = f.UnexplainedRatio
	cfg.Limits.PinnedTPOT = f.PinnedTPOT
	cfg.Limits.CapacityStreams = float64(f.CapacityStreams)
	cfg.Window = f.Window
	cfg.PartialVisibility = f.Visibility == "partial"
	return cfg, nil
}
