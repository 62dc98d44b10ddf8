package verdict

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/load"
)

const testWindow = 12 * time.Second

// feed gives a detector values alone: each second, a census and some samples of a
// server whose step takes 10 ms and 1 ms for each stream, and whose prompts take 40 µs a token.
type feed struct {
	*Detector
	random *rand.Rand
	now    time.Time

	// streams, prompt and promptRate are means, which samples vary about by a half. noise is the deviation of a step.
	streams, prompt, promptRate, noise float64
	// promptSpread is by how much the sizes of prompts vary.
	promptSpread float64
	arrivals     float64
	chained      bool
	// edit changes each sample, whose step and stalls are given in seconds a token.
	edit func(s *load.Sample, step, stalls float64)
	// count changes each census of the model, and wait gives a wait for each second.
	count func(c *load.ModelCensus)
	wait  *load.Wait

	states []State
}

func newFeed(edit func(*Config)) *feed {
	cfg := DefaultConfig()
	cfg.Window, cfg.Limits.Objective.TPOT = testWindow, time.Hour
	if edit != nil {
		edit(&cfg)
	}
	f := &feed{
		Detector: New(cfg), random: rand.New(rand.NewPCG(3, 3)), now: time.Unix(1e9, 0),
		streams: 4, prompt: 1000, promptRate: 2, promptSpread: 1, noise: 0.01, arrivals: 4,
	}
	f.Admit("m")
	return f
}

func (f *feed) about(mean, spread float64) float64 {
	return mean * (1 + spread*(f.random.Float64()-0.5))
}

func (f *feed) sample() *load.Sample {
	const tokens = 200
	streams := f.about(f.streams, 1)
	rate := f.about(f.promptRate, 1)
	prompt := f.about(f.prompt, f.promptSpread)
	step := (0.01 + 0.001*streams) * (1 + f.noise*f.random.NormFloat64())
	stalled := 40e-6 * prompt * rate
	pace := step / (1 - stalled)
	span := tokens * pace
	s := &load.Sample{
		Model: "m", At: f.now, Span: span, Seconds: span, Tokens: tokens, Requests: 1, Streams: streams, Context: 300 * streams,
		Prefilled: load.Prompts{Count: rate * span, Tokens: rate * span * prompt, Squares: rate * span * prompt * prompt}, PrefillTime: stalled * span,
	}
	if f.edit != nil {
		f.edit(s, step, pace-step)
	}
	return s
}

// setPace keeps the sample's prompts for each token.
func setPace(s *load.Sample, pace float64) { s.Span, s.Seconds = s.Tokens*pace, s.Tokens*pace }

func (f *feed) run(windows float64) *feed {
	for range int(windows * testWindow.Seconds()) {
		f.now = f.now.Add(time.Second)
		for range 4 {
			f.Sample(f.sample())
		}
		c := load.Census{At: f.now, Running: f.streams, Arrived: f.arrivals, Models: []load.ModelCensus{
			{Model: "m", Running: f.streams, InFlight: f.streams, DecodeSeconds: f.streams, DecodeTokens: 200, Answered: f.arrivals},
		}}
		if f.chained {
			c.Chained = c.Arrived
		}
		if f.count != nil {
			f.count(&c.Models[0])
		}
		if f.wait != nil {
			f.Wait(f.wait)
		}
		f.Census(&c)
		for _, change := range f.Tick(f.now) {
			f.states = append(f.states, change.State)
		}
	}
	return f
}

func (f *feed) want(t *testing.T, state State, cause Cause) {
	t.Helper()
	if s := f.Status()[0]; s.State != state || s.Cause != cause {
		t.Errorf("%s %s, want %s %s; the states were %v", s.State, s.Cause, state, cause, f.states)
	}
}

func (f *feed) never(t *testing.T, state State) {
	t.Helper()
	if slices.Contains(f.states, state) {
		t.Errorf("it was %s: %v", state, f.states)
	}
}

// read holds one sample against what has been learned.
func (f *feed) read(s *load.Sample, surging bool) reading {
	o, _ := f.observe(s)
	o.surging, o.steady = surging, !surging
	return f.model("m").curve.fit.read(&o, &f.rules)
}

func between(t testing.TB, name string, value *float64, low, high float64) {
	t.Helper()
	if value == nil {
		t.Errorf("%s is not known, want %g to %g", name, low, high)
	} else if *value < low || *value > high {
		t.Errorf("%s = %g, want %g to %g", name, *value, low, high)
	}
}
