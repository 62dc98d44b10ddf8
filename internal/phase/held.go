package phase

import (
	"math"

	"github.com/tokenpace/tokenpace/internal/request"
)

// sameMoment is how far a record's time of the first token may be from a sighting of it.
const sameMoment = 0.003

// Progress notes the opening of a reply. Unless this server is known to send it
// sooner, it is taken for the engine's first token until the reply's end says otherwise.
func (e *Estimator) Progress(r *Request, p request.Progress) {
	if p.Opened.IsZero() || r.opened != 0 || r.spoke {
		return
	}
	r.opened = e.seconds(p.Opened)
	if !e.server.opensWithToken.below(0.5) {
		e.firstToken(r, r.opened, false)
	}
}

// release takes tokens that were made in silence. They come at the end of a step, but do not show where it began.
func (e *Estimator) release(r *Request, now float64, disturbed bool) {
	e.start(r)
	e.setWatcher(r, false)
	if t := &e.timeline; !disturbed && now-r.last >= sameRead {
		s := t.place(now, false)
		s.decoded = true
		s.spanned = s.spanned || r.gap > 0 && r.lastNumber == t.newest-1
		r.lastNumber = t.newest
	}
	r.gap = 0
}

// findFirstToken makes the request's sighting that of the engine's first token,
// and says whether the time of that is known. Where only the record knows it,
// what is left is a time and no sighting.
func (e *Estimator) findFirstToken(r *Request, rec *request.Record) bool {
	habit := &e.server.opensWithToken
	if rec.HiddenWork && rec.Held == nil {
		if r.opened == 0 || rec.TTFT == nil || !habit.above(0.7) {
			return false
		}
		rec.Held = request.Seconds(request.Span(max(0, *rec.TTFT-(r.opened-r.t0))))
		e.choose(r, r.opened)
		return true
	}
	at := r.t1
	if wait, known := rec.FirstToken(); known && (rec.Held != nil || !r.sighted) {
		at = r.t0 + wait
	} else if !r.sighted {
		return false
	}
	if r.opened != 0 && !r.disturbed {
		habit.vote(at-r.opened < sameMoment)
	}
	e.choose(r, at)
	return true
}

func (e *Estimator) choose(r *Request, at float64) {
	switch {
	case r.sighted && math.Abs(r.t1-at) < sameMoment:
		e.settle(r)
	case r.atOpening != nil && math.Abs(r.atOpening.t1-at) < sameMoment:
		r.sighting = *r.atOpening
	default:
		r.sighting = sighting{t1: at}
	}
}

// doubtOfHeld is how far the held time may be off. One that rests on the reply's
// later pace misses whatever slowed the held steps, such as the prompts of others.
func doubtOfHeld(r *Request, rec *request.Record) float64 {
	const share = 0.4
	if r.sighted || rec.TPOTSource == request.TPOTFromServer || r.opened != 0 && math.Abs(r.t1-r.opened) < sameMoment {
		return 0
	}
	return share * request.Value(rec.Held)
}

// unsighted serves a first token whose step was not seen. It gives no split with a queue that may be held time.
func (q *inquiry) unsighted() (seconds float64, ok bool) {
	if q.doubt < (nearRatio-1)*q.wait {
		return q.fromCurve()
	}
	expected, ok := q.model.prefills.seconds(q.tokens)
	return expected, ok && q.wait > expected/nearRatio && q.wait < expected*nearRatio+q.pace
}

// besideSilence serves a prompt that joined streams which were all holding their output. Its own
// step is on the curve. It had to wait for the one under way, which may have taken any part of a step.
func (q *inquiry) besideSilence() (seconds float64, ok bool) {
	expected, known := q.model.prefills.seconds(q.tokens)
	if !known || !q.busy || !q.server.watched || q.ahead > 0 {
		return 0, false
	}
	if q.server.scheduler.plansAhead() {
		expected += q.pace
	}
	most := q.sinceArrival()
	return min(max(expected, most-q.pace), most), expected > most-2*q.pace
}
