package drift

import (
	"math"
	"time"
)

const (
	idleWindows = 5
	// usualWindows is how much healthy time the baseline remembers: a week of minutes.
	usualWindows = 7 * 24 * 60
	// partialSlowness multiplies the window for pace where other traffic is known to exist.
	partialSlowness = 5
	// partialPatience is how many windows a slowdown must then last, to outlive that traffic's bursts.
	partialPatience = 30
)

// model is the detector's state for one admitted model.
type model struct {
	name   string
	limits Limits

	streams level
	sizes   sizes
	meter   meter
	curve   curve
	queue   queue
	// slowdown holds the pace against the curve, and promise against a pinned pace.
	slowdown, promise slowdown
	peers             peerTotals
	slowShare         slowShare

	// usual is the decoding of healthy time. unproven is that which may yet turn out not to be.
	usual    Decoding
	unproven [2]Decoding
	provenAt float64

	now                             census
	lastActive, doubtedAt, surgedAt float64
	// queuedSince is when a lasting queue was first seen, or +Inf.
	queuedSince float64
	// silence is for how long its streams have been frozen, or 0.
	silence float64

	state     State
	cause     Cause
	since     time.Time
	announced bool
}

// census counts a model's requests at one tick.
type census struct {
	waiting, overdue, decoding, stalled float64
	// head is the overdue request that came first.
	head *Request
}

// peerTotals is a running total of a model's samples.
type peerTotals struct {
	samples, seconds, tokens float64
	// speed sums their tokens, each times its share of the expected speed.
	speed float64
}

func newModel(name string, limits Limits) *model {
	never := math.Inf(-1)
	m := &model{name: name, state: Learning, lastActive: never, doubtedAt: never, surgedAt: never, queuedSince: math.Inf(1)}
	m.setLimits(limits)
	return m
}

func (m *model) setLimits(limits Limits) {
	if limits.PinnedTPOT != m.limits.PinnedTPOT {
		m.promise = slowdown{}
	}
	m.limits = limits
	m.queue.patience = limits.Objective.TTFT.Seconds()
}

func (m *model) pinned() bool { return m.limits.PinnedTPOT > 0 }

// baseline is the usual pace, or the pinned one.
func (m *model) baseline() (float64, bool) {
	if m.pinned() {
		return m.limits.PinnedTPOT.Seconds(), true
	}
	return m.usual.pace(), m.hasUsual()
}

func (m *model) hasUsual() bool { return m.curve.ready() && m.usual.Seconds > 0 && m.usual.Tokens > 0 }

// observe takes a sample, with the totals of its peers from when it began.
func (m *model) observe(s sample, before peerTotals) {
	r := reading{ratio: 1, cautious: 1, weight: s.weight, novelty: 1}
	if m.curve.fit != nil {
		r = m.curve.fit.read(&s, m.queue.room.Context)
	}
	if m.straggles(&s, r, before) {
		return
	}
	m.curve.offer(&s, r, r.ratio < halfWay(m.limits.UnexplainedRatio))
	if f := m.curve.fit; f != nil && f.requests >= readyRequests/2 && !m.slowdown.doubt && !m.slowdown.found {
		slow, share := r.vote(m.limits.UnexplainedRatio, max(1, m.curve.steadyLevel()))
		m.slowShare.add(slow, share*s.requests)
	}
	if m.curve.ready() {
		m.slowdown.add(&s, r, m.limits.UnexplainedRatio)
	}
	if m.pinned() {
		m.promise.add(&s, m.againstPromise(&s, r), m.limits.UnexplainedRatio)
	}
}

// straggles says whether whole replies ran at speed while this one crawled. Streams
// share the engine's steps, so that is the doing of its client or of preemption.
func (m *model) straggles(s *sample, r reading, before peerTotals) bool {
	seconds := s.tokens * s.terms[termPace]
	samples, tokens := m.peers.samples-before.samples, m.peers.tokens-before.tokens
	straggles := tokens >= s.tokens/4 && seconds*samples >= m.peers.seconds-before.seconds &&
		r.cautious*(m.peers.speed-before.speed)/tokens > 1.75
	m.peers.samples++
	m.peers.seconds += seconds
	m.peers.tokens += s.tokens
	m.peers.speed += s.tokens / max(r.ratio, 1)
	return straggles
}

// againstPromise reads a sample against the pinned pace. The promise is taken
// to hold at the usual load; a heavier load of our own excuses what the curve says.
func (m *model) againstPromise(s *sample, r reading) reading {
	pin := m.limits.PinnedTPOT.Seconds()
	plain := s.terms[termPace] / pin
	if !m.hasUsual() {
		return reading{ratio: plain, cautious: plain * (1 - s.queuedShare), weight: s.weight, novelty: 1}
	}
	scale := m.usual.pace() / pin
	r.ratio, r.cautious = min(plain, r.ratio*scale), min(plain, r.cautious*scale)
	return r
}

