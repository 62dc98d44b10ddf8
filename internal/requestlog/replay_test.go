package requestlog

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// stream has 101 tokens, 50 ms apart.
func stream(id string, after time.Duration, duration float64) *request.Record {
	return &request.Record{
		Start: request.Time{Time: time.Unix(1e9, 0).Add(after)}, Model: "m", Stream: true, Outcome: request.OK, RequestID: id,
		OutputTokens: new(int64(101)), TTFT: new(.25), Decode: new(5.0), Duration: duration,
	}
}

func TestEveryFormOfRecordPlaysAllItsTokens(t *testing.T) {
	for name, change := range map[string]func(*request.Record){
		"no gaps":              func(*request.Record) {},
		"a gap for each token": func(r *request.Record) { r.GapsMS = slices.Repeat([]float64{50}, 100) },
		"four tokens an event": func(r *request.Record) { r.GapsMS = slices.Repeat([]float64{200}, 25) },
		"a stop string": func(r *request.Record) {
			r.Held = new(.1)
			r.TPOT = new(.05)
			r.OutputTokens = new(int64(103))
		},
		"a second, longer choice": func(r *request.Record) {
			r.Choices = 2
			r.TPOT = new(.05)
			r.OutputTokens = new(int64(480))
		},
		"a pause that was caught up": func(r *request.Record) { r.TimingDisturbed, r.TPOT, r.GapsMS = true, new(.05), []float64{50} },
		"a call held until whole": func(r *request.Record) {
			r.HiddenWork = true
			r.TTFT = new(5.25)
			r.Held = new(5.0)
			r.Decode = new(0.0)
			r.TPOT = new(.05)
		},
		"hidden reasoning": func(r *request.Record) {
			r.HiddenWork = true
			r.OutputTokens = new(int64(900))
			r.TPOT = new(.05)
		},
	} {
		p := verdict.NewPipeline(verdict.DefaultPipelineConfig())
		r, rec := NewReplayer(p), stream("a", 0, 20)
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
	var states []verdict.State
	r := NewReplayer(verdict.NewPipeline(verdict.DefaultPipelineConfig()))
	r.OnRecord = func(rec *request.Record) { ended += rec.RequestID }
	r.OnChange = func(c verdict.Change) { states = append(states, c.State) }
	for _, rec := range []*request.Record{stream("a", 0, 9), stream("b", time.Second, 6), stream("c", 2*time.Second, 6), stream("d", century, 6)} {
		r.Add(rec)
	}
	r.Finish()
	if want := []verdict.State{verdict.Learning, verdict.Idle, verdict.Learning}; ended != "bcad" || !slices.Equal(states, want) {
		t.Errorf("ended as %s, with the states %v", ended, states)
	}
}

func TestAHangIsReplayedFromItsLongestGapAlone(t *testing.T) {
	r := NewReplayer(verdict.NewPipeline(verdict.DefaultPipelineConfig()))
	var causes []verdict.Cause
	r.OnChange = func(c verdict.Change) { causes = append(causes, c.Cause) }
	for i := range 300 {
		after := time.Duration(2*i) * time.Second
		rec := stream("", after, 5.25)
		switch {
		case i >= 200:
			rec = stream("", after+205*time.Second, 5.25)
		case i >= 197:
			rec.Decode, rec.MaxGap, rec.Duration = new(205.0), new(200.0), 205.25
		}
		r.Add(rec)
	}
	r.Finish()
	if want := []verdict.Cause{"", "", verdict.Stalled, ""}; !slices.Equal(causes, want) {
		t.Errorf("%q", causes)
	}
}
