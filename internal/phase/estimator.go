// Package phase splits the wait for a first token into transit, model load, queue and prefill.
package phase

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
)

// nearby bounds the round trip within a data centre.
const nearby = 5 * time.Millisecond

// Estimator infers prefill time from the streams of one upstream. It is not
// safe for concurrent use.
//
// It watches the outputs of all streams for the engine's steps (timeline.go).
// A prefill ends with the first token and begins on a step's boundary: the one
// that other streams point to (witness.go), or else the one that fits the time
// that such prompts take (unwatched.go, prefills.go).
type Estimator struct {
	origin   time.Time
	timeline timeline
	server   server
	models   models[model]
	sizes    Sizes
	// waiting counts the streams that have no first token yet.
	waiting int
}

// Request is the estimator's state for one request in flight.
type Request struct {
	// rough is as Rough gives it.
	rough      bool
	t0, last   float64 // last is the time of its latest output
	opened     float64 // when its reply opened with no output, or 0
	size       float64 // of the prompt in tokens, as far as known on arrival
	gap        float64 // the latest between its outputs, or 0 after held ones
	lastNumber int     // the step of its latest output

	waiting, started bool
	spoke            bool // it has had an Output
	watcher          bool // counted in timeline.watchers
	busy             bool // another stream was decoding at t0
	// ahead counts the other streams that were waiting at t0.
	ahead int

	sighting
	// atOpening is the sighting that the first Output has replaced, if any.
	atOpening *sighting
}

// sighting is the timeline at what may be the engine's first token for a request.
type sighting struct {
	t1        float64
	sighted   bool
	disturbed bool // the token was held up on our side
	behind    int  // other streams that were still waiting

	past           []pastStep
	levels         levels
	pace, runStart float64
	first          step // the one that gave the token
	firstNumber    int
	settled        bool // first is complete
}

// NewEstimator returns an estimator that has seen nothing.
func NewEstimator() *Estimator { return &Estimator{} }

// Sizes is the estimator's own, which its caller teaches and may use too.
func (e *Estimator) Sizes() *Sizes { return &e.sizes }

// Begin notes a request at t0.
func (e *Estimator) Begin(a request.Arrival) *Request {
	if e.origin.IsZero() {
		e.origin = a.At
	}
	r := &Request{t0: e.seconds(a.At), ahead: e.waiting, busy: e.timeline.decoding > 0, waiting: a.Stream}
	r.size = float64(a.InputTokens - a.CachedTokens)
	if r.size <= 0 {
		r.size = e.sizes.TokensIn(a.Model, a.Bytes)
	}
	if r.waiting {
		e.waiting++
	}
	return r
}

// Output notes a stream's progress. It takes constant time, and allocates only for a first token.
func (e *Estimator) Output(r *Request, o request.Output) {
	now := e.seconds(o.At)
	switch {
	case o.Held:
		e.release(r, now, o.Disturbed)
	case !r.spoke:
		e.firstToken(r, now, o.Disturbed)
	case o.Disturbed:
		e.setWatcher(r, false)
	case o.Coarse:
		e.setWatcher(r, false)
		if o.Events >= 1 {
			e.timeline.noteGap((now - r.last) / o.Events)
		}
	default:
		e.token(r, now)
	}
	if o.Holding {
		e.setWatcher(r, false)
	}
	r.last, r.spoke = now, true
	if r.sighted && now-r.t1 > sameRead {
		e.settle(r)
	}
}

func (e *Estimator) start(r *Request) {
	e.stopWaiting(r)
	if !r.started {
		r.started = true
		e.timeline.decoding++
	}
}

func (e *Estimator) firstToken(r *Request, now float64, disturbed bool) {
	e.start(r)
	t := &e.timeline
	if r.sighted && !disturbed {
		if now-r.t1 <= t.spread() {
			return // it came with the opening
		}
		e.settle(r)
		r.atOpening = new(r.sighting)
	}
	r.t1 = now
	r.sighted = true
	r.behind = e.waiting
	r.disturbed = disturbed
	r.settled = disturbed
	if disturbed {
		return
	}
	// A request cannot belong to a burst that began before it came.
	s := t.place(now, r.t0 > t.at(t.newest).opened)
	if s.firstTokens == 0 || r.t0 < s.oldest {
		s.oldest = r.t0
	}
	s.firstTokens++
	s.size += r.size
	r.first, r.firstNumber, r.lastNumber = *s, t.newest, t.newest
	r.past, r.levels, r.pace, r.runStart = t.recall(now, r.t0), t.levels(), t.pace, t.runStart
	e.server.noteFirstToken(r.t0, t.newest)
}

