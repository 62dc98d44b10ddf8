// Package drift judges whether a server is overbooked, and by whose load.
//
// Each stream's decoding is cut into samples, which carry the visible load that
// they met. A model's curve learns the pace at each load; samples that are slower
// than it, or waits that the load does not explain, make a verdict.
package drift

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// stepsPerWindow is how often the evidence is weighed, if that is no more than once a tick.
const stepsPerWindow = 12

// Detector watches the requests to one upstream. It is not safe for concurrent use.
type Detector struct {
	window  float64 // seconds
	partial bool
	limits  Limits
	byModel map[string]Limits

	// Times are kept as seconds since epoch.
	epoch        time.Time
	started      bool
	wall         time.Time // of the last tick
	lastStep     float64
	starvedUntil float64
	starved      float64 // in all

	load     visible
	requests []*Request
	engine   engineGauges
	noSizes  sizes
	demand   demand

	models map[string]*model
	sorted []*model
	// roster changes whenever models does.
	roster int
	// kept holds the baselines of models that are not admitted, oldest first.
	kept []ModelBaseline
}

// New returns a detector that has seen nothing.
func New(cfg Config) *Detector {
	return &Detector{
		window: max(cfg.Window, time.Second).Seconds(), partial: cfg.PartialVisibility,
		limits: cfg.Limits, models: map[string]*model{},
	}
}

// Admit starts judging a model, from its kept baseline if it has one. Requests
// for other models count as load only. A model is admitted at its first output
// or ok end, so after that request's Begin.
func (d *Detector) Admit(name string) {
	i, found := d.find(name)
	if found {
		return
	}
	m := newModel(name, d.limitsOf(name))
	m.since = d.wall
	if baseline, ok := d.takeKept(name); ok {
		m.restore(&baseline)
	}
	d.models[name] = m
	d.sorted = slices.Insert(d.sorted, i, m)
	d.roster++
}

// Forget stops judging a model. A well-sampled baseline is kept for its return.
func (d *Detector) Forget(name string) {
	i, found := d.find(name)
	if !found {
		return
	}
	if m := d.sorted[i]; m.curve.ready() {
		d.keep(m.export())
	}
	delete(d.models, name)
	d.sorted = slices.Delete(d.sorted, i, i+1)
	d.roster++
}

func (d *Detector) find(name string) (int, bool) {
	return slices.BinarySearchFunc(d.sorted, name, func(m *model, name string) int { return strings.Compare(m.name, name) })
}

// SetLimits replaces the default limits and those of single models.
func (d *Detector) SetLimits(defaults Limits, byModel map[string]Limits) {
	d.limits, d.byModel = defaults, maps.Clone(byModel)
	for _, m := range d.sorted {
		m.setLimits(d.limitsOf(m.name))
	}
}

func (d *Detector) limitsOf(name string) Limits {
	if limits, ok := d.byModel[name]; ok {
		return limits
	}
	return d.limits
}

// Starved sets aside a time in which the sidecar did not run. It is called
// before the next Tick, but maybe after some Outputs, which are then Disturbed.
func (d *Detector) Starved(from, to time.Time) {
	now := d.advance(to)
	d.starved += clamp(to.Sub(from).Seconds(), 0, now-d.starvedUntil)
	d.starvedUntil = now
}

// Tick judges every model. It is called each second, with longer gaps while
// nothing is in flight or the process is paused.
func (d *Detector) Tick(wall time.Time) []Change {
	now := d.advance(wall)
	d.wall = wall
	d.takeCensus(now)
	elapsed := now - d.lastStep
	// Ticks jitter, so one that is a little early ends the step too.
	stepping := elapsed >= max(d.window/stepsPerWindow-0.25, 0.05)
	if stepping {
		d.lastStep = now
		d.demand.step(now, elapsed/d.window)
	}
	var changes []Change
	for _, m := range d.sorted {
		if stepping {
			m.step(d, wall, min(elapsed, max(d.window/4, 2)))
		} else if m.announced && m.state != Idle {
			continue
		}
		state, cause := m.verdict(d)
		m.cause = cause
		if state != m.state || !m.announced {
			m.state, m.since, m.announced = state, wall, true
			s := d.figures(m)
			changes = append(changes, Change{
				Time: wall, Model: m.name, State: state, Cause: cause, Finding: s.Finding,
				DriftRatio: s.DriftRatio, UnexplainedRatio: s.UnexplainedRatio, Evidence: s.Evidence,
			})
		}
	}
	return changes
}

