package profile

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// server takes 20 ms, 1 ms a stream and 0.1 ms for each prompt token that a decoded token meets.
type server struct {
	speed, streams, prompts float64
	// spread is by what share the prompts vary, and noise the pace.
	spread, noise float64
	seconds       int
}

func (s server) profile(seed uint64) *Profile {
	random, p := rand.New(rand.NewPCG(seed, 0)), &Profile{}
	for second := range s.seconds {
		terms := Terms{s.streams * (0.5 + random.Float64()), s.prompts * (1 + s.spread*(2*random.Float64()-1))}
		pace := s.speed * (0.02 + 0.001*terms[0] + 0.0001*terms[1]) * math.Exp(s.noise*random.NormFloat64())
		p.Add(&Point{At: time.Unix(int64(second), 0), Seconds: pace, Weight: 1, Requests: 1, Terms: terms, Instruments: terms})
	}
	return p
}

func TestCompare(t *testing.T) {
	usual := server{speed: 1, streams: 10, prompts: 50, spread: 0.5, noise: 0.03, seconds: 600}
	for name, c := range map[string]struct {
		change func(before, after *server)
		ratio  float64
		whyNot string
	}{
		"faster under more load":       {func(_, s *server) { s.speed, s.streams = 0.85, 20 }, 0.85, ""},
		"slower with shorter prompts":  {func(_, s *server) { s.speed, s.prompts = 1.3, 10 }, 1.3, ""},
		"the same with longer prompts": {func(_, s *server) { s.prompts = 200 }, 1, ""},
		"at another load altogether":   {func(_, s *server) { s.streams = 80 }, 0, "same load"},
		"for a moment":                 {func(_, s *server) { s.seconds = 3 }, 0, "too few"},
		"with a wild pace":             {func(_, s *server) { s.seconds, s.noise = 30, 0.6 }, 0, "varies too much"},
		"with prompts of another size, whose cost never showed": {func(before, s *server) {
			before.spread, s.spread, s.prompts = 0, 0, 200
			before.noise, s.noise = 0.2, 0.2
		}, 0, ""},
	} {
		before, after := usual, usual
		c.change(&before, &after)
		got := Compare(Pair{before.profile(1), after.profile(2)})
		if c.ratio == 0 && c.whyNot == "" {
			// It may give a ratio, but must not be sure of a change.
			if got.Slowdown > 0 && got.SlowdownInterval[0] > 1 {
				t.Errorf("%s: got %+v", name, got)
			}
			continue
		}
		covered := got.SlowdownInterval[0] <= c.ratio && c.ratio <= got.SlowdownInterval[1]
		if math.Abs(got.Slowdown-c.ratio) > 0.02 || !covered || !strings.Contains(got.NotCompared, c.whyNot) || got.TTFTRatio != 0 {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestAProfileIsBoundedAndMergesInAnyOrder(t *testing.T) {
	long := server{speed: 1, streams: 10, noise: 0.03, seconds: 100_000}.profile(1)
	short := server{speed: 1.1, streams: 10, noise: 0.03, seconds: 100}.profile(2)
	var one, other Profile
	one.Merge(long)
	one.Merge(short)
	other.Merge(short)
	other.Merge(long)
	got := Compare(Pair{&one, &other})
	if len(long.blocks) > maxBlocks || one.Points() != 100_100 || math.Abs(got.Slowdown-1) > 1e-9 {
		t.Errorf("%d blocks, %d points, %+v", len(long.blocks), one.Points(), got)
	}
}
