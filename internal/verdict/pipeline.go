package verdict

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/exporter/labels"
	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/phase"
	"github.com/tokenpace/tokenpace/internal/request"
)

// PipelineConfig sets up a Pipeline.
type PipelineConfig struct {
	Detector Config
	// EstimateOnly ignores the phases that a server reports.
	EstimateOnly bool
	// VerdictsOnly saves the estimator's work. Records keep the phases that they have.
	VerdictsOnly bool
	// MaxModels bounds the models that have a label and a verdict of their own.
	MaxModels int
	// ModelTTL is how long an unused model keeps them.
	ModelTTL time.Duration
	// OnDrop, if set, is told at a tick of each model that has lost its label. Tokens do not wait for it. It must not call the pipeline.
	OnDrop func(model string)
}

// DefaultPipelineConfig gives the default settings.
func DefaultPipelineConfig() PipelineConfig {
	return PipelineConfig{Detector: DefaultConfig(), MaxModels: 32, ModelTTL: 24 * time.Hour}
}

// Pipeline owns the state of one upstream. It joins the phase estimator, the load tracker
// and the detector, for live traffic and for logs alike. It is safe for concurrent use.
// It does no I/O and never reads a clock.
//
// Requests take only mu, under which nothing is judged or described. The
// detector has a lock of its own, which is taken first.
type Pipeline struct {
	estimateOnly, verdictsOnly bool
	window                     time.Duration
	// unknown is what the tracker expects of a model until the detector has been told of it.
	unknown load.Usual
	onDrop  func(model string)

	judging  sync.Mutex
	detector *Detector
	values   load.Values
	census   load.Census

	mu        sync.Mutex
	estimator *phase.Estimator
	tracker   *load.Tracker
	models    *labels.Set
	// roster holds the models that have come or gone since the detector was last told, and whether each has a label now.
	roster map[string]bool
	// leaving holds the models that onDrop has yet to be told of. They get no label until then.
	leaving map[string]bool
	// unproven holds the failures of models that have no label yet.
	unproven map[string]load.ModelCensus
	// engine is the kind of server, if its metrics are read. unlogged is as TakeEngine gives it.
	engine   string
	unlogged *request.EngineReading
}

// NewPipeline returns a pipeline that has seen nothing.
func NewPipeline(cfg PipelineConfig) *Pipeline {
	p := &Pipeline{
		estimateOnly: cfg.EstimateOnly, verdictsOnly: cfg.VerdictsOnly, window: max(cfg.Detector.Window, time.Second),
		unknown: cfg.Detector.Limits.Usual(), onDrop: cfg.OnDrop, leaving: map[string]bool{},
		estimator: phase.NewEstimator(), detector: New(cfg.Detector), roster: map[string]bool{}, unproven: map[string]load.ModelCensus{},
	}
	p.tracker = load.NewTracker(p.window, cmp.Or(cfg.Detector.Tuning.Tuning, load.DefaultTuning()))
	p.models = labels.NewSet(cfg.MaxModels, cfg.ModelTTL, func(model string) {
		p.tracker.Forget(model)
		p.roster[model] = false
		if cfg.OnDrop != nil {
			p.leaving[model] = true
		}
	})
	return p
}

// Window is the time over which pace is judged.
func (p *Pipeline) Window() time.Duration { return p.window }

// Tick judges every model and returns the changes of state. Call it each second.
func (p *Pipeline) Tick(now time.Time) []Change {
	changes, _ := p.Judge(now)
	return changes
}

