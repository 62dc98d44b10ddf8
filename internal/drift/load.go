package drift

import "math"

// sameStep is how close, in seconds, first tokens must be to have come from one engine step.
const sameStep = 0.0005

// lingerSeconds is the mean time for which an engine goes on with a queued request whose client has left.
// llama.cpp looks once a second.
const lingerSeconds = 0.5

// exposure is the visible load over a stretch of time. The upstream keeps a
// running total, so that any stretch is the difference of two readings.
type exposure struct {
	seconds float64
	// These are integrals over time.
	streams        float64
	streamsSquared float64
	context        float64
	abandoned      float64
	// prompting is the time in which some prompt may have been prefilled.
	prompting float64
	// backlogged is the time in which calls that are not streamed had over a second of prefill left.
	backlogged float64
	// queued is the time in which some request was overdue for its first token.
	queued float64
	// sameModel integrates the streams of one model. It is 0 in the upstream's total.
	sameModel float64

	prefills prefills
}

// prefills is the prompt work that was finished in a stretch of time.
type prefills struct {
	count, tokens, tokensSquared float64
	// seconds is what those prompts take when they do not have to wait.
	seconds float64
}

// addBetween adds what happened between two readings.
func (e *exposure) addBetween(from, to *exposure) {
	e.seconds += to.seconds - from.seconds
	e.streams += to.streams - from.streams
	e.streamsSquared += to.streamsSquared - from.streamsSquared
	e.context += to.context - from.context
	e.abandoned += to.abandoned - from.abandoned
	e.prompting += to.prompting - from.prompting
	e.backlogged += to.backlogged - from.backlogged
	e.queued += to.queued - from.queued
	e.sameModel += to.sameModel - from.sameModel
	e.prefills.count += to.prefills.count - from.prefills.count
	e.prefills.tokens += to.prefills.tokens - from.prefills.tokens
	e.prefills.tokensSquared += to.prefills.tokensSquared - from.prefills.tokensSquared
	e.prefills.seconds += to.prefills.seconds - from.prefills.seconds
}

// load is everything in flight to the upstream, whatever its model.
type visible struct {
	total exposure // total.seconds is the detector's clock

	// streams counts decoding choices. A call that is not streamed counts from its start.
	streams    float64
	unstreamed float64
	// detached counts the streams behind a slow client, which the server may have finished.
	detached float64
	context  float64 // tokens held by those streams
	// abandoned counts the requests that left a queue, and that the server may still run. It fades.
	abandoned float64

	waiting       float64 // streams without a first token
	waitingTokens float64
	// waitingSquares sums their squared lengths.
	waitingSquares float64
	// longestPrefill is the engine time that the longest waiting prompt needs, as of the last tick.
	longestPrefill float64
	queued         bool
	lastOutput     float64

	// unstreamedUntil is when the prompts of the calls that are not streamed should be prefilled.
	unstreamedUntil float64

	// smoothStreams follows streams over several windows.
	smoothStreams float64

	// fresh lists the streams whose first tokens came at freshAt.
	fresh   *Request
	freshAt float64
}

// advance moves the clock on, never back.
func (l *visible) advance(now float64) {
	if l.fresh != nil && now-l.freshAt > sameStep {
		l.settleFresh()
	}
	dt := now - l.total.seconds
	if dt <= 0 {
		return
	}
	l.total.backlogged += clamp(l.unstreamedUntil-1-l.total.seconds, 0, dt)
	l.total.seconds = now
	l.total.streams += l.streams * dt
	l.total.streamsSquared += l.streams * l.streams * dt
	l.total.context += l.context * dt
	if l.abandoned > 0 {
		gone := l.abandoned * -math.Expm1(-dt/lingerSeconds)
		l.total.abandoned += gone * lingerSeconds
		if l.abandoned -= gone; l.abandoned < 0.01 {
			l.abandoned = 0
		}
	}
	if l.waiting > 0 || l.unstreamed > 0 {
		l.total.prompting += dt
	}
	if l.queued {
		l.total.queued += dt
	}
}

func (l *visible) addPrefill(tokens, seconds float64) {
	p := &l.total.prefills
	p.count++
	p.tokens += tokens
	p.tokensSquared += tokens * tokens
	p.seconds += seconds
}

func (l *visible) addFresh(r *Request) {
	if l.fresh == nil {
		l.freshAt = l.total.seconds
	}
	r.nextFresh, l.fresh = l.fresh, r
}

// settleFresh keeps prompts that were prefilled together from counting as each other's stalls.
func (l *visible) settleFresh() {
	for r := l.fresh; r != nil; {
		r.mark.prefills = l.total.prefills
		r.nextFresh, r = nil, r.nextFresh
	}
	l.fresh = nil
}

// level is a count with its integral over time.
type level struct{ value, integral, at float64 }

func (v *level) read(now float64) float64 { return v.integral + v.value*(now-v.at) }

func (v *level) add(now, change float64) {
	v.integral, v.at = v.read(now), now
	v.value += change
}

// mean is a weighted mean whose old terms can be faded out.
type mean struct{ sum, weight float64 }

func (m *mean) add(value, weight float64) {
	m.sum += value * weight
	m.weight += weight
}

func (m *mean) fade(keep float64) {
	m.sum *= keep
	m.weight *= keep
}

// follow adds a term to a mean of about the last n terms.
func (m *mean) follow(value, weight, n float64) {
	m.fade(1 - 1/n)
	m.add(value, weight)
}

// or gives the mean, or fallback if it has no terms.
func (m mean) or(fallback float64) float64 {
	if m.weight <= 0 {
		return fallback
	}
	return m.sum / m.weight
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func clamp(value, low, high float64) float64 { return math.Min(math.Max(value, low), high) }
