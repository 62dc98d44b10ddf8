package verdict

import (
	"math"

	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/stat"
)

// model is the detector's state for one admitted model.
type model struct {
	*rules
	name   string
	limits Limits

	meter       meter
	curve       curve
	firstTokens firstTokens
	room        room
	capacity    capacity
	neighbours  neighbours
	slowShare   slowShare
	heaviest    heaviest

	// These are the tests. The pace is held against the model's own curve, a pinned pace, and its peers' curves.
	slowdown, promise, peers slowdown
	queue                    foreignQueue
	ownQueue, ownPace        latch
	hang                     hang
	failures                 failures

	// usual is the decoding of healthy time. unproven is that which may yet turn out not to be.
	usual    Decoding
	unproven [2]Decoding
	provenAt float64
	// durations is the share of recent samples that rest on the length of a call.
	durations stat.EWMA

	// These are the last times of each thing.
	activeAt, countedAt, decodedAt, doubtedAt, surgedAt, queuedAt, crowdedAt float64
	// queueUnknown is as of its last census.
	queueUnknown bool

	standing
}

func newModel(name string, by *rules) *model {
	never := math.Inf(-1)
	return &model{
		rules: by, name: name, standing: standing{state: Learning}, failures: failures{failedAt: never, answeredAt: never},
		activeAt: never, decodedAt: never, doubtedAt: never, surgedAt: never, queuedAt: never, crowdedAt: never,
	}
}

func (m *model) setLimits(limits Limits) {
	if limits.PinnedTPOT != m.limits.PinnedTPOT {
		m.promise = slowdown{rules: m.rules, windows: 1, latch: latch{ended: m.activeAt, lost: true}}
	}
	m.limits = limits
}

func (m *model) pinned() bool { return m.limits.PinnedTPOT > 0 }

// baseline is the usual pace, or the pinned one; 0 if there is none yet.
func (m *model) baseline() float64 {
	if m.pinned() {
		return m.limits.PinnedTPOT.Seconds()
	}
	if !m.hasUsual() {
		return 0
	}
	return m.usual.pace()
}

func (m *model) hasUsual() bool { return m.curve.ready() && m.usual.Seconds > 0 && m.usual.Tokens > 0 }

// usualPace is that of the samples learned so far, or 0.
func (m *model) usualPace() float64 {
	if m.curve.fit == nil {
		return 0
	}
	return m.curve.fit.means[TermPace]
}

// fromDurations says whether most recent samples rest on the length of a call.
func (m *model) fromDurations() bool { return m.durations.Or(0) > 0.5 }

func (m *model) idle(now float64) bool { return now-m.activeAt > m.IdleWindows*m.window }

func (m *model) surging(now float64) bool { return now-m.surgedAt < m.window }

// count takes the model's part of a census that stands for some seconds. Others is what other models have in flight.
func (m *model) count(all *load.Census, own *load.ModelCensus, others, now, seconds float64) {
	m.meter.count(all, own, others, seconds)
	m.countedAt = now
	if own.InFlight > own.Unstreamed || own.Queued > 0 {
		m.activeAt = now
	}
	if own.DecodeTokens > 0 {
		m.activeAt, m.decodedAt = now, now
	}
	m.judgeHang(now, &all.Silence, &own.Due)
	m.queueUnknown = own.QueueUnknown
	if own.Queued == 0 {
		return
	}
	m.queuedAt = now
	if m.cause == OwnQueue && !m.partial && seconds > 0 && m.doubtedAt < m.ownQueue.raisedAt {
		m.capacity.noteQueue(all, own, seconds, m.rules)
	}
}

func (m *model) weighSample(o *observation) {
	threshold, f := m.limits.UnexplainedRatio, m.curve.fit
	r := reading{ratio: 1, cautious: 1, weight: o.weight, novelty: 1}
	if f != nil {
		r = f.read(o, m.rules)
	}
	m.activeAt = max(m.activeAt, o.at)
	m.durations.Vote(o.Source == load.FromDuration, m.RecentReplies)
	if o.Source == load.FromWire && m.neighbours.straggles(o, r, m.StragglerRatio) {
		return
	}
	m.curve.offer(o, r, r.ratio < halfWay(threshold))
	if f != nil && f.requests >= m.ReadyRequests/2 && !m.slowdown.doubt && !m.slowdown.on {
		slow, share := r.vote(threshold, max(1, m.curve.steadyLevel()))
		m.slowShare.add(slow, share*o.requests, m.EnoughRequests)
	}
	if m.curve.ready() {
		m.slowdown.add(o, r, threshold)
	}
	// A call's length holds its prefill too, which no promise of a pace covers.
	if m.pinned() && (o.Source != load.FromDuration || m.hasUsual()) {
		m.promise.add(o, m.againstPromise(o, r), threshold)
	}
}

