package verdict_test

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func TestPinnedPace(t *testing.T) {
	pin := func(d time.Duration) func(*verdict.Config) {
		return func(c *verdict.Config) { c.Limits.PinnedTPOT = d }
	}
	broken := newServer(t, pin(10*time.Millisecond))
	broken.run(2)
	between(t, "baseline", broken.want(verdict.Contended).Baseline, 0.01, 0.01)
	broken.run(60)
	if status := broken.want(verdict.Contended); !strings.Contains(evidence(status.Finding), "slower than the promised 10 ms") {
		t.Errorf("evidence: %s", evidence(status.Finding))
	}

	kept := learned(t, pin(17*time.Millisecond))
	kept.rate = 7
	kept.run(5)
	kept.want(verdict.Saturated)
	kept.never(verdict.Contended)
}

func TestLimitsOfOneModel(t *testing.T) {
	s := learned(t)
	lenient := verdict.DefaultConfig().Limits
	lenient.UnexplainedRatio = 2
	s.pipeline.SetLimits(verdict.DefaultConfig().Limits, map[string]verdict.Limits{"m": lenient})
	s.slowdown = 1.4
	s.run(4)
	s.want(verdict.Healthy)
	s.pipeline.SetLimits(verdict.DefaultConfig().Limits, map[string]verdict.Limits{"other": lenient})
	s.run(2)
	s.want(verdict.Contended)
}

func TestPartialVisibilityIsSlowAndBlamesNoOne(t *testing.T) {
	s := learned(t, func(c *verdict.Config) { c.PartialVisibility = true })
	s.run(30)
	s.slowdown, s.rate = 2, 1
	s.run(25)
	s.never(verdict.Contended)
	s.run(20)
	if status := s.want(verdict.Contended); !strings.HasSuffix(evidence(status.Finding), "the cause is not known") {
		t.Errorf("evidence: %s", evidence(status.Finding))
	}
}

func TestEngineGaugesShowTrafficGoingAround(t *testing.T) {
	for _, extra := range []int{0, 6} {
		s := learned(t)
		s.slowdown = 1.5
		for range 30 {
			s.run(0.1)
			s.pipeline.Engine(&request.EngineReading{At: s.now, Running: float64(len(s.running) + extra), Waiting: new(0.0)})
		}
		if evidence := evidence(s.want(verdict.Contended).Finding); strings.Contains(evidence, "going around the proxy") != (extra > 0) {
			t.Errorf("with %d more running: %s", extra, evidence)
		}
	}
}

func TestLastingSpeedUpLowersTheCurve(t *testing.T) {
	s := learned(t)
	s.slowdown = 0.7
	s.run(30)
	between(t, "unexplained ratio at first", s.status().UnexplainedRatio, 0.65, 0.8)
	s.run(150)
	between(t, "unexplained ratio later", s.status().UnexplainedRatio, 0.9, 1.05)
	s.slowdown = 1
	s.run(2)
	s.want(verdict.Contended)
}

func TestHourProfile(t *testing.T) {
	s := learned(t)
	if stability := s.status().Stability; stability != nil {
		t.Errorf("stability %g from one hour", *stability)
	}
	s.rate = 0.2
	s.run(330)
	s.slowdown = 2
	s.run(100)
	status := s.status()
	between(t, "pace at 13 UTC", status.Hours[13], 0.012, 0.016)
	between(t, "stability", status.Stability, 1.7, 2.1)
	if status.Hours[12] != nil {
		t.Error("a pace for an hour without traffic")
	}
}

// overloadedBeyondTheKnown has learned one stream, and now runs four, which gain nothing from the batch.
func overloadedBeyondTheKnown(t *testing.T) *server {
	s := newServer(t, func(c *verdict.Config) { c.Window = 3 * time.Second })
	s.rate, s.clients, s.slots = 0, 1, 4
	s.step = func(streams int) float64 { return 0.003 * math.Pow(float64(max(streams, 1)), 1.35) }
	s.run(3)
	s.want(verdict.Healthy)
	s.clients = 12
	s.run(1.2)
	s.want(verdict.Saturated)
	return s
}

