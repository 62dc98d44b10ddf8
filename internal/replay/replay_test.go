package replay

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/pipeline"
	"github.com/tokenpace/tokenpace/internal/record"
)

// stream has 101 tokens, 50 ms apart.
func stream(id string, after time.Duration, duration float64) *record.Record {
	return &record.Record{
		Start: record.Time{Time: time.Unix(1e9, 0).Add(after)}, Model: "m", Stream: true, Outcome: record.OK, RequestID: id,
		OutputTokens: new(int64(101)), TTFT: new(.25), Decode: new(5.0), Duration: duration,
	}
}

func TestEveryFormOfRecordPlaysAllItsTokens(t *testing.T) {
	for name, change := range map[string]func(*record.Record){
		"no gaps":                    func(*record.Record) {},
		"a gap for each token":       func(r *record.Record) { r.GapsMS = slices.Repeat([]float64{50}, 100) },
		"four tokens an event":       func(r *record.Record) { r.GapsMS = slices.Repeat([]float64{200}, 25) },
		"a stop string":              func(r *record.Record) { r.Held, r.TPOT, r.OutputTokens = new(.1), new(.05), new(int64(103)) },
		"a second, longer choice":    func(r *record.Record) { r.Choices, r.TPOT, r.OutputTokens = 2, new(.05), new(int64(480)) },
		"a pause that was caught up": func(r *record.Record) { r.TimingDisturbed, r.TPOT, r.GapsMS = true, new(.05), []float64{50} },
		"a call held until whole": func(r *record.Record) {
			r.HiddenWork, r.TTFT, r.Held, r.Decode, r.TPOT = true, new(5.25), new(5.0), new(0.0), new(.05)
		},
		"hidden reasoning": func(r *record.Record) { r.HiddenWork, r.OutputTokens, r.TPOT = true, new(int64(900)), new(.05) },
	} {
		p := pipeline.New(pipeline.DefaultConfig())
		r, rec := New(p), stream("a", 0, 20)
		change(rec)
		r.Add(rec)
		r.Finish()
		p.Tick(rec.End().Add(time.Second))
		if s := p.Status()[0]; math.Abs(s.DecodeTokens-100) > 1e-6 || math.Abs(s.DecodeSeconds-5) > 1e-6 {
			t.Errorf("%s: %v tokens in %v s", name, s.DecodeTokens, s.DecodeSeconds)
		}
	}
}

func TestRecordsComeOutInOrderOfEndAcrossALongSilence(t *testing.T) {
	const century = 100 * 365 * 24 * time.Hour
	var ended string
	var states []drift.State
	r := New(pipeline.New(pipeline.DefaultConfig()))
	r.OnRecord = func(rec *record.Record) { ended += rec.RequestID }
	r.OnChange = func(c drift.Change) { states = append(states, c.State) }
	for _, rec := range []*record.Record{stream("a", 0, 9), stream("b", time.Second, 6), stream("c", 2*time.Second, 6), stream("d", century, 6)} {
		r.Add(rec)
	}
	r.Finish()
	if want := []drift.State{drift.Learning, drift.Idle, drift.Learning}; ended != "bcad" || !slices.Equal(states, want) {
		t.Errorf("ended as %s, with the states %v", ended, states)
	}
}
