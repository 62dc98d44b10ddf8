package engine

import (
	"math"

	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/stat"
)

// prefilled follows the sizes of requests, and gives the prompts that were computed.
func (m *Meter) prefilled(c *change, started, ended float64) load.Prompts {
	r, up := c.now, &c.increase
	prompts, computed := started, max(up[PromptTokens]-up[CachedTokens], 0)
	if !r.Has(CachedTokens) {
		computed = up[PromptTokens] * (1 - m.hitRatio(c))
	}
	if r.Engine.promptAtEnd {
		prompts = ended
	}
	if r.Has(PromptTokens) {
		addRecent(&m.prompt, up[PromptTokens], prompts)
		addRecent(&m.uncached, computed, prompts)
	} else {
		addRecent(&m.prompt, up[PrefilledTokens], prompts)
		m.uncached = m.prompt
	}
	addRecent(&m.output, up[OutputTokens], ended)

	// The cache shows the context of the streams that run now, and the counters that of those which came.
	held, seen := 0.0, 0.0
	if running := r.Value(Running); running > 0 && r.Has(CacheShare) && r.Has(CacheSize) {
		held, seen = r.Value(CacheShare)*r.Value(CacheSize), running
	}
	if seen == 0 && m.length.Weight > 0 {
		// Those that came before still run.
		m.length.Weight = max(m.length.Weight, c.before.Value(Running))
	}
	addRecent(&m.length, held+started*(m.prompt.Or(0)+m.output.Or(0)/2), seen+started)

	switch {
	case r.Has(PrefilledTokens):
		computed = up[PrefilledTokens]
	case r.Engine.promptAtEnd:
		computed = started * m.uncached.Or(0)
		fallthrough
	default:
		// A preempted request is prefilled again, which no counter of tokens shows.
		computed += up[Preemptions] * m.length.Or(0)
		started += up[Preemptions]
	}
	if computed == 0 {
		return load.Prompts{}
	}
	started = max(started, 1)
	return load.Prompts{Count: started, Tokens: computed, Squares: computed * computed / started}
}

// hitRatio is the share of prompt tokens that the prefix cache held. A prompt is looked
// up some time before its tokens are counted, so the last ratio stands in for none.
func (m *Meter) hitRatio(c *change) float64 {
	queries := c.increase[CacheQueries]
	if !c.now.Has(CacheQueries) {
		queries = c.increase[PromptTokens]
	}
	if queries > 0 {
		m.lastHitRatio = min(c.increase[CacheHits]/queries, 1)
	}
	return m.lastHitRatio
}

// prefillTime is the engine's own figure, or else what TTFTs without a queue have shown.
func (m *Meter) prefillTime(c *change, prefilled load.Prompts) float64 {
	if c.now.Has(PrefillSeconds) {
		return c.increase[PrefillSeconds]
	}
	if !m.knowsPrefill || !c.timesPrefill() {
		return 0
	}
	// A prompt that hides within a step still takes some time, and 0 would stand for unknown.
	return max(m.prefillCost, math.SmallestNonzeroFloat32) * prefilled.Tokens
}

// prefillSeconds is the time that the engine gave to prompts, or 0 if unknown.
func (m *Meter) prefillSeconds(c *change, prefilled load.Prompts) float64 {
	switch up := &c.increase; {
	case c.now.Has(PrefillSum):
		// Prompts share the step that ends them. Each of the steps before it was full.
		return stat.Clamp(up[PrefillSum]-m.pace*up[QueueCount], 0, c.span)
	case c.now.Has(PrefillSeconds):
		return min(up[PrefillSeconds], c.span)
	}
	return min(m.unqueuedCost.Or(0)*prefilled.Tokens, c.span)
}

// heldUp is the TTFTs less what the same prompts take alone, for which the cheapest interval of late stands.
func (m *Meter) heldUp(c *change, prefilled load.Prompts) float64 {
	if !c.timesPrefill() {
		return math.Inf(1)
	}
	if c.increase[TTFTCount] == 0 || prefilled.Tokens == 0 {
		return 0
	}
	cost := c.increase[TTFTSum] / prefilled.Tokens
	m.leastCost.note(cost, c.span)
	return (cost - m.leastCost.value) * prefilled.Tokens
}

// queued is the waiting gauge, if more than one instant bears it out: on a busy engine a
// request often waits for a step or two, and a scrape may stand for a minute.
func (m *Meter) queued(c *change, started float64, prefilled load.Prompts) float64 {
	r := c.now
	up := &c.increase
	waiting := c.now.Value(Waiting)
	beyondSteps := 0.0
	if c.timesPrefill() {
		beyondSteps = max(up[TTFTSum]-m.leastPace.value*up[TTFTCount], 0)
		m.notePrefillCost(c, beyondSteps, prefilled)
	}
	switch timesWaits := c.timesPrefill() || r.Has(QueueSum); {
	case !timesWaits && c.before.Value(Waiting) == 0:
		return 0
	case !timesWaits || started == 0:
		return waiting
	}
	// Prompts that come together take up to twice as long.
	prefill := 2 * m.prefillCost * prefilled.Tokens / started
	lasting := min(waiting, c.before.Value(Waiting), m.waitingBefore) * c.span / started // by Little's law
	if r.Engine.waitingHoldsPrefill {
		lasting -= prefill + 2*m.pace
	}
	wait := max(beyondSteps/started-prefill, up[QueueSum]/max(up[QueueCount], 1))
	long := max(queueSeconds, queueSteps*m.pace)
	if lasting >= long || wait >= long && wait*started >= standingQueue*c.span {
		return waiting
	}
	return 0
}

// notePrefillCost takes the seconds that the interval's prompts waited for their first tokens, beyond a step each.
func (m *Meter) notePrefillCost(c *change, seconds float64, prefilled load.Prompts) {
	if c.increase[TTFTCount] == 0 || prefilled.Tokens == 0 {
		return
	}
	cost, unqueued := seconds/prefilled.Tokens, c.now.waiting()+c.before.waiting() == 0
	if unqueued || cost < m.prefillCost || !m.knowsPrefill {
		m.prefillCost, m.knowsPrefill = cost, true
	}
	if unqueued {
		const recentIntervals = 20
		// A prompt also waits for the rest of the step under way.
		m.unqueuedCost.Update(max(seconds-m.pace/2*c.increase[TTFTCount], 0)/prefilled.Tokens, 1, recentIntervals)
	}
}
