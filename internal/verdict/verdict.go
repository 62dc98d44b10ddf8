package verdict

import (
	"time"
)

// standing is a model's state as it was last given.
type standing struct {
	state State
	cause Cause
	// held is the test that the cause rests on; nil for none.
	held *latch
	// These are as in Finding.
	since, onset, recovered time.Time
	lost                    bool
	announced               bool
}

// verdict gives the first state that applies, and the test that it rests on.
func (m *model) verdict(d *Detector) (State, Cause, *latch) {
	now, pace := d.now, m.paceTest()
	known := m.baseline() > 0
	slow := pace.on && (!m.partial || pace.lasted(now, m.PartialPatience*m.window))
	unexplained := &m.queue.latch
	if slow {
		unexplained = &pace.latch
	}
	// While others are suspected, our own load is not blamed at once.
	suspected := m.state != Saturated && (m.queue.doubt || pace.doubt)
	idle := m.idle(now) || pace.suspended

	switch {
	case d.outage.on:
		return Failing, Unreachable, &d.outage.latch
	case m.failures.on && now-m.decodedAt > m.window/2:
		return Failing, m.failures.cause(), &m.failures.latch
	case m.hang.on && known:
		return Contended, Stalled, &m.hang.latch
	case unexplained.on && now-m.crowdedAt <= (m.ClearWindows+1)*m.window:
		return Saturated, OwnOtherModel, unexplained
	case unexplained.on && d.bypassing > 0 && !m.partial:
		return Contended, Bypass, unexplained
	case slow && m.pinned():
		return Contended, BelowPromise, unexplained
	case slow:
		return Contended, SlowDecode, unexplained
	case m.queue.on:
		return Contended, ForeignQueue, unexplained
	case m.peers.on && !idle:
		return Contended, SlowerThanPeers, &m.peers.latch
	case m.ownQueue.on && (!suspected || m.ownQueue.lasted(now, m.SuspectWindows*m.window)):
		return Saturated, OwnQueue, &m.ownQueue
	case m.ownPace.on && !idle && !suspected:
		return Saturated, OwnPace, &m.ownPace
	case m.failures.on:
		return Failing, m.failures.cause(), &m.failures.latch
	case idle:
		return Idle, NoCause, nil
	case !known:
		return Learning, NoCause, nil
	}
	return Healthy, NoCause, nil
}

// settle is the state machine. It gives a model its verdict, and appends the change if its state is new.
func (d *Detector) settle(m *model, changes []Change) []Change {
	before := m.held
	state, cause, held := m.verdict(d)
	m.cause, m.held = cause, held
	if state == m.state && m.announced {
		return changes
	}
	began, ended := d.now, d.now
	if held != nil {
		began = max(held.began, 0)
	}
	m.lost = false
	if before != nil {
		// A test that is still on has only been set aside.
		m.lost = before.on || before.lost
		if !before.on {
			ended = before.ended
		}
		// One trouble does not begin before another has ended.
		began = max(began, ended)
	}
	m.state, m.announced = state, true
	m.since, m.onset, m.recovered = d.wall, d.instant(began), d.instant(ended)
	return append(changes, d.change(m))
}

// paceTest is the test that the pace is held to.
func (m *model) paceTest() *slowdown {
	if m.pinned() {
		return &m.promise
	}
	return &m.slowdown
}

// crowded says whether another model of ours is saturated, or the others have clearly more of the
// upstream than they have had. What they cost this one is then not known, so no stranger can be blamed.
func (m *model) crowded(d *Detector) bool {
	if m.curve.fit == nil || m.partial || m.state == Contended {
		return false
	}
	w := &m.meter.window
	share := w.beside / (w.beside + w.inFlight)
	if w.mean(w.beside) >= m.OwnLoad && share > m.curve.fit.mostOtherModels+m.OtherModelShare {
		return true
	}
	return d.overloaded > 1 || d.overloaded == 1 && !m.isOverloaded()
}

func (m *model) isOverloaded() bool { return m.cause == OwnQueue || m.cause == OwnPace }
