package verdict

import (
	"math"

	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/stat"
)

const (
	// Users are worse off once missingShare of the requests miss an objective, and that is missingRatio times their usual share.
	missingShare, missingRatio = 0.1, 3
	// They are also once a lost saving has made the wait for a first token feltTTFT times as long.
	feltTTFT = 2
	// Requests are dearer from this many times their usual cost.
	dearerRatio = 1.5
	// Added prefill explains a harm from someEngineTime, and comes before any other cause from muchEngineTime.
	someEngineTime, muchEngineTime, nearlyAllEngineTime = 0.1, 0.4, 0.7
)

// comparison holds a stretch of work against the usual.
type comparison struct {
	usual *UsualWork
	now   *load.Work
	// dear is as in expense.
	dear *load.Work
	// threshold is the ratio from which a pace is slow, and streams the recent mean on the upstream.
	threshold, streams float64
}

func (m *model) compare(now *load.Work) comparison {
	w := &m.meter.window
	return comparison{
		usual: &m.expense.usual, now: now, dear: &m.expense.dear,
		threshold: m.limits.UnexplainedRatio, streams: w.mean(w.streams),
	}
}

func (c *comparison) knows(m load.Measure) bool { return c.now.Has(m) && c.usual.Has(m) }

// rise is a measure over its usual value, or 1 if either is not known.
func (c *comparison) rise(m load.Measure) float64 {
	if !c.knows(m) || c.usual.Mean(m) <= 0 {
		return 1
	}
	return c.now.Mean(m) / c.usual.Mean(m)
}

func (c *comparison) added(m load.Measure) float64 {
	if !c.knows(m) {
		return 0
	}
	return c.now.Mean(m) - c.usual.Mean(m)
}

// misses says whether the objectives are missed, to the given part of what makes a verdict.
// In sparse traffic one request is a tenth of them, and says nothing.
func (c *comparison) misses(part float64) bool {
	return c.now[load.Missed].Sum > 1 && c.now.Mean(load.Missed) >= part*max(missingShare, missingRatio*c.usual.Mean(load.Missed))
}

// isSure says that chance does not explain a harm. Surprise is as in Tuning; a cause that has passed its own tests needs half of it.
func (c *comparison) isSure(cause Cause, surprise float64) bool {
	if cause != NoCause {
		surprise /= 2
	}
	missed := tally{requests: c.now[load.Missed].Weight, slow: c.now[load.Missed].Sum}
	return c.feltLoss(cause, 1) || missed.chernoffBound(stat.Clamp(c.usual.Mean(load.Missed), missingShare/missingRatio, 0.5)) >= surprise
}

// isSlower says whether TTFT has doubled, or the pace has passed the threshold, to the given part of that.
func (c *comparison) isSlower(part float64) bool {
	return c.rise(load.TTFT) >= 1+part*(feltTTFT-1) || c.rise(load.Pace) >= 1+part*(c.threshold-1)
}

// feltLoss says whether a cause is a lost saving, or none may be one, and users feel it.
func (c *comparison) feltLoss(cause Cause, part float64) bool {
	switch cause {
	case CacheMisses:
		return c.lostCache() && c.isSlower(part)
	case DraftRejections:
		return min(c.draftLoss(), c.rise(load.Pace)) >= 1+part*(c.threshold-1)
	case NoCause:
		return c.mayMissUnseen() && c.rise(load.Pace) >= 1+part*(c.threshold-1)
	}
	return false
}

func (c *comparison) hurts(cause Cause, part float64) bool {
	return c.misses(part) || c.feltLoss(cause, part)
}

// diagnose names the cause that is large enough to explain a harm, if any. Busier says that more requests come than usually do.
// Prompts and drafts fill the KV cache in their turn, and a full one evicts prefixes, so the order matters.
func (c *comparison) diagnose(busier bool) Cause {
	prompts := c.promptCause()
	mayBeFull := c.underKVPressure() || !c.knows(load.CacheUse)
	if prompts == CacheMisses && mayBeFull && c.holdsMore() && !c.prefillIsTheWait() {
		prompts = NoCause // they may be evictions
	}
	switch {
	case c.waitsForMemory():
		return KVPressure
	case prompts != NoCause && (c.addedEngineTime() >= muchEngineTime || c.prefillIsTheWait()):
		return prompts
	case c.draftsExplain():
		return DraftRejections
	case c.underKVPressure() && (c.holdsMore() || !busier && c.rise(load.Arrivals) <= 1):
		return KVPressure
	case c.isDeferred():
		return Deferred
	case c.addedEngineTime() >= someEngineTime && !c.underKVPressure():
		return prompts
	}
	return NoCause
}

