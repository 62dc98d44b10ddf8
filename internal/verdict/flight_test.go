package verdict_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func TestTokensDoNotWaitForTheDetector(t *testing.T) {
	s := learned(t)
	s.pipeline.DetectorLock().Lock()
	defer s.pipeline.DetectorLock().Unlock()
	f := s.pipeline.Begin(request.Arrival{At: s.now, Model: "new", Stream: true})
	f.Output(request.Output{At: s.now, Events: 1})
	if label := f.End(s.now, &request.Record{Outcome: request.OK}, verdict.PhaseEvidence{}).Label; label != "new" {
		t.Errorf("label %q", label)
	}
}

func TestAReplyMayNameTheModel(t *testing.T) {
	p := verdict.NewPipeline(verdict.DefaultPipelineConfig())
	f := p.Begin(request.Arrival{At: start(), Stream: true})
	f.Rename("named")
	f.Output(request.Output{At: start().Add(time.Second), Events: 1})
	f.Output(request.Output{At: start().Add(2 * time.Second), Events: 1})
	p.Tick(start().Add(2 * time.Second))
	if s := p.Status(); f.Label() != "named" || len(s) != 1 || s[0].Model != "named" || s[0].DecodeTokens != 1 {
		t.Errorf("label %q, status %+v", f.Label(), s)
	}
}

func TestOutputDoesNotAllocate(t *testing.T) {
	s := learned(t)
	r := s.pipeline.Begin(request.Arrival{At: s.now, Model: "m", Stream: true})
	allocations := testing.AllocsPerRun(100, func() {
		for range 100 {
			s.now = s.now.Add(15 * time.Millisecond)
			r.Output(request.Output{At: s.now, Events: 1})
		}
	})
	if allocations > 0 {
		t.Errorf("%g allocations in 100 outputs", allocations)
	}
}

// Whatever it is told, the detector's figures are finite and what it stores can be read back.
func TestAnyCallsGiveUsableFigures(t *testing.T) {
	sizes := rapid.SampledFrom([]int64{0, 1, 30, 30, 5000, 1 << 62, -5})
	names := rapid.SampledFrom([]string{"m", "m", "m", "a", "b", "c", "d"})
	rapid.Check(t, func(rt *rapid.T) {
		s := newServer(t, func(c *verdict.Config) {
			c.Window = time.Second
			c.PartialVisibility = rapid.Bool().Draw(rt, "partial")
			c.Limits.PinnedTPOT = rapid.SampledFrom([]time.Duration{0, 0, time.Millisecond}).Draw(rt, "pin")
		})
		s.run(rapid.SampledFrom([]float64{0, 3}).Draw(rt, "warm"))
		d, now := s.pipeline, s.now
		requests := []*verdict.Flight{d.Begin(request.Arrival{At: now, Model: "m"})}
		some := func(rt *rapid.T) *verdict.Flight {
			return requests[rapid.IntRange(0, len(requests)-1).Draw(rt, "request")]
		}
		rt.Repeat(map[string]func(*rapid.T){
			"begin": func(rt *rapid.T) {
				requests = append(requests, d.Begin(request.Arrival{
					At: now, Model: names.Draw(rt, "model"), Stream: rapid.Bool().Draw(rt, "stream"),
					MayHold: rapid.Bool().Draw(rt, "may hold"), Choices: rapid.IntRange(0, 3).Draw(rt, "choices"),
					Bytes: sizes.Draw(rt, "bytes"), InputTokens: sizes.Draw(rt, "input"), CachedTokens: sizes.Draw(rt, "cached"),
				}))
			},
			"outputs": func(rt *rapid.T) {
				r := some(rt)
				gap := rapid.SampledFrom([]time.Duration{-time.Millisecond, 0, 1, time.Second, time.Hour}).Draw(rt, "gap")
				for range 6 {
					now = now.Add(gap)
					r.Output(request.Output{At: now, Events: 1, Tokens: float64(sizes.Draw(rt, "tokens")), Held: rapid.Bool().Draw(rt, "held")})
				}
			},
			"end": func(rt *rapid.T) {
				some(rt).Finish(now, &request.Record{
					TPOT: rapid.SampledFrom([]*float64{nil, new(0.0), new(0.01)}).Draw(rt, "tpot"), CachedTokens: new(sizes.Draw(rt, "cached")),
					Outcome: rapid.SampledFrom(request.Outcomes()).Draw(rt, "outcome"), TTFT: new(float64(sizes.Draw(rt, "ttft"))),
					InputTokens: new(sizes.Draw(rt, "input")), OutputTokens: new(sizes.Draw(rt, "output")),
				}, verdict.PhaseEvidence{})
			},
			"progress": func(rt *rapid.T) {
				some(rt).Progress(request.Progress{At: now, Seen: rapid.IntRange(0, 3).Draw(rt, "seen"), Ended: rapid.IntRange(0, 3).Draw(rt, "ended")})
			},
			"gauges": func(rt *rapid.T) {
				d.Engine(&request.EngineReading{At: now, Running: float64(sizes.Draw(rt, "running")), Waiting: new(float64(sizes.Draw(rt, "waiting")))})
			},
			"": func(rt *rapid.T) {
				now = now.Add(time.Second)
				text, err := json.Marshal([]any{d.Tick(now), d.Status()})
				if err != nil || strings.Contains(string(text), "NaN") || strings.Contains(string(text), "Inf") {
					rt.Fatal(err, string(text))
				}
				for _, b := range d.Baselines().Models {
					if err := b.Validate(); err != nil {
						rt.Fatal(err)
					}
				}
			},
		})
	})
}

func BenchmarkOutput(b *testing.B) {
	s := learned(b)
	r := s.pipeline.Begin(request.Arrival{At: s.now, Model: "m", Stream: true})
	for b.Loop() {
		s.now = s.now.Add(15 * time.Millisecond)
		r.Output(request.Output{At: s.now, Events: 1})
	}
}

func BenchmarkTick(b *testing.B) {
	s := learned(b, func(c *verdict.Config) { c.Window = 30 * time.Second })
	s.pipeline.Begin(request.Arrival{At: s.now, Model: "m", Stream: true}).Held()
	for b.Loop() {
		s.now = s.now.Add(time.Second)
		s.pipeline.Tick(s.now)
	}
}
