package engine

import (
	"cmp"
	"math"
	"time"

	"github.com/tokenpace/tokenpace/internal/load"
)

const (
	// gapRatio is how many times the interval before it an interval may last. A longer one may hide a restart.
	gapRatio = 2.5
	// lingerSeconds is how long gauges that outlast their requests are believed while nothing moves.
	lingerSeconds = 10
	// A queue counts once its requests wait this many seconds and decode steps.
	queueSeconds, queueSteps = 0.15, 4
	// standingQueue is the mean length from which a queue that comes and goes is there for most of the time.
	standingQueue = 2
	// forgetSeconds is the time in which the least pace or cost seen may rise by a factor of e.
	forgetSeconds = 3600
	// memoryRequests is how many earlier requests a mean size rests on, besides the interval's own.
	memoryRequests = 2
)

// Interval is what happened to one model between two readings.
type Interval struct {
	From, To time.Time
	// Sample has no Tokens where the interval gives no pace to judge by.
	Sample load.Sample
	Census load.Census
	// Running and Waiting are means over the interval.
	Running, Waiting float64
	// Requests counts those that ended, where the engine counts them.
	Requests float64
	// TTFTSeconds sums the TTFT of TTFTCount requests.
	TTFTSeconds, TTFTCount float64

	model [1]load.ModelCensus
}

// Meter turns one model's readings into intervals. The zero value has seen none.
type Meter struct {
	at       time.Time
	last     Reading
	lastSpan float64
	// waitingBefore is the waiting gauge of the reading before the last.
	waitingBefore float64
	// still is for how long no figure has moved while requests ran, and silence the same if that is a stall.
	still, silence float64

	// These are recent means, in tokens: a request's prompt, the part of it that no cache held, its output, and one stream's context.
	prompt, uncached, output, length mean
	lastHitRatio                     float64
	// prefillCost is the seconds that a prompt token takes, if knowsPrefill.
	prefillCost  float64
	knowsPrefill bool
	// leastCost is the TTFT for each prompt token.
	leastCost, leastPace least
	pace                 float64

	sampler  sampler
	interval Interval
}

// mean is a weighted mean whose past counts for little.
type mean struct{ value, weight float64 }

func (m *mean) add(sum, weight float64) {
	if weight > 0 {
		m.value = (m.value*m.weight + sum) / (m.weight + weight)
		m.weight = min(m.weight+weight, memoryRequests)
	}
}

// least is the lowest of recent values.
type least struct{ value float64 }

func (l *least) note(value, span float64) {
	l.value = min(value, cmp.Or(l.value, value)*(1+span/forgetSeconds))
}

// change is how two readings differ.
type change struct {
	before, now *Reading
	span        float64
	increase    [figureCount]float64
	// partial means that series came or went, so that some increases are not known.
	partial bool
}

// compare says false if a counter fell, which is a restart.
func (c *change) compare() bool {
	for f := firstCounter; f < figureCount; f++ {
		if c.now.series[f] != c.before.series[f] {
			c.partial = true
		} else if c.increase[f] = c.now.values[f] - c.before.values[f]; c.increase[f] < -1e-9*c.now.values[f] {
			return false
		}
		c.increase[f] = max(c.increase[f], 0)
	}
	return true
}

// Next takes a reading, which must be later than the last. It gives nil where nothing is known of the time
// between them: at the first, and after a restart or a gap. The interval is valid until the next call.
func (m *Meter) Next(at time.Time, r *Reading) *Interval {
	before, from, usualSpan := m.last, m.at, m.lastSpan
	m.last, m.at = *r, at
	if before.Engine != r.Engine {
		return nil
	}
	c := change{before: &before, now: r, span: at.Sub(from).Seconds()}
	m.lastSpan = c.span
	if !c.compare() || usualSpan > 0 && c.span > gapRatio*usualSpan+1 {
		m.still, m.silence, m.waitingBefore, m.sampler = 0, 0, 0, sampler{usualUneven: m.sampler.usualUneven}
		return nil
	}
	m.interval = Interval{From: from, To: at, TTFTSeconds: c.increase[TTFTSum], TTFTCount: c.increase[TTFTCount]}
	m.measure(&c)
	m.waitingBefore = before.Value(Waiting)
	return &m.interval
}

