package engine

import (
	"math"

	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/stat"
)

// gauge gives nil for a figure that is missing.
func (r *Reading) gauge(figure Figure) *float64 {
	if !r.Has(figure) {
		return nil
	}
	return new(r.Value(figure))
}

// costs gives what an interval tells of the cost of its requests, and none of its load.
func (c *change) costs() request.EngineReading {
	r, up := c.now, &c.increase
	e := request.EngineReading{Seconds: c.span, Deferred: r.gauge(Deferred), CacheUse: r.gauge(CacheShare)}
	if c.partial {
		return e
	}
	switch {
	case r.Has(Preemptions):
		e.Preemptions = new(up[Preemptions])
	case r.Has(Paused):
		e.Preemptions = new(max(r.Value(Paused)-c.before.Value(Paused), 0))
	}
	switch {
	case r.Has(CachedTokens):
		e.PromptTokens, e.CachedTokens = up[PromptTokens], up[CachedTokens]
	case up[CacheQueries] > 0:
		// A request that waits is looked up again and again, so the share counts only for the prompts that have begun.
		e.PromptTokens, e.CachedTokens = up[PromptTokens], up[PromptTokens]*min(up[CacheHits]/up[CacheQueries], 1)
	}
	if e.PromptTokens > 0 {
		e.Prompts = c.prompts()
	}
	switch {
	case r.Engine.gapPerStep && r.Has(TTFTCount):
		e.Steps, e.StepTokens = up[Gaps], max(up[OutputTokens]-up[TTFTCount], up[Gaps])
	case r.Value(DraftLength) >= 1:
		e.Steps, e.StepTokens = up[Gaps]/r.Value(DraftLength), up[Gaps]
	}
	if c.timesPrefill() {
		e.FirstTokens, e.TTFT = up[TTFTCount], up[TTFTSum]
	}
	switch {
	case r.Has(PrefillSum):
		e.Prefills, e.Prefill = up[QueueCount], up[PrefillSum]
	case r.Has(PrefillSeconds):
		e.Prefills, e.Prefill = up[Ended], up[PrefillSeconds]
	case r.Has(QueueSum) && e.FirstTokens > 0 && up[QueueCount] > 0 && !r.Engine.gapPerStep:
		e.Prefills, e.Prefill = e.FirstTokens, max(e.TTFT-up[QueueSum]*e.FirstTokens/up[QueueCount], 0)
	}
	return e
}

// prompts counts those whose tokens were counted.
func (c *change) prompts() float64 {
	if c.now.Engine.promptAtEnd || !c.now.Has(TTFTCount) {
		return c.increase[Ended]
	}
	return c.increase[TTFTCount]
}

// work gives all that an interval tells of the cost of its requests, and of how they fared.
func (m *Meter) work(c *change, started, ended float64, decoded stat.EWMA) load.Work {
	r, up := c.now, &c.increase
	costs := c.costs()
	w := load.WorkOf(&costs)
	if c.partial || !r.Has(Ended) && !r.Has(TTFTCount) {
		return w
	}
	unreported := !r.Has(CachedTokens) && !r.Has(CacheQueries)
	if unreported && r.Has(PromptTokens) {
		w.AddSum(load.PromptTokens, up[PromptTokens], c.prompts())
	}
	w[load.Unreported].Count(unreported, started)
	// Tokens are counted long before their request ends, so no interval's may be left out.
	w[load.OutputTokens].Sum, w[load.OutputTokens].Weight = up[OutputTokens], ended
	missed := 0.0
	if costs.FirstTokens > 0 {
		missed = c.lateFirstTokens(m.Objective.TTFT.Seconds())
	}
	// A request's TPOT is a mean over its life, for which this time stands.
	const requestSeconds = 30
	m.recentPace.Fade(math.Exp(-c.span / requestSeconds))
	m.recentPace.Merge(decoded)
	if m.recentPace.Or(0) > m.Objective.TPOT.Seconds() {
		missed = max(missed, started/2) // nothing tells how the paces of requests spread about their mean
	}
	w.AddSum(load.Missed, missed, started)
	return w
}
