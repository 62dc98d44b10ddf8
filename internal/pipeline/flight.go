package pipeline

import (
	"math"
	"time"

	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/labels"
	"github.com/tokenpace/tokenpace/internal/phase"
	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/traffic"
)

// Flight is one request between Begin and End.
type Flight struct {
	pipeline  *Pipeline
	estimator *phase.Request
	detector  *drift.Request
	model     string
	label     string
	proven    bool // the server has produced something for this model name

	// Concurrency counts the requests in flight at t0, this one included.
	Concurrency int
}

// Evidence is what is known of a request's phases besides its own timing.
type Evidence struct {
	Reported phase.Reported
	// RoundTrip to the upstream; 0 if unknown.
	RoundTrip time.Duration
	// Unreachable means that the upstream gave no answer at all.
	Unreachable bool
}

// Result is what End found besides the phases that it wrote into the record.
type Result struct {
	// Label is the model's label: its name, or labels.Other.
	Label string
	// ReportInvalid says that some of the server's figures were set aside.
	ReportInvalid bool
	// EstimateError is |estimate − report| ÷ report for prefill, where both exist.
	EstimateError *float64
}

// Begin notes a request at t0.
func (p *Pipeline) Begin(arrival traffic.Arrival) *Flight {
	p.mu.Lock()
	defer p.mu.Unlock()
	f := &Flight{pipeline: p, model: arrival.Model, detector: p.detector.Begin(arrival)}
	if !p.verdictsOnly {
		f.estimator = p.estimator.Begin(arrival)
	}
	f.label = p.models.Hold(f.model)
	p.inFlight++
	f.Concurrency = p.inFlight
	return f
}

// Label is the model's label for now: its name, or labels.Other.
func (f *Flight) Label() string {
	f.pipeline.mu.Lock()
	defer f.pipeline.mu.Unlock()
	return f.label
}

// Output notes the progress of the first choice.
func (f *Flight) Output(output traffic.Output) {
	p := f.pipeline
	p.mu.Lock()
	defer p.mu.Unlock()
	f.prove(output.At)
	if !p.verdictsOnly {
		p.estimator.Output(f.estimator, output)
	}
	p.detector.Output(f.detector, output)
}

// Held says that the stream is waiting for its client.
func (f *Flight) Held() {
	f.pipeline.mu.Lock()
	defer f.pipeline.mu.Unlock()
	f.pipeline.detector.Held(f.detector)
}

// End is Finish and Release together.
func (f *Flight) End(at time.Time, rec *record.Record, evidence Evidence) Result {
	defer f.Release(at)
	return f.Finish(at, rec, evidence)
}

// Release lets the model's label expire. Until then, no series under it is forgotten.
func (f *Flight) Release(at time.Time) {
	f.pipeline.mu.Lock()
	defer f.pipeline.mu.Unlock()
	f.pipeline.models.Release(f.label, at)
}

// Finish notes the end of the request and replaces the phases in its record.
func (f *Flight) Finish(at time.Time, rec *record.Record, evidence Evidence) Result {
	p := f.pipeline
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inFlight--
	if rec.Outcome == record.OK {
		f.prove(at)
	}
	defer p.detector.End(f.detector, at, rec)
	var result Result
	if !p.verdictsOnly {
		result = f.split(at, rec, evidence)
	}
	result.Label = f.label
	return result
}

// prove lets the model earn its label, so that names which a server refuses never get one.
func (f *Flight) prove(now time.Time) {
	if !f.proven && f.label == labels.Other {
		f.pipeline.admit(f.model, now)
		f.label = f.pipeline.models.Hold(f.model)
	}
	f.proven = true
}

func (f *Flight) split(at time.Time, rec *record.Record, evidence Evidence) Result {
	p := f.pipeline
	rec.Transit, rec.ModelLoad, rec.Queue, rec.Prefill, rec.PhaseSource = nil, nil, nil, nil, ""
	reported, whole := evidence.Reported.Check(rec)
	result := Result{ReportInvalid: !whole}
	transit := evidence.RoundTrip
	if !p.estimateOnly {
		transit = reported.Transit(rec, transit)
	}

	estimate, estimated := p.estimator.End(f.estimator, at, rec, transit)
	estimated = estimated && rec.TTFT != nil && !rec.HiddenWork
	if truth := record.Value(reported.Prefill); estimated && truth > 0 {
		result.EstimateError = new(math.Abs(estimate.Seconds()-truth) / truth)
	}
	switch {
	case reported.Splits() && !p.estimateOnly:
		phase.ApplyReported(rec, reported, transit)
	case estimated:
		phase.ApplyEstimate(rec, estimate, transit)
	}
	return result
}

// Progress notes what a stream has shown besides its first choice's output.
func (f *Flight) Progress(traffic.Progress) {}

// Rename gives the model that the reply names, where the request named none.
func (f *Flight) Rename(string) {}
