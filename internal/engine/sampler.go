package engine

import (
	"math"
	"slices"

	"github.com/tokenpace/tokenpace/internal/load"
)

const (
	// maxRoundingError is the part of a sample's pace that may be due to rounded counters.
	maxRoundingError = 0.02
	// unevenRatio is how much more than usual the tokens may gather in the slow steps of an interval.
	unevenRatio = 1.15
	// unevenMemory is the intervals over which the usual unevenness is learned, unless it lasts for unevenRun in a row.
	unevenMemory, unevenRun = 100, 3
	// burstDeviations is how far above the mean a gauge may be, in standard deviations of Poisson traffic.
	burstDeviations = 4
	// chanceDeviations is the same for the streams that a few prompts happen to meet.
	chanceDeviations = 2
	// A burst of prompts piles up at most pileUp streams more, and stalls them for stallsPerWait times as long as its prompts wait.
	pileUp, stallsPerWait = 16, 4
	// A stretch waits for the prompts in hand to be counted for at most this many intervals and seconds.
	promptIntervals, promptSeconds = 6, 30
)

// stretch sums up one interval or several.
type stretch struct {
	span, seconds, tokens, requests float64
	prefilled                       load.Prompts
	prefillTime, queuedTime         float64
	// heldUp sums the time that prompts waited for their first token, besides their own prefill; +Inf if unknown.
	heldUp float64
	// gaps and steps are as the figures of those names, and peak is the highest running gauge.
	gaps, steps, peak float64
	// Of its intervals, backlogged had a queue at both ends.
	intervals, backlogged int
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
	s.gaps += other.gaps
	s.steps += other.steps
	s.peak = max(s.peak, other.peak)
	s.intervals++
	s.backlogged += other.backlogged
}

// sampler finds the load that a stretch of decoding met.
type sampler struct {
	// open gathers intervals until they have a pace.
	open       stretch
	unevenness unevenness
	// gauge and gaugeSquared sum the running gauge over about the last duration, which is that of one request's decoding.
	gauge, gaugeSquared, duration float64
	lastStreams                   float64
	// unstarted is the running requests less those known to decode, at the last few readings.
	unstarted []float64
}

// next adds an interval, and gives a sample with no Tokens if there is none to judge by.
func (s *sampler) next(c *change, interval stretch, usualPrompt float64, inHand bool) load.Sample {
	r, open := c.now, &s.open
	keep := math.Exp(-c.span / max(s.duration, c.span))
	running := r.Value(Running)
	s.gauge = keep*s.gauge + running
	s.gaugeSquared = keep*s.gaugeSquared + running*running
	if interval.tokens == 0 && interval.seconds == 0 && running == 0 {
		return load.Sample{}
	}
	interval.gaps = c.increase[Gaps]
	interval.steps = c.increase[Steps]
	interval.peak = max(c.before.Value(Running), running)
	if c.before.Value(Waiting) > 0 && interval.queuedTime > 0 {
		interval.backlogged = 1
	}
	open.add(interval)
	// Behind a queue there may always be one in hand, which the differences then do not show.
	queued := r.Value(Waiting) > 0 && r.Has(TTFTCount) && !r.Engine.decodeAtEnd
	if (inHand || queued && open.prefilled.Count == 0) && open.intervals < promptIntervals && open.span < promptSeconds {
		return load.Sample{}
	}
	// Where an overload has made the steps long, a scrape's place among them would decide the figures.
	if queued && open.span*open.tokens < enoughSteps*open.seconds {
		return load.Sample{}
	}
	precise := r.Engine.rounding / maxRoundingError
	if open.seconds <= precise*r.Value(DecodeSeconds) || open.tokens <= precise*r.Value(OutputTokens) {
		return load.Sample{}
	}
	done := *open
	*open = stretch{}

	var streams float64
	if r.Has(Gaps) {
		streams = s.streamsOfInterval(&done, float64(r.series[Steps]))
	} else {
		streams = s.streamsOfEnded(&done)
	}
	if streams == 0 {
		return load.Sample{}
	}
	sample := load.Sample{
		Source: load.FromEngine, Span: done.span, Seconds: done.seconds, Tokens: done.tokens, Requests: done.requests,
		Streams: streams, BusyStreams: max(streams, (streams+c.before.Value(Running)+running)/3),
		Prefilled: done.prefilled, PrefillTime: min(done.prefillTime, done.span), QueuedShare: done.queuedTime / done.span,
		Unfinished: done.bunchedStalls(streams),
	}
	if inHand || queued {
		// At any moment, a long prompt is the more likely to be the one in hand.
		sample.NextPrompt = 2 * usualPrompt
	}
	return sample
}

