package verdict_test

import (
	"testing"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func TestAFirstBurstOrAColdStartIsNoOverload(t *testing.T) {
	s := newServer(t)
	s.slots = 100
	for range 80 {
		s.begin(s.now)
	}
	s.step = func(streams int) float64 { return 0.01 + 0.0012*float64(streams) }
	s.run(10)
	s.never(verdict.Saturated)

	cold := newServer(t)
	cold.clients = 3
	cold.run(0.05)
	cold.slowdown = 30
	cold.run(0.3)
	cold.slowdown = 1
	cold.run(10)
	cold.never(verdict.Saturated)
}

func TestARunThatStartsOverloadedHasThePaceOfItsUsualLoad(t *testing.T) {
	s := newServer(t)
	s.slots, s.clients = 32, 64
	s.run(8)
	// A replica that has always been full has a usual pace all the same.
	between(t, "baseline when full", s.want(verdict.Saturated).Baseline, 0.074, 0.09)
	s.clients = 0
	s.run(20)
	between(t, "baseline at the usual load", s.want(verdict.Healthy).Baseline, 0.014, 0.019)
}

func TestUnstreamedClientsBeyondTheSlotsStaySaturated(t *testing.T) {
	for _, clients := range []int{16, 32, 100} {
		for _, c := range []struct {
			warm      float64
			oneLength bool
		}{{0, false}, {30, false}, {0, true}, {30, true}} {
			s, warm := newServer(t), c.warm
			s.unstreamed, s.regular = 1, c.oneLength
			s.run(warm)
			s.rate, s.clients = 0, clients
			s.run(5)
			if got := s.status(); got.State != verdict.Saturated {
				t.Errorf("%d clients, %+v: %s", clients, c, evidence(got.Finding))
			}
			s.changes = nil
			s.run(200)
			if len(s.changes) > 0 {
				t.Errorf("%d clients, %+v: %d changes, first %s", clients, c, len(s.changes), evidence(s.changes[0].Finding))
			}
		}
	}
}

func TestUnstreamedCallsThatAllRunAreNoQueue(t *testing.T) {
	for _, oneLength := range []bool{false, true} {
		s := newServer(t)
		s.unstreamed, s.regular, s.slots = 1, oneLength, 100
		s.run(30)
		s.rate, s.clients = 0, 16
		s.run(100)
		s.want(verdict.Healthy)
		s.never(verdict.Saturated)
	}
}

func TestWaitsThatWereTakenForAPaceAreUnlearned(t *testing.T) {
	s := newServer(t)
	s.unstreamed, s.rate = 1, 6
	s.run(10)
	s.want(verdict.Saturated)
	if cells := s.pipeline.BaselineOf("m").Cells; len(cells) > 0 {
		t.Errorf("it has kept %d cells", len(cells))
	}
	s.rate = 2
	s.run(200)
	s.want(verdict.Healthy)
	s.never(verdict.Contended)
}

func TestSlowUnstreamedCallsAreFoundHoweverLong(t *testing.T) {
	for name, c := range map[string]struct {
		step float64
		edit func(*request.Record)
	}{
		"calls of many windows": {step: 0.5},
		"no prompt sizes":       {0.02, func(rec *request.Record) { rec.InputTokens = nil }},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			s.rate, s.clients, s.unstreamed, s.edit = 0, 1, 1, c.edit
			s.step = func(int) float64 { return c.step }
			s.run(300 * c.step)
			s.want(verdict.Healthy)
			s.slowdown = 3.3
			s.run(200 * c.step)
			if got := s.want(verdict.Contended).Cause; got != verdict.SlowDecode {
				t.Error(got)
			}
		})
	}
}

func TestTheBacklogOfASlowdownIsPartOfIt(t *testing.T) {
	s := learned(t)
	s.slowdown = 4
	s.run(15)
	s.slowdown = 1
	s.run(20)
	s.want(verdict.Healthy)
	s.never(verdict.Saturated)
}