// takeCensus counts each model's requests, and charges open stalls and long waits.
func (d *Detector) takeCensus(now float64) {
	for _, m := range d.sorted {
		m.now = census{}
	}
	d.load.longestPrefill = 0
	for _, r := range d.requests {
		d.resolve(r)
		switch {
		case r.model == nil:
		case r.stage == waiting:
			d.countWaiting(r, now)
		case r.stage == decoding && !r.held:
			d.countDecoding(r, now)
		}
	}
	d.load.queued = false
	d.load.smoothStreams += (d.load.streams - d.load.smoothStreams) / (partialSlowness * d.window / 2)
	for _, m := range d.sorted {
		a := &m.meter.open
		a.ticks++
		a.streams += d.load.streams
		a.waiting += m.now.waiting
		a.overdue += m.now.overdue
		if m.now.overdue > 0 {
			a.ticksQueued++
			m.queue.headPrompt.follow(m.now.head.prompt, 1, d.window)
			d.load.queued = true
		}
		if m.now.waiting+m.now.decoding > 0 {
			m.lastActive = now
		}
		m.silence = d.frozenFor(m, now)
	}
}

func (d *Detector) countWaiting(r *Request, now float64) {
	m := r.model
	m.now.waiting++
	d.load.longestPrefill = max(d.load.longestPrefill, r.prefillSeconds(0))
	if !m.queue.visible() || !m.queue.isOverdue(r, now-r.start-(d.starved-r.starvedBefore)) {
		return
	}
	if m.now.overdue++; m.now.head == nil || r.start < m.now.head.start {
		m.now.head = r
	}
	if now-r.waitJudged >= d.window/2 && m.queue.isLate(r, now) {
		d.judgeWait(r, now, false)
	}
}

func (d *Detector) countDecoding(r *Request, now float64) {
	m := r.model
	m.now.decoding++
	r.metered = max(r.metered, d.starvedUntil)
	if !r.coarse && !r.detached && now-max(r.lastOutput, d.starvedUntil) > stallAfter {
		m.now.stalled++
		m.meter.add(now-r.metered, 0)
		r.metered = now
	}
}

// frozenFor is for how long the whole upstream has been silent with streams of
// the model open, once that is longer than our own prompts explain. One stream
// alone may be holding back a tool call, so it gets longer.
func (d *Detector) frozenFor(m *model, now float64) float64 {
	if m.now.stalled == 0 {
		return 0
	}
	patience := d.paceWindow() / 2
	if m.now.stalled+m.now.waiting < 2 {
		patience *= 4
	}
	patience += 2 * d.load.longestPrefill
	if d.load.unstreamed > 0 {
		patience += d.window
	}
	if silence := now - max(d.load.lastOutput, d.starvedUntil); silence > max(patience, 20*m.queue.step) {
		return silence
	}
	return 0
}

// advance moves the clock to at, unless it is already later, and returns it.
func (d *Detector) advance(at time.Time) float64 {
	if !d.started {
		d.epoch, d.started = at, true
		if d.wall.IsZero() {
			d.wall = at
		}
	}
	d.load.advance(float64(at.Sub(d.epoch)) / float64(time.Second))
	return d.now()
}

func (d *Detector) now() float64 { return d.load.total.seconds }

func (d *Detector) paceWindow() float64 {
	if d.partial {
		return partialSlowness * d.window
	}
	return d.window
}