// bunchedStalls is the part of the span that prompts may have stalled streams for, beyond what their
// rate says. Prompts that come together meet more streams than the mean, since each stalls those that
// came just before it. They also wait for each other, which is the evidence that they did.
func (s *stretch) bunchedStalls(busyStreams float64) float64 {
	overTime, met := s.seconds/s.span, busyStreams
	switch {
	case s.backlogged == s.intervals: // a standing queue evens them out
		met = max(met, s.peak)
	case !math.IsInf(s.heldUp, 1):
		met += min(s.prefilled.Count, pileUp+burstDeviations*math.Sqrt(busyStreams))
	}
	chance := chanceDeviations * s.prefillTime * math.Sqrt(overTime/max(s.prefilled.Count, 1))
	return min(stallsPerWait*s.heldUp+chance, s.prefillTime*max(met-overTime, 0)) / overTime
}

// promptsInHand counts the running requests that have had no token yet. A long prompt stalls streams well
// before its first token counts it. Requests that are abandoned never count as ended, so
// the least of the last few differences stands for none. Only a time in which some stream decoded can raise that.
func (s *sampler) promptsInHand(r *Reading, decoded bool) float64 {
	if !r.Has(TTFTCount) || !r.Has(Ended) || r.Engine.decodeAtEnd {
		return 0
	}
	unstarted := r.Value(Running) - (r.Value(TTFTCount) - r.Value(Ended))
	if decoded || len(s.unstarted) == 0 || unstarted < slices.Min(s.unstarted) {
		s.unstarted = append(slices.Delete(s.unstarted, 0, max(len(s.unstarted)-4*promptIntervals, 0)), unstarted)
	}
	return unstarted - slices.Min(s.unstarted)
}

// streamsOfInterval is the mean while the engine was busy. It is 0 if most tokens came from
// a burst, whose pace would then be held against a far smaller load.
func (s *sampler) streamsOfInterval(done *stretch, engines float64) float64 {
	overTime := done.seconds / done.span
	streams := max(overTime, 1)
	if done.steps > 0 {
		overSteps := done.gaps / done.steps
		streams = max(streams, overSteps)
		// Data-parallel engines each take their own steps.
		if s.unevenness.note(max(overTime/overSteps/engines, 1)) {
			return 0
		}
	}
	if farAbove(done.peak, streams) {
		return 0
	}
	return streams
}

// unevenness follows how far an engine's mean of streams over time passes its mean over steps.
type unevenness struct {
	// usual is a ratio less 1, and run counts the intervals in a row that were far above it.
	usual float64
	run   int
}

// note says whether a ratio is that of a burst. One that lasts is not: each of several API servers counts the same step.
func (u *unevenness) note(ratio float64) (burst bool) {
	u.run++
	if ratio <= unevenRatio*(1+u.usual) {
		u.run = 0
	}
	u.usual += (ratio - 1 - u.usual) / unevenMemory
	if u.run >= unevenRun {
		u.usual, u.run = ratio-1, 0
	}
	return u.run > 0
}

func farAbove(streams, mean float64) bool { return streams > mean+burstDeviations*math.Sqrt(mean)+1 }

// streamsOfEnded is the company that the requests had which ended in the stretch. Their
// decoding tells it if they were short, and the gauge if they began long before. It is 0 just
// after the load has dropped, as they then met streams and prompts that were counted earlier.
func (s *sampler) streamsOfEnded(done *stretch) float64 {
	s.duration = done.seconds / max(done.requests, 1)
	streams := done.seconds / done.span
	if s.gauge >= 1 {
		within := done.span / (done.span + 2*s.duration)
		streams = within*streams + (1-within)*s.gaugeSquared/s.gauge
	}
	streams = max(streams, 1)
	dropped := farAbove(s.lastStreams, streams)
	s.lastStreams = streams
	if dropped {
		return 0
	}
	return streams
}