// computesMore says that more of a prompt's tokens are computed than usual. Where no cache hits are reported, it goes by all of them.
func (c *comparison) computesMore() bool {
	const clearlyLonger = 1.3
	if !c.knows(load.CacheHits) {
		return c.rise(load.PromptTokens) >= clearlyLonger
	}
	return c.knows(load.PromptTokens) && c.now.Computed() > dearerRatio*c.usual.Computed()
}

func (c *comparison) surelyComputesMore() bool {
	if !c.knows(load.CacheHits) {
		return c.computesMore() && beyondChance(c.added(load.PromptTokens), c.usual.PromptVariance, c.now)
	}
	return c.computesMore() && beyondChance(c.now.Computed()-c.usual.Computed(), c.usual.ComputedVariance, c.now)
}

// promptCause says why prompts take more computing than usual, if they do. Of two reasons it gives the larger.
func (c *comparison) promptCause() Cause {
	const sameLength = 1.15
	switch {
	case c.rise(load.PromptTokens) < sameLength && c.prefillShowsMisses():
		return CacheMisses
	case !c.surelyComputesMore():
		return NoCause
	case !c.knows(load.CacheHits):
		return LongPrompts
	}
	// By chance, a window's prompts are longer or shorter by far more than their computed tokens are.
	longer := c.dear.Mean(load.PromptTokens) - c.usual.Mean(load.PromptTokens)
	missed := c.dear.Computed() - c.usual.Computed() - longer
	switch {
	case !beyondChance(max(longer, missed), c.usual.PromptVariance, c.dear):
		return NoCause
	case longer < missed:
		return CacheMisses
	case c.added(load.PromptTokens) > 0:
		return LongPrompts
	}
	return NoCause
}

// hasDearerPrompts needs no test of chance where the computed tokens are counted: they stall the streams, however they came about.
func (c *comparison) hasDearerPrompts() bool {
	return c.knows(load.CacheHits) && c.computesMore() || c.surelyComputesMore() || c.mayMissUnseen()
}

// lostCache says whether misses have made prompts dearer, whatever else has.
func (c *comparison) lostCache() bool {
	if !c.knows(load.CacheHits) {
		return c.prefillShowsMisses()
	}
	lost := c.now.Computed() - c.usual.Computed() - max(c.added(load.PromptTokens), 0)
	return lost >= (dearerRatio-1)*c.usual.Computed() && lost > 0
}

// beyondChance says whether some more tokens in the mean prompt of some work are more than a variance explains.
func beyondChance(tokens float64, variance stat.EWMA, w *load.Work) bool {
	const deviations = 3
	return tokens > deviations*math.Sqrt(variance.Or(0)/w[load.PromptTokens].Weight)
}

// mayMissUnseen says that cache hits are not reported, and that prefill has risen as if they had fallen.
// A slower GPU would slow decoding as much, and a queue would not slow it at all.
func (c *comparison) mayMissUnseen() bool {
	// No cache matters to fewer tokens, and no GPU takes more seconds for one.
	const fewestTokens, slowestToken = 256, 0.0005
	prompt := c.now.Mean(load.PromptTokens)
	stalls := c.streams < severalStreams || c.rise(load.Pace) >= 1+c.addedEngineTime()/2
	return !c.knows(load.CacheHits) && prompt >= fewestTokens && c.added(load.PrefillTime) <= slowestToken*prompt && stalls &&
		c.prefillRise() >= dearerRatio*max(c.rise(load.Pace), 1)
}

// prefillShowsMisses says that the rise is more than a throttled GPU would give.
func (c *comparison) prefillShowsMisses() bool {
	const beyondThrottling = 3
	return c.mayMissUnseen() && c.prefillRise() >= beyondThrottling
}

// prefillRise is that of the time for a token.
func (c *comparison) prefillRise() float64 {
	return c.rise(load.PrefillTime) / c.rise(load.PromptTokens)
}

// hidesPrompts says that samples take whole prompts for computed, and so cannot know what they cost.
func (c *comparison) hidesPrompts() bool { return c.now.Mean(load.Unreported) > 0.5 }

