package verdict

import (
	"slices"

	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/stat"
)

// Waits are in doubt from doubtPart of what makes a verdict, and a verdict stands down to clearPart.
const doubtPart, clearPart = 0.5, 0.4

// waits sums up the requests whose wait was judged in a stretch of time.
type waits struct {
	at                          float64
	requests, late, unexplained float64
	// These sum over the unexplained: their excess in multiples of late, their waits, and the streams that ran meanwhile.
	lateness, seconds, occupied float64
}

func (w *waits) add(other *waits, scale float64) {
	w.requests += scale * other.requests
	w.late += scale * other.late
	w.unexplained += scale * other.unexplained
	w.lateness += scale * other.lateness
	w.seconds += scale * other.seconds
	w.occupied += scale * other.occupied
}

// foreignQueue decides whether requests wait although our own load leaves room.
type foreignQueue struct {
	*rules
	latch
	// usual is the lateness that this server shows when all is well.
	usual stat.EWMA

	open, recent waits
	closed       []waits
	// doubt says that the recent waits may be too long, so they must not be learned.
	doubt bool
}

// weighWait holds a wait against the room that the server has shown.
func (m *model) weighWait(w *load.Wait, now float64) {
	// One wait adds at most maxLateness. The prompts ahead of it may have taken prefillMargin times their usual time.
	const maxLateness, prefillMargin = 4, 1.25
	q, late := &m.queue, m.Late(m.usualPace())
	if w.Mistaken {
		m.retractWaits(now)
		return
	}
	q.open.requests++
	if w.Least <= late {
		// In a queue of our own, streams that seem to run may have been preempted.
		if recent := &m.meter.window; recent.queuedSeconds <= recent.seconds/2 {
			m.room.note(w.Beside)
		}
		return
	}
	q.open.late++
	excess := w.Least - prefillMargin*w.Ahead
	if excess >= late && m.room.admits(w, m.RoomShare) {
		q.open.add(&waits{unexplained: 1, lateness: min(excess/late, maxLateness), seconds: w.Seconds, occupied: w.Behind.Streams}, 1)
	}
}

// retractWaits drops the recent waits, unless they have borne a verdict for some time.
func (m *model) retractWaits(now float64) {
	if q := &m.queue; !q.lasted(now, m.ForeignWindows*m.window) {
		q.open, q.closed = waits{}, q.closed[:0]
	}
	if !m.ownQueue.on {
		m.meter.dropQueue()
	}
}

// judge ends a step. Until ready, whatever is seen counts as usual.
func (q *foreignQueue) judge(now float64, ready bool) {
	// So many requests fix the usual lateness. A step that is over twice as late, slight lateness aside, is not among them.
	const usualWaits, slightLateness = 500, 0.1
	if open := &q.open; open.requests > 0 {
		q.closed = append(q.closed, waits{at: now})
		q.closed[len(q.closed)-1].add(open, min(1, q.StepRequests/open.requests))
		ordinary := !q.doubt && open.lateness <= open.requests*(2*q.usual.Or(0)+slightLateness)
		if !ready || ordinary && q.usual.Weight < usualWaits {
			q.usual.Add(open.lateness/open.requests, open.requests)
		}
		*open = waits{}
	}
	// Both halves of the time must show it, so that one pause is not a verdict.
	var newer, older waits
	first := len(q.closed)
	span := q.ForeignWindows * q.window
	enough := q.StepRequests / 2
	onset, recovered := now, now
	for ; first > 0 && now-q.closed[first-1].at < q.MemoryWindows*q.window; first-- {
		w := &q.closed[first-1]
		if age := now - w.at; age < span/2 || newer.requests < enough {
			newer.add(w, 1)
		} else if age < span || older.requests < enough {
			older.add(w, 1)
		} else {
			break
		}
		if w.unexplained > 0 {
			onset = w.at - w.seconds/w.unexplained
		} else if onset == now {
			recovered = w.at
		}
	}
	q.closed = slices.Delete(q.closed, 0, first)
	q.recent = newer
	q.recent.add(&older, 1)
	q.doubt = ready && q.exceeds(&newer, doubtPart)
	switch {
	case q.on && q.recent.requests == 0:
		q.lose(now)
	case q.on && !q.exceeds(&q.recent, clearPart):
		q.release(recovered)
	case q.doubt && q.exceeds(&older, doubtPart) && q.exceeds(&q.recent, 1) && q.recent.unexplained >= q.EnoughRequests:
		q.raise(now, onset)
	}
}

// exceeds says whether the waits reach the given part of what makes a verdict.
func (q *foreignQueue) exceeds(w *waits, part float64) bool {
	// The mean lateness must pass the usual by half, and then some.
	const overUsual, leastLateness = 1.5, 0.75
	return w.unexplained > 0 && w.unexplained >= part*max(q.ForeignShare*w.requests, w.late/2) &&
		w.lateness >= w.requests*(part*leastLateness+overUsual*q.usual.Or(0))
}