// Break says that the next reading does not follow on from the last.
func (m *Meter) Break() { *m = Meter{lastSpan: m.lastSpan} }

func (m *Meter) measure(c *change) {
	in, r := &m.interval, c.now
	seconds, tokens := c.decoded()
	if tokens > 0 {
		m.pace = seconds / tokens
		m.leastPace.note(m.pace, c.span)
	}
	ended := c.ended(tokens)
	started := ended
	if r.Has(TTFTCount) {
		started = c.increase[TTFTCount]
	}
	prefilled := m.prefilled(c, started, ended)
	queued := m.queued(c, started, prefilled)
	// The gaps that end a silence are booked all at once, and say nothing of the load.
	telling := !c.partial && m.silence == 0
	running := m.running(c)

	in.Running, in.Waiting = running, r.Value(Waiting)
	if r.Has(Gaps) && telling {
		in.Running = seconds / c.span
	}
	if r.Has(Ended) || r.Has(TTFTCount) {
		in.Requests = ended + c.increase[Errors] + c.increase[Throttled]
	}
	arrived := max(started+r.Value(Waiting)-c.before.Value(Waiting), 0)
	in.model[0] = load.ModelCensus{
		Model: r.Model, Running: running, Queued: queued, InFlight: running + r.Value(Waiting), QueueUnknown: !r.Has(Waiting),
		DecodeSeconds: seconds, DecodeTokens: tokens, QueueSeconds: c.increase[QueueSum], Started: c.increase[QueueCount],
		Answered: ended, Failed: load.Failures{ServerError: c.increase[Errors], Throttled: c.increase[Throttled]},
	}
	in.Census = load.Census{
		At: in.To, Running: running, Context: running * m.length.value, CacheShare: r.Value(CacheShare),
		Arrived: arrived, ArrivedTokens: arrived * m.uncached.value, Models: in.model[:],
	}
	// Clients that wait for their replies keep the number in flight the same.
	if r.Value(Running)+r.Value(Waiting) == c.before.Value(Running)+c.before.Value(Waiting) && running > 0 {
		in.Census.Chained = arrived
	}
	if m.silence > 0 && running > 0 {
		in.Census.Silence, in.model[0].Stalled = m.silence, running
	}

	if !telling {
		m.sampler.open = stretch{}
		return
	}
	in.Sample = m.sampler.next(c, stretch{
		span: c.span, seconds: seconds, tokens: tokens, requests: ended, prefilled: prefilled,
		prefillTime: m.prefillTime(c, prefilled), queuedTime: c.span * min(queued, 1), heldUp: m.heldUp(c, prefilled),
	}, m.uncached.value)
	in.Sample.Model, in.Sample.At, in.Sample.Context = r.Model, in.To, in.Sample.Streams*m.length.value
}

// decoded gives the time that streams spent decoding, and the tokens that it gave.
func (c *change) decoded() (seconds, tokens float64) {
	r, up := c.now, &c.increase
	// A request's first token comes from its prefill.
	afterFirst := up[OutputTokens] - up[Ended]
	switch {
	case c.partial && (r.series[DecodeSeconds] != c.before.series[DecodeSeconds] || r.series[OutputTokens] != c.before.series[OutputTokens]), r.Role == "prefill":
	case r.Has(DecodeSeconds) && r.Has(Gaps):
		seconds, tokens = up[DecodeSeconds], up[Gaps]
		if r.Engine.gapPerStep && r.Has(TTFTCount) && tokens > 0 && !c.partial {
			// Under speculation a step gives several tokens.
			tokens = max(tokens, up[OutputTokens]-up[TTFTCount])
		}
	case r.Has(DecodeSeconds):
		if seconds, tokens = up[DecodeSeconds], afterFirst; r.Engine.decodeHoldsPrefill {
			seconds -= min(up[PrefillSeconds], seconds/2)
		}
	case up[TPOTCount] > 0:
		seconds, tokens = up[TPOTSum]/up[TPOTCount]*afterFirst, afterFirst
	}
	if r.Engine.rounding == 0 && (seconds <= 0 || tokens <= 0) {
		return 0, 0
	}
	return seconds, tokens
}

