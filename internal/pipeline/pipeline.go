// Package pipeline owns the state of one upstream and joins the phase
// estimator and the detector, for live traffic and for logs alike.
package pipeline

import (
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/labels"
	"github.com/tokenpace/tokenpace/internal/phase"
	"github.com/tokenpace/tokenpace/internal/traffic"
)

// Config sets up a Pipeline.
type Config struct {
	Drift drift.Config
	// EstimateOnly ignores the phases that a server reports.
	EstimateOnly bool
	// VerdictsOnly saves the estimator's work. Records keep the phases that they have.
	VerdictsOnly bool
	// MaxModels bounds the models that have a label and a verdict of their own.
	MaxModels int
	// ModelTTL is how long an unused model keeps them.
	ModelTTL time.Duration
	// Source and Zone, which may be nil for UTC, pick the wording of the evidence.
	Source episode.Source
	Zone   *time.Location
	// OnDrop, if set, is told of each model that loses its label. It must not call the pipeline.
	OnDrop func(model string)
}

// DefaultConfig gives the default settings.
func DefaultConfig() Config {
	return Config{Drift: drift.DefaultConfig(), MaxModels: 32, ModelTTL: 24 * time.Hour}
}

// Pipeline is safe for concurrent use. It does no I/O and never reads a clock.
type Pipeline struct {
	estimateOnly bool
	verdictsOnly bool

	mu        sync.Mutex
	estimator *phase.Estimator
	detector  *drift.Detector
	models    *labels.Set
	inFlight  int
}

// New returns a pipeline that has seen nothing.
func New(cfg Config) *Pipeline {
	p := &Pipeline{estimateOnly: cfg.EstimateOnly, verdictsOnly: cfg.VerdictsOnly, estimator: phase.NewEstimator(), detector: drift.New(cfg.Drift)}
	p.models = labels.NewSet(cfg.MaxModels, cfg.ModelTTL, func(model string) {
		p.detector.Forget(model)
		if cfg.OnDrop != nil {
			cfg.OnDrop(model)
		}
	})
	return p
}

// Tick judges every model and returns the changes of state. Call it each second.
func (p *Pipeline) Tick(now time.Time) []drift.Change {
	p.mu.Lock()
	defer p.mu.Unlock()
	changes := p.detector.Tick(now)
	p.models.Expire(now)
	return changes
}

// Status describes each model that has a label.
func (p *Pipeline) Status() []drift.Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.detector.Status()
}

// InFlight counts the requests between Begin and End.
func (p *Pipeline) InFlight() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.inFlight
}

// Starved sets aside a time in which the sidecar did not run.
func (p *Pipeline) Starved(from, to time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.detector.Starved(from, to)
}

// Engine notes a reading of the engine's own gauges.
func (p *Pipeline) Engine(reading traffic.Engine) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.detector.Engine(reading)
}

// SetLimits replaces the default limits and those of single models.
func (p *Pipeline) SetLimits(defaults drift.Limits, byModel map[string]drift.Limits) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.detector.SetLimits(defaults, byModel)
}

// Baselines returns a copy of what the detector has learned.
func (p *Pipeline) Baselines() drift.Baselines {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.detector.Baselines()
}

// Restore takes over stored baselines, and gives their models a label at once.
func (p *Pipeline) Restore(baselines drift.Baselines, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, model := range p.detector.Restore(baselines) {
		p.admit(model, now)
	}
}

// Reset drops every baseline and returns what was dropped.
func (p *Pipeline) Reset(now time.Time) drift.Baselines {
	p.mu.Lock()
	defer p.mu.Unlock()
	old := p.detector.Baselines()
	p.detector.Reset(now)
	return old
}

func (p *Pipeline) admit(model string, now time.Time) {
	if p.models.Admit(model, now) {
		p.detector.Admit(model)
	}
}

// AppendFindings appends each labelled model's finding. It costs far less than Status.
func (p *Pipeline) AppendFindings(findings []drift.Finding) []drift.Finding {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.detector.AppendFindings(findings)
}

// Unjudged says whether the last span of time brought nothing to judge the model's pace by.
func (p *Pipeline) Unjudged(model string, now time.Time, span time.Duration) bool {
	return p.InFlight() == 0
}