// againstPromise reads a sample against the pinned pace. The promise is taken
// to hold at the usual load; a heavier load of our own excuses what the curve says.
func (m *model) againstPromise(o *observation, r reading) reading {
	pin := m.limits.PinnedTPOT.Seconds()
	plain := o.terms[TermPace] / pin
	if !m.hasUsual() {
		return reading{ratio: plain, cautious: plain * (1 - o.QueuedShare), weight: o.weight, novelty: 1}
	}
	scale := m.usual.pace() / pin
	if o.Source == load.FromDuration {
		scale *= 1 - min(m.curve.fit.stalls(&m.curve.fit.means)/m.usualPace(), 1)
	}
	r.ratio = min(plain, r.ratio*scale)
	r.cautious = min(plain, r.cautious*scale)
	return r
}

// step judges the evidence of the last step, and learns from it.
func (m *model) step(d *Detector) {
	now, elapsed := d.now, d.elapsed/m.paceWindow
	decoded := m.meter.close(d)
	m.followOthers(d)
	if m.asleep(now) {
		return
	}
	if m.idle(now) {
		m.suspend()
		elapsed = 0
	} else {
		m.judgeSlowness(now, d.demand.served())
	}
	m.failures.judge(now, &m.meter.window, m.rules)
	m.judgeOwnQueue(now)
	for _, p := range []*peak{&m.room.streams, &m.room.modelStreams, &m.room.context} {
		p.close(m.curve.windows, int(m.SolidSteps), m.UsualWindows)
	}

	m.learn(decoded, now, elapsed)
	m.judgeOwnPace(now)
}

// asleep says that the model is idle, and that nothing of its last traffic is left to judge or learn.
func (m *model) asleep(now float64) bool {
	return m.state == Idle && m.idle(now) && m.meter.empty() && len(m.curve.quarantine) == 0 && !m.curve.stale
}

// followOthers notes what the rest of our own load does, which may come to explain this model's trouble.
func (m *model) followOthers(d *Detector) {
	now := d.now
	// A surge of our own demand is kept in mind until its backlog has gone.
	backlog := m.queuedAt == d.counted || m.curve.fit != nil && d.streams > m.curve.fit.familiarStreams
	if d.demand.surging || backlog && m.surging(now) {
		m.surgedAt = now
	}
	if m.crowded(d) {
		m.crowdedAt = now
	}
}

// suspend sets aside the tests that an idle model gives no evidence for.
func (m *model) suspend() {
	m.slowdown.suspend(m.activeAt)
	m.promise.suspend(m.activeAt)
	m.peers.suspend(m.activeAt)
	m.queue.lose(m.activeAt)
	m.queue.closed = m.queue.closed[:0]
}

// judgeSlowness holds the pace and the waits against their references. Served is as in standard.
func (m *model) judgeSlowness(now, served float64) {
	threshold := m.limits.UnexplainedRatio
	by := standard{fit: m.curve.fit, slowShare: m.slowShare.usual(), served: served, queued: m.ownQueue.on}
	if m.pinned() {
		m.promise.judge(now, threshold, by)
	}
	m.peers.judge(now, threshold, by)
	if m.partial {
		// Known but unseen traffic earns twice the margin.
		threshold += threshold - 1
	}
	m.slowdown.judge(now, threshold, by)
	m.queue.judge(now, m.curve.ready() && !m.partial)
}

// learn takes a step into the baseline, unless anything in it was in doubt. Elapsed is in windows.
func (m *model) learn(decoded Decoding, now, elapsed float64) {
	m.curve.age(elapsed)
	if m.slowdown.doubt || m.slowdown.on || m.queue.doubt || m.queue.on || m.hang.on {
		m.doubtedAt, m.unproven = now, [2]Decoding{}
		m.curve.distrust()
		m.slowShare = slowShare{proven: m.slowShare.proven}
		return
	}
	m.curve.learn(now, elapsed)
	m.usual.Seconds *= m.curve.lower(elapsed, m.limits.UnexplainedRatio)
	m.learnUsual(decoded, now)
}

func (m *model) learnUsual(decoded Decoding, now float64) {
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
		if now-m.provenAt < m.paceWindow {
			return
		}
		if m.unproven[1].Tokens > 0 {
			m.usual.fade(1 - 1/m.UsualWindows)
			m.usual.add(m.unproven[1])
		}
		m.unproven, m.provenAt = [2]Decoding{1: m.unproven[0]}, now
		if w := &m.meter.window; m.state == Healthy && w.calm() {
			m.capacity.noteHealthy(w.mean(w.streams), m.curve.windows, m.rules)
		}
	}
}