// Judge is Tick, and also says whether the evidence was weighed, which it is a dozen times in a window.
func (p *Pipeline) Judge(now time.Time) (changes []Change, weighed bool) {
	p.judging.Lock()
	defer p.judging.Unlock()
	p.count(now)
	p.followRoster()
	if p.onDrop != nil {
		p.seeOff()
	}
	d, v := p.detector, &p.values
	for i := range v.FirstTokens {
		d.FirstToken(&v.FirstTokens[i])
	}
	for i := range v.Waits {
		d.Wait(&v.Waits[i])
	}
	for i := range v.Samples {
		d.Sample(&v.Samples[i])
	}
	for i := range v.Charges {
		d.Charge(&v.Charges[i])
	}
	d.Census(&p.census)
	if d.stalled() {
		p.mu.Lock()
		p.tracker.Hung()
		p.mu.Unlock()
	}
	changes = d.Tick(now)
	weighed = d.Stepped()
	if weighed {
		p.shareUsual(false)
	}
	return changes, weighed
}

func (p *Pipeline) count(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tracker.Census(now, &p.census)
	p.census.Engine = p.engine
	p.values = p.tracker.Drain(p.values)
	if p.detector.Stepped() {
		p.models.Expire(now)
	}
}

// followRoster tells the detector which models have a label.
func (p *Pipeline) followRoster() {
	var roster map[string]bool
	p.mu.Lock()
	if len(p.roster) > 0 {
		roster, p.roster = p.roster, map[string]bool{}
	}
	p.mu.Unlock()
	for model, labelled := range roster {
		if labelled {
			p.detector.Admit(model)
		} else {
			p.detector.Forget(model)
		}
	}
	if roster != nil {
		p.shareUsual(true)
	}
}

// seeOff tells onDrop of the models that are leaving.
func (p *Pipeline) seeOff() {
	p.mu.Lock()
	leaving := slices.Collect(maps.Keys(p.leaving))
	p.mu.Unlock()
	for _, model := range leaving {
		p.onDrop(model)
		p.mu.Lock()
		delete(p.leaving, model)
		p.mu.Unlock()
	}
}

// shareUsual tells the tracker what the detector has learned: of all models, or of those with recent requests.
func (p *Pipeline) shareUsual(all bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.detector.models {
		if all || !m.meter.empty() {
			p.tracker.Expect(m.name, p.detector.usual(m))
		}
	}
}

// judged gives the detector, which knows every model that has a label, until unlock is called.
func (p *Pipeline) judged() (d *Detector, unlock func()) {
	p.judging.Lock()
	p.followRoster()
	return p.detector, p.judging.Unlock
}

// Status describes each model that has a label.
func (p *Pipeline) Status() []Status {
	d, unlock := p.judged()
	defer unlock()
	return d.Status()
}

// AppendTroubles appends the finding of each model that is in trouble. It costs far less than Status.
func (p *Pipeline) AppendTroubles(findings []Finding) []Finding {
	d, unlock := p.judged()
	defer unlock()
	return d.appendTroubles(findings)
}

// PaceChanges gives that of each model that has one. It costs far less than Status.
func (p *Pipeline) PaceChanges() map[string]*PaceChange {
	d, unlock := p.judged()
	defer unlock()
	changes := map[string]*PaceChange{}
	for _, m := range d.models {
		pace, _, _ := m.pace(d.now)
		if change := m.account(pace); change != nil {
			changes[m.name] = change
		}
	}
	return changes
}

// StatusOf describes one model, if it has a label.
func (p *Pipeline) StatusOf(model string) (Status, bool) {
	d, unlock := p.judged()
	defer unlock()
	if m := d.model(model); m != nil {
		return d.status(m), true
	}
	return Status{}, false
}

// BaselineOf returns a copy of what has been learned of one model, which is nothing unless it has a label.
func (p *Pipeline) BaselineOf(model string) ModelBaseline {
	d, unlock := p.judged()
	defer unlock()
	if m := d.model(model); m != nil {
		return m.export()
	}
	return ModelBaseline{Model: model}
}

// Silence gives nil unless the upstream's output is overdue.
func (p *Pipeline) Silence() *Silence {
	d, unlock := p.judged()
	defer unlock()
	return d.Silence()
}

// Unfit says whether a load balancer should send the upstream nothing.
func (p *Pipeline) Unfit() bool {
	d, unlock := p.judged()
	defer unlock()
	return d.Unfit()
}

