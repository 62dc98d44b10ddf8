package verdict

import (
	"math"
	"slices"
)

// verdict gives the first state that applies.
func (m *model) verdict(d *Detector) (State, Cause) {
	now, known, pace := d.now, m.baseline() > 0, m.evidence()
	// While others are suspected, our own load is not blamed at once.
	suspected := m.state != Saturated && (m.queue.doubt || pace.doubt)
	slow := pace.found && (!m.partial || now-pace.foundAt >= m.PartialPatience*m.window)
	switch {
	case m.failures.found && now-m.decodedAt > m.window/2:
		return Failing, m.failures.cause()
	case m.silence > 0 && known:
		return Contended, Stalled
	case (slow || m.queue.found) && now-m.crowdedAt <= (m.ClearWindows+1)*m.window:
		return Saturated, OwnOtherModel
	case (slow || m.queue.found) && d.bypassing > 0 && !m.partial:
		return Contended, Bypass
	case slow && m.pinned():
		return Contended, BelowPromise
	case slow:
		return Contended, SlowDecode
	case m.queue.found:
		return Contended, ForeignQueue
	case m.queuedSince <= now && (!suspected || now-m.queuedSince >= m.SuspectWindows*m.window):
		return Saturated, OwnQueue
	case !m.idle(now) && !pace.suspended && !suspected && m.pushedPastObjective():
		return Saturated, OwnPace
	case m.failures.found:
		return Failing, m.failures.cause()
	case m.idle(now) || pace.suspended:
		return Idle, NoCause
	case !known:
		return Learning, NoCause
	}
	return Healthy, NoCause
}

// evidence is the test that the pace is held to.
func (m *model) evidence() *slowdown {
	if m.pinned() {
		return &m.promise
	}
	return &m.slowdown
}

// crowded says whether another model of ours is saturated, or the others have clearly more of the
// upstream than they have had. What they cost this one is then not known, so no stranger can be blamed.
func (m *model) crowded(models []*model) bool {
	if m.curve.fit == nil || m.partial || m.state == Contended {
		return false
	}
	w := &m.meter.window
	return w.mean(w.beside) >= m.OwnLoad && w.beside/(w.beside+w.inFlight) > m.curve.fit.mostOtherModels+m.OtherModelShare ||
		slices.ContainsFunc(models, func(other *model) bool { return other != m && (other.cause == OwnQueue || other.cause == OwnPace) })
}

// queueLasts says whether a queue has stood behind load of our own for most of a window.
func (m *model) queueLasts() bool {
	const fewCensuses, longQueue = 6, 3
	w, share := &m.meter.window, m.LastingShare
	if !math.IsInf(m.queuedSince, 1) {
		share = m.EndingShare
	}
	// A busy engine always has some requests that wait for its next step or for their prefill.
	brief := max(w.ended*m.Overdue(m.usualPace()), (w.inFlight-w.running)/4)
	// A few looks at a gauge may each meet a passing queue by chance.
	sure := w.censuses >= min(fewCensuses, w.seconds/2) || w.queued >= longQueue*share*w.seconds ||
		w.waited >= max(share*w.seconds, w.started*m.Late(m.usualPace()))
	own := w.ownLoad >= m.OwnLoad*w.queuedSeconds || w.started >= m.EnoughRequests && w.queued >= 2*w.queuedSeconds
	return w.queuedSeconds >= share*max(w.seconds, 0.9*m.window) && w.queued >= brief && sure && own
}

// pushedPastObjective says whether our own load has taken the pace beyond the
// objective. A server that misses it with one stream is slow, not overbooked.
func (m *model) pushedPastObjective() bool {
	const severalStreams, hysteresis = 1.5, 0.95
	w, f, limit := &m.meter.window, m.curve.fit, m.limits.Objective.TPOT.Seconds()
	if m.cause == OwnPace {
		limit *= hysteresis
	}
	if m.durations.Or(0) > 0.5 {
		limit = max(limit, 2*m.usualPace()) // the length of a call holds its prefill too
	}
	if f != nil && len(f.paces) > 0 && f.paces[0].X < severalStreams && f.paces[0].Y > limit {
		limit = m.limits.UnexplainedRatio * f.paces[0].Y
	}
	return w.Tokens > 0 && w.pace() > limit && w.mean(w.streams) >= severalStreams && w.seconds >= min(m.window/2, 5)
}

// began is when the evidence for the present cause did.
func (m *model) began(now float64) float64 {
	switch {
	case m.cause == NoCause:
		return now
	case m.cause == Stalled:
		return now - m.silence
	case m.cause == OwnQueue:
		return m.queuedSince - m.meter.window.queuedSeconds
	case m.cause == OwnPace:
		return now - m.window/2
	case m.cause == m.failures.cause():
		return m.failures.onset
	case m.evidence().found:
		return m.evidence().onset
	}
	return m.queue.onset
}

// ended is when the evidence for an earlier state and cause did.
func (m *model) ended(now float64, state State, cause Cause) float64 {
	switch {
	case state == Failing && !m.failures.found:
		return m.failures.recovered
	case m.idle(now) && cause != NoCause:
		return m.activeAt
	case cause == OwnQueue && m.queuedSince > now:
		return m.queuedAt
	case cause == ForeignQueue && !m.queue.found:
		return m.queue.recovered
	case m.evidence().recovered > m.evidence().onset && !m.evidence().found && (cause == SlowDecode || cause == BelowPromise || cause == Bypass):
		return m.evidence().recovered
	}
	return now
}
