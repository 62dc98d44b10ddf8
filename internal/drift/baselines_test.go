package drift

import (
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"testing"
)

func TestRestoredBaselineJudgesAtOnce(t *testing.T) {
	text, err := json.Marshal(learned(t).detector.Baselines())
	var stored Baselines
	if err != nil || json.Unmarshal(text, &stored) != nil {
		t.Fatal(err)
	}
	s := newServer(t)
	if names := s.detector.Restore(stored); !slices.Equal(names, []string{"m"}) {
		t.Fatalf("restored %v", names)
	}
	between(t, "baseline", s.want(Idle).Baseline, 0.014, 0.019)
	s.slowdown = 1.4
	s.run(2)
	s.want(Contended)
	s.run(30)
	s.never(Learning)
	if !reflect.DeepEqual(s.detector.Baselines().Models[0].Cells, stored.Models[0].Cells) {
		t.Error("the slow server changed the curve")
	}
}

func TestResetLearnsTheNewPace(t *testing.T) {
	s := learned(t)
	s.slowdown = 1.5
	s.run(3)
	s.want(Contended)
	s.detector.Reset(s.now)
	if s.want(Learning); len(s.detector.Baselines().Models) > 0 {
		t.Error("a baseline outlived the reset")
	}
	s.changes = nil
	s.run(7)
	between(t, "baseline", s.want(Healthy).Baseline, 0.023, 0.035)
	if s.changes[0].State != Learning {
		t.Errorf("the reset was not announced: %+v", s.changes)
	}
}

func TestKeptBaselinesAreBounded(t *testing.T) {
	d := learned(t).detector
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
	d := learned(t).detector
	for name, damage := range map[string]func(*ModelBaseline){
		"no pace":         func(b *ModelBaseline) { b.Cells[0].Means[termPace] = 0 },
		"no weight":       func(b *ModelBaseline) { b.Cells[0].Weight = 0 },
		"infinite":        func(b *ModelBaseline) { b.Cells[0].Scatter[3] = math.Inf(1) },
		"out of order":    func(b *ModelBaseline) { slices.Reverse(b.Cells) },
		"negative usual":  func(b *ModelBaseline) { b.Usual.Seconds = -1 },
		"negative prompt": func(b *ModelBaseline) { b.Prefill[0].Tokens = -1 },
		"negative hour":   func(b *ModelBaseline) { b.Hours[3].Tokens = -1 },
	} {
		b := d.Baselines()
		damage(&b.Models[0])
		if b.Validate() == nil || len(New(DefaultConfig()).Restore(b)) > 0 {
			t.Errorf("%s: accepted", name)
		}
	}
	if err := d.Baselines().Validate(); err != nil {
		t.Errorf("a copy shares memory with the detector: %v", err)
	}
}
