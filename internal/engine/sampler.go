package engine

import (
	"math"

	"github.com/tokenpace/tokenpace/internal/load"
)

const (
	// maxRoundingError is the part of a sample's pace that may be due to rounded counters.
	maxRoundingError = 0.02
	// unevenRatio is how much more than usual the tokens may gather in the slow steps of an interval.
	unevenRatio = 1.15
	// unevenMemory is the intervals over which the usual unevenness is learned.
	unevenMemory = 100
	// burstDeviations is how far above the mean a gauge may be, in standard deviations of Poisson traffic.
	burstDeviations = 4
)

// stretch sums up one interval or several.
type stretch struct {
	span, seconds, tokens, requests float64
	prefilled                       load.Prompts
	prefillTime, queuedTime         float64
	// heldUp sums the time that prompts waited for their first token, besides their own prefill; +Inf if unknown.
	heldUp float64
}

func (s *stretch) add(other stretch) {
	s.span += other.span
	s.seconds += other.seconds
	s.tokens += other.tokens
	s.requests += other.requests
	s.prefilled.Count += other.prefilled.Count
	s.prefilled.Tokens += other.prefilled.Tokens
	s.prefilled.Squares += other.prefilled.Squares
	s.prefillTime += other.prefillTime
	s.queuedTime += other.queuedTime
	s.heldUp += other.heldUp
}

// sampler finds the load that a stretch of decoding met.
type sampler struct {
	// open gathers intervals until they have a pace.
	open stretch
	// usualUneven is how far this engine's mean of streams over time passes its mean over steps, as a ratio less 1.
	usualUneven float64
	// gauge and gaugeSquared sum the running gauge over about the last duration, which is that of one request's decoding.
	gauge, gaugeSquared, duration float64
}

// next adds an interval, and gives a sample with no Tokens if there is none to judge by.
func (s *sampler) next(c *change, interval stretch) load.Sample {
	r, open := c.now, &s.open
	keep := math.Exp(-c.span / max(s.duration, c.span))
	running := r.Value(Running)
	s.gauge, s.gaugeSquared = keep*s.gauge+running, keep*s.gaugeSquared+running*running
	if interval.tokens == 0 && interval.seconds == 0 && running == 0 {
		return load.Sample{}
	}
	open.add(interval)
	precise := r.Engine.rounding / maxRoundingError
	if open.seconds <= precise*r.Value(DecodeSeconds) || open.tokens <= precise*r.Value(OutputTokens) {
		return load.Sample{}
	}
	done := *open
	*open = stretch{}

	var streams float64
	if !r.Has(Gaps) {
		streams = s.streamsOfEnded(&done)
	} else if streams = s.streamsOfInterval(c, &done); streams == 0 {
		return load.Sample{}
	}
	return load.Sample{
		Source: load.FromEngine, Span: done.span, Seconds: done.seconds, Tokens: done.tokens, Requests: done.requests,
		Streams: streams, BusyStreams: max(streams, (streams+c.before.Value(Running)+running)/3),
		Prefilled: done.prefilled, PrefillTime: min(done.prefillTime, done.span), QueuedShare: done.queuedTime / done.span,
		Unfinished: done.bunchedStalls(streams),
	}
}

// bunchedStalls is the part of the span that prompts may have stalled streams for, beyond what their rate
// says. Prompts that come together meet more streams than the mean: each stalls those that
// came just before it, for as long as it has itself waited for them.
func (s *stretch) bunchedStalls(busyStreams float64) float64 {
	overTime := s.seconds / s.span
	met := busyStreams + burstDeviations*math.Sqrt(busyStreams)
	if math.IsInf(s.heldUp, 1) {
		met = busyStreams
	}
	return min(s.heldUp, s.prefillTime*max(met-overTime, 0)) / overTime
}

// streamsOfInterval is the mean while the engine was busy. It is 0 if most tokens came from
// a burst, whose pace would then be held against a far smaller load.
func (s *sampler) streamsOfInterval(c *change, done *stretch) float64 {
	overTime := done.seconds / done.span
	streams := max(overTime, 1)
	if steps := c.increase[Steps]; steps > 0 {
		overSteps := c.increase[Gaps] / steps
		streams = max(streams, overSteps)
		// Data-parallel engines each have their own series, and their own steps.
		uneven := max(overTime/overSteps/float64(c.now.series[Steps]), 1)
		unusual := uneven > unevenRatio*(1+s.usualUneven)
		if s.usualUneven += (uneven - 1 - s.usualUneven) / unevenMemory; unusual {
			return 0
		}
	}
	if max(c.before.Value(Running), c.now.Value(Running)) > streams+burstDeviations*math.Sqrt(streams)+1 {
		return 0
	}
	return streams
}

// streamsOfEnded is the company that the requests had which ended in the stretch. Their
// decoding tells it if they were short, and the gauge if they began long before.
func (s *sampler) streamsOfEnded(done *stretch) float64 {
	s.duration = done.seconds / max(done.requests, 1)
	streams := done.seconds / done.span
	if s.gauge >= 1 {
		within := done.span / (done.span + 2*s.duration)
		streams = within*streams + (1-within)*s.gaugeSquared/s.gauge
	}
	return max(streams, 1)
}
