package verdict

import "math"

const (
	// A backlog is backlogRatio times what was in flight before the trouble, and beyond chance.
	backlogRatio = 1.25
	// Chance is this many standard deviations of Poisson traffic: for a window's mean, and for one count.
	chanceOfMean, chanceOfCount = 2, 4
	// Under more demand than before, one that has not shrunk for drainWindows is an overload of our own.
	drainWindows = 3
)

// backlog decides whether the queue that a contended spell has left is still draining. That is part of its episode.
type backlog struct {
	latch
	// before is the highest mean in flight of late before the trouble, and latest the count at the last census.
	before, latest float64
	// least is the lowest count since the trouble ended, which was at leastAt.
	least, leastAt float64
	// These are the last steps at which no more was in flight than before, at which clearly more was, and at which a queue stood.
	calmAt, piledAt, seenAt float64
}

// follow takes the load of a step.
func (b *backlog) follow(now, meanInFlight float64, queued bool) {
	beyond := func(deviations float64) float64 {
		return max(backlogRatio*b.before, b.before+deviations*math.Sqrt(b.before+1))
	}
	// A wide engine runs its backlog all at once, and calls that are not streamed show no queue.
	crowded := b.latest > beyond(chanceOfCount)
	if queued || crowded {
		b.seenAt = now
	}
	if crowded || meanInFlight > beyond(chanceOfMean) {
		b.piledAt = now
	}
	if b.latest <= b.before {
		b.calmAt = now
	}
	if b.latest < b.least || !b.on {
		b.least, b.leastAt = b.latest, now
	}
}

// judgeBacklog follows the other tests of a step. Elapsed is in windows. UsualDemand says that our clients ask for about what they did.
func (m *model) judgeBacklog(now, elapsed float64, usualDemand bool) {
	b, w, trouble := &m.backlog, &m.meter.window, m.held
	if m.state != Contended && m.doubtedAt < now {
		b.before = max(w.mean(w.inFlight), b.before*math.Exp(-elapsed/m.TrendWindows))
	}
	b.follow(now, w.mean(w.inFlight), now-m.queuedAt < m.window/m.Steps)
	if m.state != Contended || trouble == nil || trouble != &b.latch && trouble.on {
		b.lose(now)
		return
	}
	stands := b.seenAt == now || m.ownQueue.on || m.ownPace.on
	// It was there when the trouble ended, though a hung engine's gauges may not have shown it.
	left := !trouble.lost && b.piledAt == now && (m.cause == Stalled || b.calmAt < trouble.ended-m.window)
	// The tests of our own load go by a window's means, and so outlast it.
	remains := b.on && wholeWindow*(now-b.piledAt) < m.window
	patience := float64(drainWindows)
	if usualDemand {
		patience = m.TrendWindows // a tenant's own backlog goes first, while ours still grows
	}
	switch {
	case !stands || !left && !remains:
		b.release(max(b.seenAt, b.began))
	case now-b.leastAt >= patience*m.window:
		b.release(now)
	default:
		b.raise(now, trouble.ended)
	}
}
