package engine

import (
	"cmp"
	"time"

	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/stat"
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
	// enoughSteps is how many steps a time must last before it tells of their pace, or counts as a pause.
	enoughSteps = 20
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
	// still is for how long no figure has moved while requests ran.
	still float64

	// These are recent means, in tokens: a request's prompt, the part of it that no cache held, its output, and one stream's context.
	prompt, uncached, output, length stat.EWMA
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

// addRecent adds a sum over some requests to a mean of the last memoryRequests.
func addRecent(mean *stat.EWMA, sum, requests float64) {
	if requests > 0 {
		mean.Merge(stat.EWMA{Sum: sum, Weight: requests})
		mean.Fade(min(memoryRequests/mean.Weight, 1))
	}
}

// least is the lowest of recent values.
type least struct{ value float64 }

func (l *least) note(value, span float64) {
	l.value = min(value, cmp.Or(l.value, value)*(1+span/forgetSeconds))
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
		m.still = 0
		m.waitingBefore = 0
		m.sampler = sampler{usualUneven: m.sampler.usualUneven}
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
	paused := m.still > 0 && m.still >= enoughSteps*m.pace && !c.before.mayLinger()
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
	// The gaps that end a pause are booked all at once, and say nothing of the load.
	telling := !c.partial && !paused
	running, silence := m.follow(c)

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
		At: in.To, Running: running, Context: running * m.length.Or(0), CacheShare: r.Value(CacheShare),
		Arrived: arrived, ArrivedTokens: arrived * m.uncached.Or(0), Models: in.model[:],
	}
	// Clients that wait for their replies keep the number in flight the same.
	if r.Value(Running)+r.Value(Waiting) == c.before.Value(Running)+c.before.Value(Waiting) && running > 0 {
		in.Census.Chained = arrived
	}
	in.Census.Silence = silence
	if silence.Seconds > 0 {
		in.Census.Due = load.Due{Streams: running, Begun: running, Stalled: running}
		in.model[0].Due = in.Census.Due
	}

	if !telling {
		m.sampler.open = stretch{}
		return
	}
	in.Sample = m.sampler.next(c, stretch{
		span: c.span, seconds: seconds, tokens: tokens, requests: ended, prefilled: prefilled,
		prefillTime: m.prefillTime(c, prefilled), queuedTime: c.span * min(queued, 1), heldUp: m.heldUp(c, prefilled),
	}, m.uncached.Or(0))
	in.Sample.Model = r.Model
	in.Sample.At = in.To
	in.Sample.Context = in.Sample.Streams * m.length.Or(0)
}

// follow gives the running gauge, unless it has outlasted its requests, and the time in which nothing has moved.
func (m *Meter) follow(c *change) (running float64, silence load.Silence) {
	r := c.now
	moved := c.partial || c.increase != [figureCount]float64{} ||
		r.Value(Running) != c.before.Value(Running) || r.Value(CacheShare) != c.before.Value(CacheShare)
	m.still += c.span
	if moved || r.Value(Running) == 0 || !r.Has(Gaps) {
		m.still = 0
	}
	silence = load.Silence{Progressed: c.increase[Gaps]+c.increase[OutputTokens] > 0, Step: m.pace, Counted: true}
	switch {
	case !r.mayLinger():
		silence.Seconds = m.still
	case m.still > lingerSeconds:
		return 0, silence
	}
	return r.Value(Running), silence
}

// mayLinger says whether the running gauge may stand for requests that have ended.
func (r *Reading) mayLinger() bool { return r.Engine.gaugesLinger && r.Value(Waiting) == 0 }