// ended counts the requests that ended well. Where the engine does not, a usual reply's tokens stand for one.
func (c *change) ended(tokens float64) float64 {
	const usualReply = 256 // tokens
	switch {
	case c.now.Has(Ended):
		return c.increase[Ended]
	case c.now.Has(TTFTCount):
		return c.increase[TTFTCount]
	case c.now.Engine.decodeAtEnd:
		return math.Ceil(tokens / usualReply)
	}
	return tokens / usualReply
}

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
		m.prompt.add(up[PromptTokens], prompts)
		m.uncached.add(computed, prompts)
	} else {
		m.prompt.add(up[PrefilledTokens], prompts)
		m.uncached = m.prompt
	}
	m.output.add(up[OutputTokens], ended)

	// The cache shows the context of the streams that run now, and the counters that of those which came.
	held, seen := 0.0, 0.0
	if running := r.Value(Running); running > 0 && r.Has(CacheShare) && r.Has(CacheSize) {
		held, seen = r.Value(CacheShare)*r.Value(CacheSize), running
	}
	if seen == 0 && m.length.weight > 0 {
		// Those that came before still run.
		m.length.weight = max(m.length.weight, c.before.Value(Running))
	}
	m.length.add(held+started*(m.prompt.value+m.output.value/2), seen+started)

	switch {
	case r.Has(PrefilledTokens):
		computed = up[PrefilledTokens]
	case r.Engine.promptAtEnd:
		computed = started * m.uncached.value
		fallthrough
	default:
		// A preempted request is prefilled again, which no counter of tokens shows.
		computed, started = computed+up[Preemptions]*m.length.value, started+up[Preemptions]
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
	if !m.knowsPrefill {
		return 0
	}
	// A prompt that hides within a step still takes some time, and 0 would stand for unknown.
	return max(m.prefillCost, math.SmallestNonzeroFloat32) * prefilled.Tokens
}

// heldUp is the TTFTs less what the same prompts take alone, for which the cheapest interval of late stands.
func (m *Meter) heldUp(c *change, prefilled load.Prompts) float64 {
	if !c.now.Has(TTFTSum) {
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
	r, up, waiting := c.now, &c.increase, c.now.Value(Waiting)
	beyondSteps := max(up[TTFTSum]-m.leastPace.value*up[TTFTCount], 0)
	if up[TTFTCount] > 0 && prefilled.Tokens > 0 {
		cost := beyondSteps / prefilled.Tokens
		if waiting+c.before.Value(Waiting) == 0 || cost < m.prefillCost || !m.knowsPrefill {
			m.prefillCost, m.knowsPrefill = cost, true
		}
	}
	if started == 0 || !r.Has(TTFTSum) && !r.Has(QueueSum) {
		return waiting
	}
	// Prompts that come together take up to twice as long.
	prefill := 2 * m.prefillCost * prefilled.Tokens / started
	lasting := min(waiting, c.before.Value(Waiting), m.waitingBefore) * c.span / started // by Little's law
	if r.Engine.waitingHoldsPrefill {
		lasting -= prefill + 2*m.pace
	}
	wait, long := max(beyondSteps/started-prefill, up[QueueSum]/max(up[QueueCount], 1)), max(queueSeconds, queueSteps*m.pace)
	if lasting >= long || wait >= long && wait*started >= standingQueue*c.span {
		return waiting
	}
	return 0
}

// running is the gauge, unless it has outlasted its requests. It also follows for how long nothing has moved.
func (m *Meter) running(c *change) float64 {
	r := c.now
	moved := c.partial || c.increase != [figureCount]float64{} ||
		r.Value(Running) != c.before.Value(Running) || r.Value(CacheShare) != c.before.Value(CacheShare)
	if m.still += c.span; moved || r.Value(Running) == 0 || !r.Has(Gaps) {
		m.still = 0
	}
	m.silence = m.still
	if r.Engine.gaugesLinger && r.Value(Waiting) == 0 {
		if m.silence = 0; m.still > lingerSeconds {
			return 0
		}
	}
	return r.Value(Running)
}
