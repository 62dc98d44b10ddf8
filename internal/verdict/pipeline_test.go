package verdict_test

import (
	"math"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/exporter/labels"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func start() time.Time { return time.Unix(1e9, 0) }

// alone plays a stream with a TTFT of 500 ms on an idle server, which says that prefill took reported seconds.
func alone(p *verdict.Pipeline, at time.Time, reported float64, hidden bool) (*request.Record, verdict.FlightResult) {
	f := p.Begin(request.Arrival{At: at, Model: "m", Stream: true, Choices: 1})
	f.Output(request.Output{At: at.Add(500 * time.Millisecond), Events: 1})
	rec := &request.Record{Model: "m", Stream: true, Outcome: request.OK, InputTokens: new(int64(100)), TTFT: new(.5), Duration: 1, HiddenWork: hidden}
	return rec, f.End(at.Add(time.Second), rec, verdict.PhaseEvidence{Reported: request.Reported{Prefill: &reported}})
}

func TestTheBestEvidenceGivesTheSplit(t *testing.T) {
	for name, c := range map[string]struct {
		estimateOnly, hidden bool
		reported             float64
		source               string
		prefill, selfCheck   float64
	}{
		"a report":                 {reported: .4, source: request.PhasesFromServer, prefill: .4, selfCheck: .25},
		"an ignored report":        {estimateOnly: true, reported: .4, source: request.PhasesEstimated, prefill: .5, selfCheck: .25},
		"an impossible report":     {reported: 9, source: request.PhasesEstimated, prefill: .5},
		"hidden work and a report": {hidden: true, reported: .4, source: request.PhasesFromServer, prefill: .4},
		"hidden work alone":        {hidden: true, reported: -1},
	} {
		cfg := verdict.DefaultPipelineConfig()
		cfg.EstimateOnly = c.estimateOnly
		p := verdict.NewPipeline(cfg)
		// The estimator gives nothing until it has seen such prompts.
		for i := range time.Duration(5) {
			alone(p, start().Add(i*time.Minute), .4, false)
		}
		rec, result := alone(p, start().Add(time.Hour), c.reported, c.hidden)
		if rec.PhaseSource != c.source || request.Value(rec.Prefill) != c.prefill ||
			math.Abs(request.Value(result.EstimateError)-c.selfCheck) > 1e-9 || result.ReportInvalid != (c.reported != .4) {
			t.Errorf("%s: prefill %v from %q, result %+v", name, request.Value(rec.Prefill), rec.PhaseSource, result)
		}
	}
}

func TestALabelIsEarnedAndKeptUntilItsRelease(t *testing.T) {
	cfg, dropped := verdict.DefaultPipelineConfig(), ""
	cfg.OnDrop = func(model string) { dropped = model }
	p := verdict.NewPipeline(cfg)
	refused := p.Begin(request.Arrival{At: start(), Model: "typo", Choices: 1})
	served := p.Begin(request.Arrival{At: start(), Model: "m", Choices: 1})
	if label := refused.End(start(), &request.Record{Outcome: request.Rejected}, verdict.PhaseEvidence{}).Label; label != labels.Other || served.Concurrency != 2 {
		t.Errorf("a refused model has the label %q; concurrency %d", label, served.Concurrency)
	}
	label := served.Finish(start(), &request.Record{Outcome: request.OK}, verdict.PhaseEvidence{}).Label
	p.Tick(start().Add(cfg.ModelTTL))
	if label != "m" || dropped != "" || len(p.Status()) != 1 {
		t.Errorf("label %q, dropped %q", label, dropped)
	}
	served.Release(start())
	p.Tick(start().Add(cfg.ModelTTL))
	if dropped != "m" || len(p.Status()) != 0 {
		t.Errorf("dropped %q, and still judging %v", dropped, p.Status())
	}
}

func TestRequestsDoNotWaitWhileAModelsSeriesAreDropped(t *testing.T) {
	cfg, now := verdict.DefaultPipelineConfig(), time.Unix(1e9, 0)
	var p *verdict.Pipeline
	answer := func() string {
		f := p.Begin(request.Arrival{At: now, Model: "m"})
		return f.End(now, &request.Record{Outcome: request.OK}, verdict.PhaseEvidence{}).Label
	}
	meanwhile := ""
	cfg.OnDrop = func(string) { meanwhile = answer() } // it would never return under the lock that requests take
	p = verdict.NewPipeline(cfg)
	answer()
	now = now.Add(2 * cfg.ModelTTL)
	p.Tick(now)
	if after := answer(); meanwhile != labels.Other || after != "m" {
		t.Errorf("its label was %q while its series were dropped, and %q after", meanwhile, after)
	}
}

func TestTheNextRecordGetsAllReadingsOfItsTimeAndFewOfAnIdleOne(t *testing.T) {
	for inFlight, want := range map[bool]float64{true: 100, false: 10} {
		p := verdict.NewPipeline(verdict.DefaultPipelineConfig())
		if inFlight {
			p.Begin(request.Arrival{At: start(), Model: "m", Stream: true, Choices: 1})
		}
		for i := range time.Duration(100) {
			p.Engine(&request.EngineReading{At: start().Add(2 * i * time.Second), Seconds: 2, Prompts: 1})
		}
		if got := p.TakeEngine().Prompts; got != want {
			t.Errorf("with a request in flight: %v, it gets %g readings", inFlight, got)
		}
	}
}
