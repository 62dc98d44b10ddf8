package verdict

import "math"

const (
	// A backlog is backlogRatio times what was in flight before the trouble, and half a request more.
	backlogRatio = 1.25
	// Under more demand than before, one that has not shrunk for drainWindows is an overload of our own.
	drainWindows = 3
	// chance is how far a count in flight may pass its mean, in standard deviations of Poisson traffic.
	chance = 4
)

// backlog decides whether the queue that a contended spell has left is still draining. That is part of its episode.
type backlog struct {
	latch
	// before is the highest mean in flight of late before the trouble, and latest the count at the last census.
	before, latest float64
	// least is the lowest count since the trouble ended, which was at leastAt.
	least, leastAt float64
	// seenAt is the last step at which it stood, and piledAt the last at which clearly more was in flight than before.
	seenAt, piledAt float64
}

// judgeBacklog follows the other tests of a step. Elapsed is in windows. UsualDemand says that our clients ask for about what they did.
func (m *model) judgeBacklog(now, elapsed float64, usualDemand bool) {
	b, w := &m.backlog, &m.meter.window
	if m.state != Contended || m.held == nil {
		if m.doubtedAt < now {
			b.before = max(w.mean(w.inFlight), b.before*math.Exp(-elapsed/m.TrendWindows))
		}
		b.lose(now)
		return
	}
	trouble := m.held
	if trouble != &b.latch && trouble.on {
		b.lose(now)
		return
	}
	if b.latest < b.least || !b.on {
		b.least, b.leastAt = b.latest, now
	}
	// A wide engine runs its backlog all at once, and calls that are not streamed show no queue.
	if now-m.queuedAt < m.window/m.Steps || b.latest > b.before+chance*math.Sqrt(b.before+1) {
		b.seenAt = now
	}
	stands := b.seenAt == now || m.ownQueue.on || m.ownPace.on
	if max(w.mean(w.inFlight), b.latest) > backlogRatio*b.before+0.5 {
		b.piledAt = now
	}
	// The tests of our own load go by a window's means, and so outlast it.
	piled := b.piledAt == now || b.on && now-b.piledAt < m.window
	patience := float64(drainWindows)
	if usualDemand {
		patience = m.TrendWindows // a tenant's own backlog goes first, while ours still grows
	}
	switch {
	case !stands || !piled || trouble.lost:
		b.release(max(b.seenAt, b.began))
	case now-b.leastAt >= patience*m.window:
		b.release(b.leastAt)
	default:
		b.raise(now, trouble.ended)
	}
}
