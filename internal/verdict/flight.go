package verdict

import (
	"math"
	"time"

	"github.com/tokenpace/tokenpace/exporter/labels"
	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/phase"
	"github.com/tokenpace/tokenpace/internal/request"
)

// Flight is one request between Begin and End.
type Flight struct {
	pipeline  *Pipeline
	estimator *phase.Request
	tracked   *load.Request
	start     time.Time
	model     string
	label     string
	proven    bool // the server has produced something for this model name

	// Concurrency counts the requests in flight at t0, this one included.
	Concurrency int
}

// PhaseEvidence is what is known of a request's phases besides its own timing.
type PhaseEvidence struct {
	Reported request.Reported
	// RoundTrip to the upstream; 0 if unknown.
	RoundTrip time.Duration
}

// FlightResult is what End found besides the phases that it wrote into the record.
type FlightResult struct {
	// Label is the model's label: its name, or labels.Other.
	Label string
	// ReportInvalid says that some of the server's figures were set aside.
	ReportInvalid bool
	// EstimateError is |estimate − report| ÷ report for prefill, where both exist.
	EstimateError *float64
}

// Begin notes a request at t0.
func (p *Pipeline) Begin(arrival request.Arrival) *Flight {
	p.mu.Lock()
	defer p.mu.Unlock()
	f := &Flight{pipeline: p, start: arrival.At, model: arrival.Model, label: p.models.Hold(arrival.Model)}
	f.tracked = p.tracker.Begin(arrival, p.estimator.Sizes().TokensIn(arrival.Model, arrival.Bytes))
	if !p.verdictsOnly {
		f.estimator = p.estimator.Begin(arrival)
	}
	f.Concurrency = p.tracker.InFlight()
	return f
}

// Rename gives the model that the reply names, where the request named none.
func (f *Flight) Rename(model string) {
	p := f.pipeline
	p.mu.Lock()
	defer p.mu.Unlock()
	p.models.Release(f.label, f.start)
	f.model, f.label, f.proven = model, p.models.Hold(model), false
	p.tracker.Rename(f.tracked, model)
}

// Label is the model's label for now: its name, or labels.Other.
func (f *Flight) Label() string {
	f.pipeline.mu.Lock()
	defer f.pipeline.mu.Unlock()
	return f.label
}

// Output notes the progress of the first choice.
func (f *Flight) Output(output request.Output) {
	p := f.pipeline
	p.mu.Lock()
	defer p.mu.Unlock()
	f.prove(output.At)
	if !p.verdictsOnly {
		p.estimator.Output(f.estimator, output)
	}
	p.tracker.Output(f.tracked, output)
}

// Progress notes what a stream has shown besides its first choice's output.
func (f *Flight) Progress(progress request.Progress) {
	p := f.pipeline
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.verdictsOnly {
		p.estimator.Progress(f.estimator, progress)
	}
	p.tracker.Progress(f.tracked, progress)
}

// Held says that the stream is waiting for its client.
func (f *Flight) Held() {
	f.pipeline.mu.Lock()
	defer f.pipeline.mu.Unlock()
	f.pipeline.tracker.ClientLags(f.tracked)
}

// End is Finish and Release together.
func (f *Flight) End(at time.Time, rec *request.Record, evidence PhaseEvidence) FlightResult {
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
func (f *Flight) Finish(at time.Time, rec *request.Record, evidence PhaseEvidence) FlightResult {
	p := f.pipeline
	p.mu.Lock()
	defer p.mu.Unlock()
	if rec.Outcome == request.OK {
		f.prove(at)
	} else if f.label == labels.Other {
		f.noteFailure(at, rec)
	}
	p.estimator.Sizes().Learn(rec)
	defer p.tracker.End(f.tracked, at, rec)
	var result FlightResult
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

// noteFailure lets a model that only ever fails earn its label too, by failing several times, or by hanging.
// A name that the server rejects does not fail, and one that is made up each time does not recur.
func (f *Flight) noteFailure(now time.Time, rec *request.Record) {
	const enough, maxUnproven = 3, 256
	p := f.pipeline
	earlier := p.unproven[f.model]
	all := earlier
	all.Count(rec)
	switch {
	case rec.Outcome == request.Rejected:
		delete(p.unproven, f.model)
	case rec.Outcome == request.Cancelled && p.tracker.Hangs():
		f.prove(now)
	case all.Failed.Total() >= enough:
		delete(p.unproven, f.model)
		f.prove(now)
		p.tracker.Missed(f.model, &earlier)
	case all.Failed.Total() > 0:
		if len(p.unproven) >= maxUnproven {
			clear(p.unproven)
		}
		p.unproven[f.model] = all
	}
}

func (f *Flight) split(at time.Time, rec *request.Record, evidence PhaseEvidence) FlightResult {
	p := f.pipeline
	rec.Transit = nil
	rec.ModelLoad = nil
	rec.Queue = nil
	rec.Prefill = nil
	rec.PhaseSource, rec.PhasesRough = "", false
	reported, whole := evidence.Reported.Check(rec)
	result := FlightResult{ReportInvalid: !whole}
	transit := evidence.RoundTrip
	if !p.estimateOnly {
		transit = reported.Transit(rec, transit)
	}

	estimate, estimated := p.estimator.End(f.estimator, at, rec, transit)
	estimated = estimated && rec.TTFT != nil
	if truth := request.Value(reported.Prefill); estimated && truth > 0 {
		result.EstimateError = new(math.Abs(estimate.Seconds()-truth) / truth)
	}
	switch {
	case reported.Splits() && !p.estimateOnly:
		phase.ApplyReported(rec, reported, transit)
	case estimated:
		phase.ApplyEstimate(rec, estimate, transit)
		rec.PhasesRough = f.estimator.Rough()
	}
	return result
}