// step judges the evidence of the last step, elapsed seconds long, and learns from it.
func (m *model) step(d *Detector, wall time.Time, elapsed float64) {
	now, window := d.now(), d.paceWindow()
	decoded := m.meter.close(wall, now, d.window)
	if m.idle(d) {
		m.slowdown.suspend()
		m.promise.suspend()
		m.queue.found, m.queue.closed, elapsed = false, m.queue.closed[:0], 0
	} else {
		by := standard{window, m.threshold(d), m.curve.fit, m.slowShare.usual()}
		m.slowdown.judge(now, by)
		if m.pinned() {
			by.threshold = m.limits.UnexplainedRatio
			m.promise.judge(now, by)
		}
		m.queue.judge(now, d.window, m.curve.ready() && !d.partial)
	}
	m.judgeOwnQueue(now)
	m.followSurge(d)

	m.curve.age(elapsed / window)
	if m.slowdown.doubt || m.slowdown.found || m.queue.doubt || m.queue.found || m.silence > 0 {
		m.doubtedAt, m.unproven = now, [2]Decoding{}
		m.curve.distrust()
		m.slowShare.distrust()
		return
	}
	m.curve.learn(now, window, elapsed/window, !d.partial)
	m.usual.Seconds *= m.curve.lower()
	m.learnUsual(decoded, now, window)
	if m.curve.fit != nil {
		m.queue.step = m.curve.fit.meanPace
	}
}

// threshold is the unexplained ratio that makes a verdict. Known but unseen traffic earns twice the margin.
func (m *model) threshold(d *Detector) float64 {
	if d.partial {
		return 2*m.limits.UnexplainedRatio - 1
	}
	return m.limits.UnexplainedRatio
}

func (m *model) learnUsual(decoded Decoding, now, window float64) {
	switch {
	case m.state == Saturated:
		m.unproven = [2]Decoding{}
	case !m.curve.ready():
		m.usual.add(decoded)
	default:
		if m.curve.settled() {
			decoded.Seconds /= max(1, m.curve.steadyLevel())
		}
		m.unproven[0].add(decoded)
		if now-m.provenAt >= window {
			if m.unproven[1].Tokens > 0 {
				m.usual.fade(1 - 1.0/usualWindows)
				m.usual.add(m.unproven[1])
			}
			m.unproven, m.provenAt = [2]Decoding{1: m.unproven[0]}, now
		}
	}
}

func (m *model) judgeOwnQueue(now float64) {
	w := &m.meter.window
	share := 0.75
	if m.queuedSince <= now {
		share = 0.4
	}
	if w.ticks > 0 && w.ticksQueued >= share*w.ticks && w.overdue >= w.waiting/4 {
		m.queuedSince = min(m.queuedSince, now)
	} else {
		m.queuedSince = math.Inf(1)
	}
}

func (m *model) idle(d *Detector) bool { return d.now()-m.lastActive > idleWindows*d.window }

// evidence is the test that the pace is held to.
func (m *model) evidence() *slowdown {
	if m.pinned() {
		return &m.promise
	}
	return &m.slowdown
}

func (m *model) verdict(d *Detector) (State, Cause) {
	_, known := m.baseline()
	// While others are suspected, our own load is not blamed at once.
	suspected := m.state != Saturated && (m.queue.doubt || m.evidence().doubt)
	queuedFor := d.now() - m.queuedSince
	switch {
	case m.silence > 0 && known:
		return Contended, Stalled
	case m.promise.found && d.hasLasted(m.promise.foundAt):
		return Contended, BelowPromise
	case m.slowdown.found && !m.pinned() && d.hasLasted(m.slowdown.foundAt):
		return Contended, SlowDecode
	case m.queue.found:
		return Contended, ForeignQueue
	case queuedFor >= 0 && (!suspected || queuedFor >= 1.5*d.window):
		return Saturated, OwnQueue
	case m.idle(d) || m.evidence().suspended:
		return Idle, NoCause
	case m.pushedPastObjective(d) && !suspected:
		return Saturated, OwnPace
	case !known:
		return Learning, NoCause
	}
	return Healthy, NoCause
}

func (d *Detector) hasLasted(since float64) bool {
	return !d.partial || d.now()-since >= partialPatience*d.window
}

// pushedPastObjective says whether our own load has taken the pace beyond the
// objective. A server that misses it with one stream is slow, not overbooked.
func (m *model) pushedPastObjective(d *Detector) bool {
	w, limit := &m.meter.window, m.limits.Objective.TPOT.Seconds()
	if m.cause == OwnPace {
		limit *= 0.95
	}
	if w.Tokens == 0 || w.pace() <= limit || w.streams < 1.5*w.ticks || w.ticks < min(d.window/2, 5) {
		return false
	}
	if f := m.curve.fit; f != nil && len(f.paces) > 0 && f.paces[0].x < 1.5 && f.paces[0].y > limit {
		return w.pace() >= m.limits.UnexplainedRatio*f.paces[0].y
	}
	return true
}
