package sidecar

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/exporter"
	"github.com/tokenpace/tokenpace/internal/baseline"
	"github.com/tokenpace/tokenpace/internal/config"
	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

const saveEvery = time.Minute

// judge gives the verdicts on one engine. It must be safe for concurrent use.
type judge interface {
	baseline.Source
	Tick(now time.Time) []verdict.Change
	Status() []verdict.Status
	SetLimits(defaults verdict.Limits, byModel map[string]verdict.Limits)
}

// target is one engine's state.
type target struct {
	// instance names a replica among several; it is empty for a sidecar's upstream.
	instance string
	judge    judge
	// engine gives the engine's own gauges; nil where they are not read.
	engine func() exporter.Engine
	// hardware tells apart replicas that are not to be compared; nil for a sidecar.
	hardware func() string
	keeper   *baseline.Keeper
}

// addTarget gives a target its settings and stored baselines, and a place in every output.
func (p *process) addTarget(t *target) (err error) {
	o := &p.options
	dir := o.StateDir
	if dir != "" && t.instance != "" {
		dir = filepath.Join(dir, replicaDir(t.instance))
	}
	p.targetsMu.Lock()
	defer p.targetsMu.Unlock()
	t.configure(p.config.Load())
	t.keeper, err = baseline.Open(baseline.Options{Dir: dir, ID: o.BaselineID, SeedFile: o.BaselineSeed, Logger: o.Logger}, t.judge, time.Now())
	if err != nil {
		return err
	}
	place, _ := slices.BinarySearchFunc(p.targets, t, func(a, b *target) int { return strings.Compare(a.instance, b.instance) })
	p.targets = slices.Insert(slices.Clone(p.targets), place, t)
	return nil
}

// replicaDir names a folder that stays inside the state directory, and within a file system's bound on names.
func replicaDir(instance string) string {
	const longest = 100
	name := url.QueryEscape(instance)
	if len(name) > longest {
		digest := sha256.Sum256([]byte(instance))
		name = fmt.Sprintf("%s-%x", name[:longest], digest[:8])
	}
	return "replica-" + name
}

// removeTarget saves what a target has learned, and takes it out of every output.
func (p *process) removeTarget(t *target) {
	p.save(t)
	_ = t.keeper.Close()
	p.targetsMu.Lock()
	defer p.targetsMu.Unlock()
	p.targets = slices.DeleteFunc(slices.Clone(p.targets), func(other *target) bool { return other == t })
}

func (p *process) listTargets() []*target {
	p.targetsMu.Lock()
	defer p.targetsMu.Unlock()
	return p.targets
}

func (p *process) applyConfig(cfg *config.Config) {
	p.targetsMu.Lock()
	defer p.targetsMu.Unlock()
	for _, t := range p.targets {
		t.configure(cfg)
	}
	p.config.Store(cfg)
}

func (t *target) configure(cfg *config.Config) {
	byModel := map[string]verdict.Limits{}
	for model, settings := range cfg.Models {
		byModel[model] = settings.VerdictLimits()
	}
	t.judge.SetLimits(cfg.Defaults.VerdictLimits(), byModel)
}

// judgeTargets hands every target's verdicts to the outputs. It is called each second.
func (p *process) judgeTargets(now time.Time) {
	var models []verdict.Status
	var changes []verdict.Change
	for _, t := range p.listTargets() {
		changes = append(changes, t.judge.Tick(now)...)
		models = append(models, t.judge.Status()...)
	}
	episode.WordChanges(changes, p.source)
	episodes := p.board.AddTick(now, models, changes)
	if p.notifier != nil {
		p.notifier.Update(now, episodes)
	}
	for i := range episodes {
		if e := &episodes[i]; !e.Ongoing {
			p.options.Logger.Info("episode ended", append(subject(e.Instance, e.Model, e.State, e.Cause), "lasted", e.Length().Round(time.Second), "summary", e.Summary)...)
		}
	}
	for _, change := range changes {
		p.options.Logger.Info("state changed", append(subject(change.Finding.Instance, change.Model, change.State, change.Cause), "evidence", change.Evidence)...)
		if p.options.OnChange != nil {
			p.options.OnChange(change)
		}
	}
}

// subject gives the attributes that say what a line of the log is about.
func subject(instance, model string, state verdict.State, cause verdict.Cause) (attributes []any) {
	if instance != "" {
		attributes = append(attributes, "instance", instance)
	}
	attributes = append(attributes, "model", model, "state", state)
	if cause != "" {
		attributes = append(attributes, "cause", cause)
	}
	return attributes
}

func (p *process) readTargets(reading exporter.Reading) {
	for _, t := range p.listTargets() {
		replica := reading.Of(t.instance)
		replica.BaselineID(p.baselineID(t))
		if t.engine != nil {
			replica.Engine(t.engine())
		}
		for _, status := range t.judge.Status() {
			replica.Verdict(&status)
		}
	}
}

func (p *process) baselineID(t *target) string {
	id := p.options.BaselineID
	if t.hardware != nil {
		id = strings.Trim(id+"/"+t.hardware(), "/")
	}
	return cmp.Or(id, baseline.DefaultID)
}

func (p *process) keepState(ctx context.Context) {
	if p.options.StateDir == "" {
		return
	}
	p.metrics.ExportFailures.Add(0, "state")
	saveAll := func() {
		for _, t := range p.listTargets() {
			p.save(t)
		}
	}
	// A short window learns quickly, so it is saved as quickly.
	p.every(ctx, min(saveEvery, p.options.Pipeline.Detector.Window), saveAll)
	p.safely(saveAll)
}

func (p *process) save(t *target) {
	if err := t.keeper.Save(); err != nil {
		p.metrics.ExportFailures.Add(1, "state")
		p.warnIf("cannot save the baselines", err)
	}
}
