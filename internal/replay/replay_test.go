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
		"no gaps":              func(*record.Record) {},
		"a gap for each token": func(r *record.Record) { r.GapsMS = slices.Repeat([]float64{50}, 100) },
		"four tokens an event": func(r *record.Record) { r.GapsMS = slices.Repeat([]float64{200}, 25) },
		"hidden reasoning":     func(r *record.Record) { r.HiddenWork, r.OutputTokens, r.TPOT = true, new(int64(900)), new(.05) },
	} {
		p := pipeline.New(pipeline.DefaultConfig())
		r, rec := New(p), stream("a", 0, 20)
		change(rec)
		r.Add(rec)
		r.Finish()
		if s := p.Status()[0]; math.Abs(s.DecodeTokens-100) > 1e-6 {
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
