package drift

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/traffic"
)

func TestMadeUpModelsLeaveNothingBehind(t *testing.T) {
	s := learned(t)
	d := s.detector
	d.Forget("m")
	for i := range 100_000 {
		name := fmt.Sprint("made-up-", i)
		r := d.Begin(traffic.Arrival{At: s.now, Model: name, Stream: true})
		d.Admit(name)
		d.Output(r, traffic.Output{At: s.now, Events: 1})
		s.now = s.now.Add(time.Millisecond)
		d.Output(r, traffic.Output{At: s.now, Events: 10, Tokens: 10})
		d.End(r, s.now, &record.Record{Outcome: record.OK})
		d.Forget(name)
	}
	if b := d.Baselines(); len(b.Models) != 1 || len(d.Status()) != 0 {
		t.Fatalf("%d baselines and %d models remain", len(b.Models), len(d.Status()))
	}
	d.Admit("m")
	between(t, "baseline on its return", s.status().Baseline, 0.014, 0.019)
}

func TestOutputDoesNotAllocate(t *testing.T) {
	s := learned(t)
	r := s.detector.Begin(traffic.Arrival{At: s.now, Model: "m", Stream: true})
	allocations := testing.AllocsPerRun(100, func() {
		for range 100 {
			s.now = s.now.Add(15 * time.Millisecond)
			s.detector.Output(r, traffic.Output{At: s.now, Events: 1})
		}
	})
	if allocations > 0 {
		t.Errorf("%g allocations in 100 outputs", allocations)
	}
}

// Whatever it is told, the detector's figures are finite and what it stores can be read back.
func TestAnyCallsGiveUsableFigures(t *testing.T) {
	sizes := rapid.SampledFrom([]int64{0, 1, 30, 30, 5000, 1 << 62, -5})
	names := rapid.SampledFrom([]string{"m", "m", "m", "other"})
	rapid.Check(t, func(rt *rapid.T) {
		s := newServer(t, func(c *Config) {
			c.Window = time.Second
			c.PartialVisibility = rapid.Bool().Draw(rt, "partial")
			c.Limits.PinnedTPOT = rapid.SampledFrom([]time.Duration{0, 0, time.Millisecond}).Draw(rt, "pin")
		})
		s.run(rapid.SampledFrom([]float64{0, 3}).Draw(rt, "warm"))
		d, now := s.detector, s.now
		requests := []*Request{d.Begin(traffic.Arrival{At: now, Model: "m"})}
		some := func(rt *rapid.T) *Request { return requests[rapid.IntRange(0, len(requests)-1).Draw(rt, "request")] }
		rt.Repeat(map[string]func(*rapid.T){
			"begin": func(rt *rapid.T) {
				requests = append(requests, d.Begin(traffic.Arrival{
					At: now, Model: names.Draw(rt, "model"), Stream: rapid.Bool().Draw(rt, "stream"),
					Bytes: sizes.Draw(rt, "bytes"), InputTokens: sizes.Draw(rt, "input"), CachedTokens: sizes.Draw(rt, "cached"),
				}))
			},
			"outputs": func(rt *rapid.T) {
				r, gap := some(rt), rapid.SampledFrom([]time.Duration{-time.Millisecond, 0, 1, time.Second, time.Hour}).Draw(rt, "gap")
				for range 6 {
					now = now.Add(gap)
					d.Output(r, traffic.Output{At: now, Events: 1, Tokens: float64(sizes.Draw(rt, "tokens"))})
				}
			},
			"end": func(rt *rapid.T) {
				d.End(some(rt), now, &record.Record{
					Outcome: rapid.SampledFrom(record.Outcomes()).Draw(rt, "outcome"), TTFT: new(float64(sizes.Draw(rt, "ttft"))),
					InputTokens: new(sizes.Draw(rt, "input")), OutputTokens: new(sizes.Draw(rt, "output")),
				})
			},
			"admit":  func(rt *rapid.T) { d.Admit(names.Draw(rt, "model")) },
			"forget": func(rt *rapid.T) { d.Forget(names.Draw(rt, "model")) },
			"": func(rt *rapid.T) {
				now = now.Add(time.Second)
				text, err := json.Marshal([]any{d.Tick(now), d.Status()})
				if err != nil || strings.Contains(string(text), "NaN") || strings.Contains(string(text), "Inf") {
					rt.Fatal(err, string(text))
				}
				if err := d.Baselines().Validate(); err != nil {
					rt.Fatal(err)
				}
			},
		})
	})
}

func BenchmarkOutput(b *testing.B) {
	s := learned(b)
	r := s.detector.Begin(traffic.Arrival{At: s.now, Model: "m", Stream: true})
	for b.Loop() {
		s.now = s.now.Add(15 * time.Millisecond)
		s.detector.Output(r, traffic.Output{At: s.now, Events: 1})
	}
}

func BenchmarkTick(b *testing.B) {
	s := learned(b, func(c *Config) { c.Window = 30 * time.Second })
	s.detector.Held(s.detector.Begin(traffic.Arrival{At: s.now, Model: "m", Stream: true}))
	for b.Loop() {
		s.now = s.now.Add(time.Second)
		s.detector.Tick(s.now)
	}
}
