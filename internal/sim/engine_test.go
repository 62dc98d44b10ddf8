package sim

import (
	"math"
	"slices"
	"testing"
	"time"
)

const ms = time.Millisecond

func TestScheduling(t *testing.T) {
	steps := StepModel{Base: 0.010, PerPrompt: 0.0001}
	// The first request has its first token at 20 ms, and the second comes in the middle of a step.
	first := Request{Input: 100, Output: 10, Prefix: 1, PrefixTokens: 100}
	second := Request{At: 25 * ms, Input: 300, Output: 1, Prefix: 1, PrefixTokens: 100}
	for name, tc := range map[string]struct {
		cfg                    Config
		queue, prefill, maxGap time.Duration // the second's phases, and the first's longest gap
	}{
		"one chunk":    {Config{}, 5 * ms, 40 * ms, 40 * ms},
		"three chunks": {Config{Budget: 101}, 5 * ms, 60 * ms, 20 * ms},
		"whole":        {Config{Prefill: Whole, Budget: 101}, 5 * ms, 40 * ms, 50 * ms},
		"remote":       {Config{Prefill: Remote}, 15 * ms, 40 * ms, 10 * ms},
		"one slot":     {Config{Slots: 1}, 85 * ms, 40 * ms, 10 * ms},
		"no memory":    {Config{KVTokens: 350}, 85 * ms, 40 * ms, 10 * ms},
		"cached":       {Config{PrefixCache: true}, 5 * ms, 30 * ms, 30 * ms},
		"planned":      {Config{PlansAhead: true}, 5 * ms, 50 * ms, 40 * ms},
		"slowed":       {Config{Slowdown: During(29*ms, time.Hour, 2.0, 1)}, 5 * ms, 80 * ms, 80 * ms},
	} {
		tc.cfg.Steps, tc.cfg.KeepGaps = steps, true
		jobs := Run(slices.Values([]Request{first, second}), tc.cfg)
		queue, prefill := jobs[1].Queue.Round(ms), jobs[1].Prefill.Round(ms)
		maxGap := span(slices.Max(jobs[0].GapsMS) / 1000).Round(ms)
		if queue != tc.queue || prefill != tc.prefill || maxGap != tc.maxGap {
			t.Errorf("%s: queue %v, prefill %v, longest gap %v; want %v, %v, %v", name, queue, prefill, maxGap, tc.queue, tc.prefill, tc.maxGap)
		}
	}
}

func TestNewestRequestIsPreempted(t *testing.T) {
	r := Request{Input: 100, Output: 100}
	jobs := Run(slices.Values([]Request{r, r}), Config{Steps: roundSteps(), KVTokens: 300})
	if jobs[0].Preemptions != 0 || jobs[1].Preemptions != 1 || jobs[1].First > jobs[0].Last || jobs[1].Last < jobs[0].Last+500*ms {
		t.Errorf("got %+v and %+v", jobs[0], jobs[1])
	}
}

func TestTokensPerEvent(t *testing.T) {
	for name, tc := range map[string]struct {
		cfg            Config
		tokensPerEvent float64
		tpot           float64
	}{
		"plain":       {Config{}, 1, 0.011},
		"speculative": {Config{Draft: 2, Accept: 0.5}, 1.75, 0.011 / 1.75},
		"flushing":    {Config{FlushEvery: 55 * ms}, 5, 0.011},
		"adapter":     {Config{ModelPace: map[string]float64{DefaultModel: 2}}, 1, 0.022},
	} {
		tc.cfg.Steps = roundSteps()
		rec := Run(slices.Values([]Request{{Input: 1, Output: 20000}}), tc.cfg)[0].Record()
		perEvent := 20000 / float64(rec.OutputEvents)
		if math.Abs(perEvent/tc.tokensPerEvent-1) > 0.02 || math.Abs(*rec.TPOT/tc.tpot-1) > 0.02 {
			t.Errorf("%s: %.2f tokens an event at %.4f s, want %.2f at %.4f", name, perEvent, *rec.TPOT, tc.tokensPerEvent, tc.tpot)
		}
	}
}