func TestUnknownLoadHasNoUnexplainedRatioWithoutAVerdict(t *testing.T) {
	s := overloadedBeyondTheKnown(t)
	if status := s.status(); status.UnexplainedRatio != nil || status.ExpectedPace != nil || status.DriftRatio == nil {
		t.Errorf("got %+v", status)
	}
	s.slowdown = 3
	s.run(3)
	status := s.want(verdict.Contended)
	between(t, "unexplained ratio", status.UnexplainedRatio, 3, 30)
	if !strings.Contains(evidence(status.Finding), "slower than the extrapolated") {
		t.Errorf("evidence = %q", evidence(status.Finding))
	}
}

func TestQueueThatGivesUpIsStillOurLoad(t *testing.T) {
	s := overloadedBeyondTheKnown(t)
	// All but one leave, and the engine takes a second to notice.
	for _, c := range append(s.waiting, s.running[1:]...) {
		c.flight.End(s.now, &request.Record{Outcome: request.Cancelled}, verdict.PhaseEvidence{})
	}
	s.clients, s.waiting, s.running, s.slowdown = 1, nil, s.running[:1], 3
	s.run(0.1)
	s.slowdown = 1
	s.run(2)
	s.want(verdict.Healthy)
	s.never(verdict.Contended)
}

func TestFirstRequestsAfterAnIdleSpellDecide(t *testing.T) {
	for slowdown, want := range map[float64]verdict.State{1: verdict.Healthy, 1.4: verdict.Contended} {
		s := learned(t)
		s.slowdown = 1.4
		s.run(3)
		s.rate, s.changes = 0, nil
		s.run(7)
		s.rate, s.slowdown = 0.3, slowdown
		s.run(6)
		var states []verdict.State
		for _, change := range s.changes {
			states = append(states, change.State)
		}
		if !slices.Equal(states, []verdict.State{verdict.Idle, want}) {
			t.Errorf("at %g times the step: %v", slowdown, states)
		}
	}
}

// Both cases end at the same throughput, with more streams than ever before and a pace slower in proportion.

func TestSlowdownUnderRegularArrivalsIsContended(t *testing.T) {
	s := newServer(t)
	s.regular = true
	s.rate = 10
	s.slots = 64
	s.step = func(int) float64 { return 0.01 }
	s.run(30)
	s.step = func(int) float64 { return 0.0135 }
	s.run(3)
	between(t, "unexplained ratio", s.want(verdict.Contended).UnexplainedRatio, 1.25, 1.4)
}

func TestMoreClientsOnAServerThatCannotBatchAreNotContended(t *testing.T) {
	s := newServer(t, func(c *verdict.Config) { c.Limits.Objective.TPOT = time.Second })
	s.rate = 0
	s.clients = 2
	s.step = func(streams int) float64 { return 0.005 * float64(max(streams, 1)) }
	s.run(30)
	s.clients = 4
	s.run(10)
	between(t, "drift ratio", s.want(verdict.Healthy).DriftRatio, 1.5, 2.1)
	s.never(verdict.Contended)
}

func TestRestoredBaselineJudgesAtOnce(t *testing.T) {
	stored := learned(t).pipeline.Baselines()
	s := newServer(t)
	s.pipeline.Restore(stored, s.now)
	between(t, "baseline", s.want(verdict.Idle).Baseline, 0.014, 0.019)
	s.slowdown = 1.4
	s.run(2)
	s.want(verdict.Contended)
	s.run(30)
	s.never(verdict.Learning)
	if !reflect.DeepEqual(s.pipeline.Baselines().Models[0].Cells, stored.Models[0].Cells) {
		t.Error("the slow server changed the curve")
	}
}

func TestResetLearnsTheNewPace(t *testing.T) {
	s := learned(t)
	s.slowdown = 1.5
	s.run(3)
	s.want(verdict.Contended)
	s.pipeline.Reset(s.now)
	s.want(verdict.Learning)
	if len(s.pipeline.Baselines().Models) > 0 {
		t.Error("a baseline outlived the reset")
	}
	s.changes = nil
	s.run(7)
	between(t, "baseline", s.want(verdict.Healthy).Baseline, 0.023, 0.035)
	if s.changes[0].State != verdict.Learning {
		t.Errorf("the reset was not announced: %+v", s.changes)
	}
}