// TrialPause is the time with no work after which an unfit upstream is tried again.
func (p *Pipeline) TrialPause() time.Duration { return request.Span(trialWindows * p.window.Seconds()) }

// SetLimits replaces the default limits and those of single models.
func (p *Pipeline) SetLimits(defaults Limits, byModel map[string]Limits) {
	d, unlock := p.judged()
	defer unlock()
	d.SetLimits(defaults, byModel)
	p.shareUsual(true)
}

// Baselines returns a copy of what the detector has learned.
func (p *Pipeline) Baselines() Baselines {
	d, unlock := p.judged()
	defer unlock()
	return d.Baselines()
}

// Restore takes over stored baselines, and gives their models a label at once.
func (p *Pipeline) Restore(baselines Baselines, now time.Time) {
	d, unlock := p.judged()
	defer unlock()
	models := d.Restore(baselines)
	p.mu.Lock()
	for _, model := range models {
		p.admit(model, now)
	}
	p.mu.Unlock()
	p.followRoster()
}

// Restarted says that the engine may have started anew, as it has where its sidecar starts with a baseline.
func (p *Pipeline) Restarted(now time.Time) {
	d, unlock := p.judged()
	defer unlock()
	d.Restarted(now)
}

// HoldTo holds a model, once it has a label, to the past of a replica that it has replaced.
func (p *Pipeline) HoldTo(model string, past *Past, now time.Time) {
	p.mu.Lock()
	p.admit(model, now)
	p.mu.Unlock()
	d, unlock := p.judged()
	defer unlock()
	if d.model(model) != nil {
		d.HoldTo(model, past)
	}
}

// Past gives what a replica that follows this one is to be held to, or nil.
func (p *Pipeline) Past(model string) (past *Past) {
	d, unlock := p.judged()
	defer unlock()
	if d.model(model) != nil {
		past, _ = d.Past(model)
	}
	return past
}

// Reset drops every baseline and returns what was dropped.
func (p *Pipeline) Reset(now time.Time) Baselines {
	d, unlock := p.judged()
	defer unlock()
	old := d.Baselines()
	d.Reset(now)
	p.shareUsual(true)
	return old
}

// InFlight counts the requests between Begin and End.
func (p *Pipeline) InFlight() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tracker.InFlight()
}

// Unjudged says whether, for the last span of time, no reply to a client has shown the model's pace.
// The length of a call that is not streamed is too coarse to count.
func (p *Pipeline) Unjudged(model string, now time.Time, span time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tracker.Untimed(model, now, span)
}

// Starved sets aside a time in which the sidecar did not run.
func (p *Pipeline) Starved(from, to time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tracker.Starved(from, to)
}

// Engine notes a reading of the engine's own metrics, which must not change afterwards.
func (p *Pipeline) Engine(reading *request.EngineReading) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tracker.Engine(reading)
	// A long reply's prompt was counted at its start, but the readings of an idle night are no news of the next record.
	if p.unlogged != nil && (p.unlogged.Seconds < p.window.Seconds() || p.tracker.InFlight() > 0) {
		reading = p.unlogged.Join(reading)
	} else if p.unlogged != nil && p.unlogged.Restarted {
		reading = (&request.EngineReading{Restarted: true}).Join(reading)
	}
	p.unlogged, p.engine = reading, reading.Name
}

// TakeEngine gives the readings since it was last called as one, or nil. In a record, they let a replay reach the same verdicts.
func (p *Pipeline) TakeEngine() *request.EngineReading {
	p.mu.Lock()
	defer p.mu.Unlock()
	reading := p.unlogged
	p.unlogged = nil
	return reading
}

func (p *Pipeline) admit(model string, now time.Time) {
	if !p.leaving[model] && p.models.Admit(model, now) {
		p.tracker.Admit(model, p.unknown)
		p.roster[model] = true
	}
}
