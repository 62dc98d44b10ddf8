package load

import (
	"math"
	"time"

	"github.com/tokenpace/tokenpace/internal/stat"
)

// blurringShare of the running streams, queued unseen, makes the load an estimate.
const blurringShare = 0.1

// Census counts what runs and waits, into c. It is taken about each second.
func (t *Tracker) Census(at time.Time, c *Census) {
	now, u := t.advance(at), &t.up
	models := c.Models[:0]
	*c, t.arrivals = t.arrivals, Census{}

	u.longestPrefill = 0
	anyBlind, dueSince := t.countSeen(c)
	blindQueued := t.placeBlind(anyBlind)
	t.ledger.release(now-t.tuning.SampleWindows*t.window, &t.values.Samples)

	c.At = at
	c.Running = u.streams
	c.Context = max(u.context, 0)
	c.Bypassing = t.gauge.bypassing(now, t.window)
	c.Restarted, t.gauge.restarted = t.gauge.restarted, false
	t.measureSilence(dueSince, &c.Silence)
	t.waits.fill(&c.Due, now)
	c.PrefillSeconds = u.total.prefills.seconds - t.prefilled
	t.prefilled = u.total.prefills.seconds

	u.queued = false
	u.blurred = blindQueued > blurringShare*u.streams
	stillBusy := t.busy[:0]
	for _, m := range t.busy {
		u.queued = u.queued || m.census.Queued > 0
		if m.census != (ModelCensus{}) {
			m.census.Model = m.name
			m.waits.fill(&m.census.Due, now)
			models = append(models, m.census)
		}
		if m.census.InFlight > 0 {
			stillBusy = append(stillBusy, m)
		} else {
			m.busy, m.queue.standing, m.queue.waited = false, false, stat.EWMA{}
		}
		m.census = ModelCensus{}
	}
	t.busy, c.Models = stillBusy, models
}

// countSeen counts the requests that show what they do, and says whether there are others.
// It also gives the start of the oldest from which output is due, or +Inf.
func (t *Tracker) countSeen(c *Census) (anyBlind bool, dueSince float64) {
	for _, m := range t.busy {
		m.queue.head, m.queue.standing = nil, false
	}
	dueSince = math.Inf(1)
	for r := t.oldest; r != nil; r = r.newer {
		m := t.resolve(r)
		streams := r.running
		if streams == 0 && !r.decoding {
			streams = m.sizes.choices(r.asked)
		}
		stalled := m.judged && r.decoding && t.chargeStall(r)
		t.noteLost(r)
		if r.isDue() {
			dueSince = min(dueSince, r.start)
			c.Due.add(r, stalled)
			m.census.Due.add(r, stalled)
			if !r.decoding {
				c.Silence.Prefill = max(c.Silence.Prefill, t.uncachedPrefill(r))
			}
		}
		if m.judged {
			t.countJudged(r, streams)
			anyBlind = anyBlind || r.blind && !r.decoding
		}
	}
	t.stranger.census = ModelCensus{}
	return anyBlind, dueSince
}

func (t *Tracker) countJudged(r *Request, streams float64) {
	m := r.model
	m.census.InFlight += streams
	if r.unstreamed {
		m.census.Unstreamed += streams
	}
	if r.decoding {
		m.census.Running += streams
		return
	}
	if !r.booked {
		t.up.longestPrefill = max(t.up.longestPrefill, m.usual.prefill(r.uncached, 0))
	}
	if !r.blind && t.isOverdue(r) {
		t.countOverdue(r, streams)
	}
}

// chargeStall counts a stream's open silence in the pace once it is a stall, and says whether it is.
func (t *Tracker) chargeStall(r *Request) bool {
	now, m := t.now(), r.model
	r.metered = max(r.metered, t.starvedUntil)
	excused := r.quiet || r.holding || r.between || r.detached
	if excused || now-max(r.mark.seconds, t.starvedUntil) < m.usual.Stall {
		return false
	}
	m.census.DecodeSeconds += now - r.metered
	r.metered = now
	return true
}

// countOverdue takes a stream for queued, unless there is better evidence: the engine
// shows no queue, or a later request was served first. Where most are overdue, that one had priority.
func (t *Tracker) countOverdue(r *Request, streams float64) {
	m, q := r.model, &r.model.queue
	if !r.overdue {
		r.overdue = true
		q.overdue.Update(1, 1, 2*t.tuning.RecentReplies)
	}
	r.vetoed = t.gauge.clearSince(r.start) || q.promptStart > r.start && q.overdue.Or(0) < t.tuning.QueueShare
	r.blind = r.vetoed || q.misled > 0
	if r.blind || t.gauge.clear(t.now(), t.window) {
		return
	}
	m.census.Queued += streams
	q.standing = true
	if q.head == nil {
		q.head = r
		q.headPrompt.Update(r.prompt, 1, t.window)
	}
	if t.now()-r.waitJudged >= t.window/2 {
		t.reportWait(r, false)
	}
}

// placeBlind decides which blind requests run, first come, first served, and counts those that are queued.
func (t *Tracker) placeBlind(present bool) (queued float64) {
	for _, m := range t.busy {
		t.sumEnds(m)
		if present {
			m.queue.slots, m.queue.guessed = t.slots(m)
		}
	}
	for r := t.oldest; r != nil && present; r = r.newer {
		m, q := r.model, &r.model.queue
		if !r.blind || r.decoding || !m.judged {
			continue
		}
		streams := m.sizes.choices(r.asked)
		runs := m.census.Running+streams/2 <= q.slots
		switch {
		case q.guessed && (r.vetoed || r.start < q.lastStart):
			runs = true
		case q.head != nil:
			// Each end has admitted the next, so only those behind the head can be wrong.
			runs = r.running > 0 && r.start < q.head.start
		}
		if !runs {
			t.run(r, 0)
			q.standing = true
			m.census.Queued += streams
			queued += streams
			continue
		}
		t.admit(r)
		m.census.Running += streams
		if !r.booked && t.isOverdue(r) {
			t.book(r, math.Inf(1))
		}
	}
	return queued
}

// slots is how many of a model's streams the engine runs at once, as far as is known: +Inf without a queue.
func (t *Tracker) slots(m *model) (slots float64, guessed bool) {
	switch g := &t.gauge; {
	case g.fresh(t.now(), t.window) && g.waiting > 0:
		// The engine counts other tenants too, so we have our share of what it runs.
		return max(g.running*min(m.census.InFlight/(g.running+g.waiting), 1), 0), false
	case g.fresh(t.now(), t.window):
		return math.Inf(1), false
	case m.queue.waited.Or(0) > 0.5:
		return max(m.ends.serving, 1), true
	}
	return math.Inf(1), true
}

// admitNext gives a freed slot to the model's oldest request that has none, if that is blind.
func (t *Tracker) admitNext(m *model) {
	for r := t.oldest; r != nil; r = r.newer {
		if r.model == m && r.running == 0 && !r.decoding {
			if r.blind {
				t.admit(r)
				return
			}
			// A stream that was given a slot earlier may still be in prefill.
			if !r.offered {
				r.offered = true
				return
			}
		}
	}
}
