package pipeline

import (
	"math"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/labels"
	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/traffic"
)

func start() time.Time { return time.Unix(1e9, 0) }

// alone plays a stream with a TTFT of 500 ms on an idle server, which says that prefill took reported seconds.
func alone(p *Pipeline, at time.Time, reported float64, hidden bool) (*record.Record, Result) {
	f := p.Begin(traffic.Arrival{At: at, Model: "m", Stream: true, Choices: 1})
	f.Output(traffic.Output{At: at.Add(500 * time.Millisecond), Events: 1})
	rec := &record.Record{Model: "m", Stream: true, Outcome: record.OK, InputTokens: new(int64(100)), TTFT: new(.5), Duration: 1, HiddenWork: hidden}
	return rec, f.End(at.Add(time.Second), rec, Evidence{Reported: traffic.Reported{Prefill: &reported}})
}

func TestTheBestEvidenceGivesTheSplit(t *testing.T) {
	for name, c := range map[string]struct {
		estimateOnly, hidden bool
		reported             float64
		source               string
		prefill, selfCheck   float64
	}{
		"a report":                 {reported: .4, source: record.PhasesFromServer, prefill: .4, selfCheck: .25},
		"an ignored report":        {estimateOnly: true, reported: .4, source: record.PhasesEstimated, prefill: .5, selfCheck: .25},
		"an impossible report":     {reported: 9, source: record.PhasesEstimated, prefill: .5},
		"hidden work and a report": {hidden: true, reported: .4, source: record.PhasesFromServer, prefill: .4},
		"hidden work alone":        {hidden: true, reported: -1},
	} {
		cfg := DefaultConfig()
		cfg.EstimateOnly = c.estimateOnly
		p := New(cfg)
		// The estimator gives nothing until it has seen such prompts.
		for i := range time.Duration(5) {
			alone(p, start().Add(i*time.Minute), .4, false)
		}
		rec, result := alone(p, start().Add(time.Hour), c.reported, c.hidden)
		if rec.PhaseSource != c.source || record.Value(rec.Prefill) != c.prefill ||
			math.Abs(record.Value(result.EstimateError)-c.selfCheck) > 1e-9 || result.ReportInvalid != (c.reported != .4) {
			t.Errorf("%s: prefill %v from %q, result %+v", name, record.Value(rec.Prefill), rec.PhaseSource, result)
		}
	}
}

func TestALabelIsEarnedAndKeptUntilItsRelease(t *testing.T) {
	cfg, dropped := DefaultConfig(), ""
	cfg.OnDrop = func(model string) { dropped = model }
	p := New(cfg)
	refused := p.Begin(traffic.Arrival{At: start(), Model: "typo", Choices: 1})
	served := p.Begin(traffic.Arrival{At: start(), Model: "m", Choices: 1})
	if label := refused.End(start(), &record.Record{Outcome: record.Rejected}, Evidence{}).Label; label != labels.Other || served.Concurrency != 2 {
		t.Errorf("a refused model has the label %q; concurrency %d", label, served.Concurrency)
	}
	label := served.Finish(start(), &record.Record{Outcome: record.OK}, Evidence{}).Label
	if p.Tick(start().Add(cfg.ModelTTL)); label != "m" || dropped != "" || len(p.Status()) != 1 {
		t.Errorf("label %q, dropped %q", label, dropped)
	}
	served.Release(start())
	if p.Tick(start().Add(cfg.ModelTTL)); dropped != "m" || len(p.Status()) != 0 {
		t.Errorf("dropped %q, and still judging %v", dropped, p.Status())
	}
}