func (e *Estimator) token(r *Request, now float64) {
	t := &e.timeline
	gap := now - r.last
	if gap < sameRead {
		return
	}
	s := t.at(t.newest)
	if straggler := r.lastNumber == t.newest-1 && s.decoded && now-s.opened < 0.7*t.pace; straggler {
		s.end = max(s.end, now)
	} else {
		// A stream speaks once in a step, so its next token opens another.
		s = t.place(now, r.lastNumber == t.newest && gap > t.pace/4)
	}
	if r.lastNumber < t.newest {
		s.watched, s.decoded = true, true
	}
	if r.watcher && t.watchers > 1 {
		e.server.noteGap(gap, r.gap, t)
	}
	t.noteGap(gap)
	e.setWatcher(r, true)
	e.server.watched = true
	if e.waiting == 0 {
		e.server.restingPace = t.pace
	}
	r.gap, r.lastNumber = gap, t.newest
}

// settle completes what a request knows of its first token's step, whose burst has ended by now.
func (e *Estimator) settle(r *Request) {
	if !r.settled && e.timeline.holds(r.firstNumber) {
		r.first = *e.timeline.at(r.firstNumber)
		r.past[0].watched = r.first.whole()
	}
	r.settled = true
}

// End notes the end of a request, whatever its outcome, and gives its prefill
// time where there is evidence for one. The record holds no phase but the held
// time, which End may supply, so the estimate owes nothing to the server's report.
// Transit is the known part of TTFT that was spent outside the engine, or 0.
func (e *Estimator) End(r *Request, at time.Time, rec *request.Record, transit time.Duration) (prefill time.Duration, ok bool) {
	e.stopWaiting(r)
	e.setWatcher(r, false)
	if r.started {
		e.timeline.decoding--
	}
	switch {
	case r.started && endedWithLastOutput(rec):
		e.timeline.free(r.last)
	case r.started || rec.Outcome == request.OK:
		e.timeline.free(e.seconds(at))
	}
	if !r.started || !e.findFirstToken(r, rec) {
		return 0, false
	}
	wait := r.t1 - r.t0 - transit.Seconds()
	if r.disturbed || wait <= 0 {
		return 0, false
	}
	if r.pace == 0 {
		r.pace = e.timeline.pace
	}
	q := inquiry{
		Request: r, server: &e.server, model: e.models.get(rec.Model), counted: rec.InputTokens != nil, distant: transit > nearby,
		wait: wait, doubt: doubtOfHeld(r, rec), tokens: e.sizes.uncached(rec),
	}
	q.steps = copy(q.history[:], r.past)
	seconds, ok := q.prefill()
	if !ok {
		return 0, false
	}
	return request.Span(min(seconds, wait)), true
}

// Rough says, after End, that the estimate is a guess: prompts and streams share no steps here, and the request had company.
func (r *Request) Rough() bool { return r.rough }

// endedWithLastOutput says whether the engine was done with a stream at its last
// output. An end token that is counted but never streamed takes one more step.
func endedWithLastOutput(rec *request.Record) bool {
	endToken := rec.OutputEvents > 0 && request.Value(rec.OutputTokens) == rec.OutputEvents+1
	return rec.Outcome == request.OK && !rec.TimingDisturbed && !rec.HiddenWork && rec.Choices <= 1 && !endToken
}

func (e *Estimator) seconds(at time.Time) float64 { return at.Sub(e.origin).Seconds() }

func (e *Estimator) stopWaiting(r *Request) {
	if r.waiting {
		r.waiting = false
		e.waiting--
	}
}

func (e *Estimator) setWatcher(r *Request, watcher bool) {
	switch {
	case watcher && !r.watcher:
		e.timeline.watchers++
	case r.watcher && !watcher:
		e.timeline.watchers--
	}
	r.watcher = watcher
}
