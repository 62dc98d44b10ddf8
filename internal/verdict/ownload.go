package verdict

const (
	// A queue that fewer censuses than fewCensuses have seen must be longQueue requests long.
	fewCensuses, longQueue = 6, 3
	// passingShare of the requests that do not run are waiting for the next step, or for their prefill.
	passingShare = 0.25

	// severalStreams is the load from which streams can slow each other.
	severalStreams = 1.5
	// paceHysteresis is the share of the objective that the pace must fall to again.
	paceHysteresis = 0.95
	// burstWindows is for how long one short burst stays in the mean of a window.
	burstWindows = 1.5
)

// judgeOwnQueue decides whether a queue has stood behind load of our own for most of a window.
func (m *model) judgeOwnQueue(now float64) {
	w, share, ownLoad := &m.meter.window, m.LastingShare, m.OwnLoad
	if m.ownQueue.on {
		// A single slot is seen to be empty between its requests.
		share, ownLoad = m.EndingShare, m.OwnLoad/2
	}
	stood := w.queuedSeconds >= share*max(w.seconds, wholeWindow*m.window)
	// A busy engine always has some requests that wait for its next step or for their prefill.
	brief := max(w.ended*m.Overdue(m.usualPace()), passingShare*(w.inFlight-w.running))
	// A few looks at a gauge may each meet a passing queue by chance.
	sure := w.censuses >= min(fewCensuses, w.seconds/2) || w.queued >= longQueue*share*w.seconds ||
		w.waited >= max(share*w.seconds, w.started*m.Late(m.usualPace()))
	own := w.ownLoad >= ownLoad*w.queuedSeconds
	m.queueStands = stood && w.queued >= brief && sure
	switch {
	case !m.queueStands:
		m.ownQueue.release(m.queuedAt)
	case own:
		m.ownQueue.raise(now, now-w.queuedSeconds)
	default:
		m.ownQueue.lose(now) // it still stands
	}
}

// judgeOwnPace decides whether our own load has taken the pace beyond the objective.
func (m *model) judgeOwnPace(now float64) {
	w, f := &m.meter.window, m.curve.fit
	limit := m.limits.Objective.TPOT.Seconds()
	if m.overload == OwnPace {
		limit *= paceHysteresis
	}
	if m.fromDurations() {
		// The length of a call holds its prefill too.
		limit = max(limit, 2*m.usualPace())
	}
	if f != nil && len(f.paces) > 0 && f.paces[0].X < severalStreams && f.paces[0].Y > limit {
		// A server that misses the objective with one stream is slow, not overbooked.
		limit = m.limits.UnexplainedRatio * f.paces[0].Y
	}
	if w.Tokens == 0 {
		m.ownPace.lose(now)
		return
	}
	if w.pace() <= limit || w.mean(w.streams) < severalStreams {
		m.ownPace.release(now)
		return
	}
	// One burst, or a cold start, raises the mean of a window too. It must last, or come again.
	if now-m.burstAt > m.IdleWindows*m.window {
		m.burstFrom = now
	}
	m.burstAt = now
	if now-m.burstFrom > burstWindows*m.window || m.meter.slowFor(limit, m.LastingShare) >= wholeWindow*m.window {
		m.ownPace.raise(now, now)
	}
	if m.overload != OwnPace {
		// Another cause may have stood before this one.
		m.ownPace.began = now - m.window
	}
}