// unseenPrompts is the share of the added tokens of prompts that the fit cannot weigh. A reply names its cached tokens only at its end,
// so samples meet them late. Even those that they meet count by half: a fit that knows only hits makes too little of a miss.
func (c *comparison) unseenPrompts() float64 {
	const half = 0.5
	perSecond := func(w *load.Work) float64 { return w.Mean(load.MetPromptTokens) / w.Mean(load.Pace) }
	added := (c.now.Computed() - c.usual.Computed()) * c.promptRate()
	if c.hidesPrompts() || added <= 0 {
		return 1
	}
	return stat.Clamp(1-(perSecond(c.now)-perSecond(&c.usual.Work))/added, half, 1)
}

// addedPrefill is the seconds that a prompt takes beyond the usual.
func (c *comparison) addedPrefill() float64 { return max(c.added(load.PrefillTime), c.addedByTokens()) }

// addedByTokens is what its added tokens take at the usual cost.
// They tell of it sooner, since a prefill is timed only when its request ends.
func (c *comparison) addedByTokens() float64 {
	more := max(c.rise(load.PromptTokens)-1, 0)
	if c.knows(load.CacheHits) {
		more = max(c.now.Computed()/max(c.usual.Computed(), 1)-1, 0)
	}
	if !c.usual.Has(load.PrefillTime) {
		return more * c.usual.Mean(load.TTFT) // a bound
	}
	// Each prefill shares a step with the streams.
	return more * max(c.usual.Mean(load.PrefillTime)-c.usual.Mean(load.Pace)*max(c.usual.Mean(load.TokensPerStep), 1), 0)
}

// addedEngineTime is the share of the engine's time that this takes.
func (c *comparison) addedEngineTime() float64 { return c.addedPrefill() * c.promptRate() }

// promptRate is that of arrivals or, while a backlog is worked off, of the prompts that are served.
func (c *comparison) promptRate() float64 {
	arrivals := c.now[load.Arrivals]
	return stat.EWMA{Sum: max(arrivals.Sum, c.now[load.PromptTokens].Weight), Weight: arrivals.Weight}.Or(0)
}

// prefillIsTheWait says that first tokens take clearly longer, and that their own prefill is most of why.
func (c *comparison) prefillIsTheWait() bool {
	return c.rise(load.TTFT) >= dearerRatio && c.addedPrefill() >= c.added(load.TTFT)/2
}

// draftLoss is how many times as many steps a token takes. It is 1 for an engine that does not speculate.
func (c *comparison) draftLoss() float64 {
	const speculating = 1.1
	if c.usual.Mean(load.TokensPerStep) < speculating {
		return 1
	}
	return 1 / c.rise(load.TokensPerStep)
}

// draftsExplain says that the loss passes the threshold by itself, or is half of what the pace has lost.
func (c *comparison) draftsExplain() bool {
	loss := c.draftLoss()
	return loss >= c.threshold || loss >= halfWay(c.threshold) && loss*loss >= c.rise(load.Pace)
}

func (c *comparison) underKVPressure() bool {
	const fullCache, roomyCache, preemptedShare = 0.85, 0.7, 0.05
	filled := c.knows(load.CacheUse) && c.now.Mean(load.CacheUse) >= fullCache && c.usual.Mean(load.CacheUse) < roomyCache
	return filled || c.now.PerRequest(load.Preemptions) >= max(preemptedShare, missingRatio*c.usual.PerRequest(load.Preemptions))
}

// waitsForMemory says that larger requests have filled the KV cache, and that users wait although prefill leaves the engine time.
func (c *comparison) waitsForMemory() bool {
	waits := c.rise(load.TTFT) >= feltTTFT && !c.prefillIsTheWait()
	return c.underKVPressure() && c.holdsMore() && waits && c.addedByTokens()*c.promptRate() < nearlyAllEngineTime
}

// holdsMore says that a request holds more of the KV cache, or for more steps.
func (c *comparison) holdsMore() bool {
	held := func(w *load.Work) float64 {
		output := w.Mean(load.OutputTokens)
		return output * (w.Mean(load.PromptTokens) + output/2)
	}
	return held(&c.usual.Work) > 0 && held(c.now) >= dearerRatio*held(&c.usual.Work)
}

// isDeferred goes by Little's law: the mean of the deferred requests, over their rate, is the wait of each.
func (c *comparison) isDeferred() bool {
	wait := c.now.PerRequest(load.Deferred) - c.usual.PerRequest(load.Deferred)
	return c.rise(load.TTFT) >= dearerRatio && wait >= c.added(load.TTFT)/2
}
