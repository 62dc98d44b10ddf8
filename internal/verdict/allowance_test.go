package verdict

import (
	"slices"
	"testing"

	"github.com/tokenpace/tokenpace/internal/load"
)

// Each case is a load of our own that reads as contended unless its allowance is made.
func TestEachAllowanceIsNeeded(t *testing.T) {
	type edit = func(s *load.Sample, step, stalls float64)
	slower := func(factor float64, change func(*load.Sample)) edit {
		return func(s *load.Sample, step, stalls float64) {
			change(s)
			setPace(s, factor*step+stalls)
		}
	}
	cases := map[string]struct{ before, after func(*feed) }{
		"unknown_load": {before: func(f *feed) { f.chained = true }, after: func(f *feed) {
			f.streams = 10
			f.edit = func(s *load.Sample, step, stalls float64) { setPace(s, max(step, 0.016*s.Streams/5.7)+stalls) }
		}},
		"overload": {after: func(f *feed) {
			f.streams, f.arrivals = 40, 20
			f.edit = func(s *load.Sample, _, stalls float64) { setPace(s, 1.6*0.016*s.Streams/5.7+stalls) }
		}},
		"short_reply": {
			before: func(f *feed) { f.noise = 0.08 },
			after: func(f *feed) {
				f.edit = slower(1.27, func(s *load.Sample) { s.Tokens, s.Prefilled, s.PrefillTime = 10, load.Prompts{}, 0 })
				f.promptRate = 0
			},
		},
		"other_models": {after: func(f *feed) { f.edit = slower(1.5, func(s *load.Sample) { s.OtherModels = 0.6 }) }},
		"stall_error": {
			before: func(f *feed) { f.promptRate = 10 },
			after:  func(f *feed) { f.edit = func(s *load.Sample, step, stalls float64) { setPace(s, step+1.4*stalls) } },
		},
		"unknown_prompts": {
			before: func(f *feed) { f.promptRate, f.prompt, f.promptSpread = 4, 1000, 0 },
			after:  func(f *feed) { f.promptRate, f.prompt = 4, 2800 },
		},
		"unfinished_prompt": {after: func(f *feed) { f.edit = slower(1.5, func(s *load.Sample) { s.Unfinished = s.Span / 2 }) }},
		"hidden_queue":      {after: func(f *feed) { f.edit = slower(1.3, func(s *load.Sample) { s.Blurred = true }) }},
		"other_gateway": {
			before: func(f *feed) { f.promptRate = 10 },
			after:  func(f *feed) { f.edit = func(s *load.Sample, step, stalls float64) { setPace(s, step+2.2*stalls) } },
		},
	}
	for _, a := range allowances() {
		name := a.name
		t.Run(name, func(t *testing.T) {
			c, ok := cases[name]
			if !ok {
				t.Fatal("no case needs it")
			}
			for _, without := range [][]string{nil, {name}} {
				partial := name == "other_gateway"
				f := newFeed(func(cfg *Config) { cfg.Without, cfg.PartialVisibility = without, partial })
				if c.before != nil {
					c.before(f)
				}
				c.after(f.run(40))
				f.run(6)
				if partial {
					f.run(40)
				}
				if slices.Contains(f.states, Contended) != (without != nil) {
					t.Errorf("without %v: %v, at last with a ratio of %.2f", without, f.states, f.Status()[0].Finding.Ratio)
				}
			}
		})
	}
}

func TestStreamsThatSlownessPilesUpAreNoExcuse(t *testing.T) {
	for chained, want := range map[bool]State{false: Contended, true: Healthy} {
		f := newFeed(nil)
		f.chained = chained
		f.run(40).streams = 15
		f.edit = func(s *load.Sample, _, stalls float64) { setPace(s, 0.016*s.Streams/5.7+stalls) }
		if got := f.run(4).Status()[0].State; got != want {
			t.Errorf("with clients that wait for their replies %v: %s, want %s", chained, got, want)
		}
	}
}
