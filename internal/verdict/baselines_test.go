package verdict

import (
	"math"
	"slices"
	"testing"

	"github.com/tokenpace/tokenpace/internal/load"
)

func TestKeptBaselinesAreBounded(t *testing.T) {
	d := newFeed(nil).run(10).Detector
	baseline := d.Baselines().Models[0]
	for i := range 3 * maxKept {
		baseline.Model = string(rune('A' + i))
		d.Restore(Baselines{[]ModelBaseline{baseline}})
		d.Admit(baseline.Model)
		d.Forget(baseline.Model)
	}
	if n := len(d.Baselines().Models); n > maxKept+1 {
		t.Errorf("%d baselines", n)
	}
}

func TestValidate(t *testing.T) {
	d := newFeed(nil).run(10).Detector
	for name, damage := range map[string]func(*ModelBaseline){
		"no pace":         func(b *ModelBaseline) { b.Cells[0].Means[TermPace] = 0 },
		"no weight":       func(b *ModelBaseline) { b.Cells[0].Weight = 0 },
		"infinite":        func(b *ModelBaseline) { b.Cells[0].Scatter[3] = math.Inf(1) },
		"out of order":    func(b *ModelBaseline) { slices.Reverse(b.Cells) },
		"negative usual":  func(b *ModelBaseline) { b.Usual.Seconds = -1 },
		"negative prompt": func(b *ModelBaseline) { b.FirstTokens = []FirstToken{{-1, 1, 1}} },
		"negative hour":   func(b *ModelBaseline) { b.Hours[3].Tokens = -1 },
	} {
		b := d.Baselines()
		damage(&b.Models[0])
		if b.Models[0].Validate() == nil || len(New(DefaultConfig()).Restore(b)) > 0 {
			t.Errorf("%s: accepted", name)
		}
	}
	if err := d.Baselines().Models[0].Validate(); err != nil {
		t.Errorf("a copy shares memory with the detector: %v", err)
	}
}

func TestOneBurstDoesNotSetTheRoom(t *testing.T) {
	f := newFeed(nil)
	start := func(streams float64) { f.Wait(&load.Wait{Model: "m", Beside: load.Occupancy{Streams: streams}}) }
	for i := range 20 {
		start(8)
		if i == 10 {
			start(44)
		}
		f.run(0.25)
	}
	between(t, "room", &f.Baselines().Models[0].Room.Streams, 8, 8)
}

func TestOnlyALastingChangeLowersTheTimeToAFirstToken(t *testing.T) {
	f := newFeed(nil)
	prompts := func(seconds float64, windows int) *float64 {
		for range windows {
			for range 5 {
				f.FirstToken(&load.FirstToken{Model: "m", Tokens: 4000, Seconds: seconds})
			}
			f.run(1)
		}
		return &f.Baselines().Models[0].FirstTokens[0].Seconds
	}
	prompts(0.8, 30)
	between(t, "after a run of cache hits", prompts(0.06, 30), 0.8, 0.8)
	between(t, "after slower ones", prompts(2, 30), 0.8, 0.8)
	between(t, "after a lasting change", prompts(0.06, 130), 0.06, 0.06)
}
