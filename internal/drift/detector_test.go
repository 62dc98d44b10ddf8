package drift

import (
	"math"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/traffic"
)

func TestLearnsThenIdles(t *testing.T) {
	s := newServer(t)
	s.run(3)
	if status := s.want(Learning); status.Baseline != nil || status.DriftRatio != nil || status.UnexplainedRatio != nil {
		t.Errorf("figures before there is a baseline: %+v", status)
	}
	s.run(4)
	status := s.want(Healthy)
	between(t, "baseline", status.Baseline, 0.014, 0.019)
	between(t, "unexplained ratio", status.UnexplainedRatio, 0.95, 1.05)
	s.rate = 0
	s.run(6)
	if status := s.want(Idle); status.Pace != nil || status.Baseline == nil {
		t.Errorf("an idle model has a baseline and no pace: %+v", status)
	}
}

func TestSlowdownIsReportedAndNeverLearned(t *testing.T) {
	s := learned(t)
	baseline := *s.status().Baseline
	s.slowdown = 1.4
	s.run(2)
	status := s.want(Contended)
	between(t, "unexplained ratio", status.UnexplainedRatio, 1.33, 1.47)
	sentence := regexp.MustCompile(`^decode is \d\d% slower than this server's usual \d\d ms at [\d.]+ streams, since 14:05 CET; .*other traffic, or slower hardware$`)
	if !sentence.MatchString(status.Evidence) {
		t.Errorf("evidence: %s", status.Evidence)
	}
	s.run(300)
	between(t, "baseline", s.want(Contended).Baseline, 0.99*baseline, 1.01*baseline)
	if len(s.changes) != 1 {
		t.Errorf("changes: %+v", s.changes)
	}
	s.slowdown = 1
	s.run(3)
	s.want(Healthy)
}

func TestSlowdownIsReportedWhileItOverloadsTheServer(t *testing.T) {
	s := newServer(t)
	s.slots = 64
	s.run(30)
	s.slowdown = 4
	s.run(2)
	s.changes = nil
	s.run(20)
	if between(t, "streams", s.want(Contended).Streams, 25, 64); len(s.changes) > 0 {
		t.Errorf("changes: %+v", s.changes)
	}
}

func TestCreepIsReportedUnderARisingLoad(t *testing.T) {
	s := newServer(t)
	s.rate, s.slots = 1, 32
	s.run(30)
	for range 100 {
		s.slowdown += 0.003
		s.rate += 0.02
		s.run(3)
	}
	between(t, "unexplained ratio", s.want(Contended).UnexplainedRatio, 1.22, 1.36)
}

func TestFullerBatchIsHealthy(t *testing.T) {
	s := learned(t)
	s.rate, s.slots = 5.5, 64
	s.run(10)
	status := s.want(Healthy)
	between(t, "drift ratio", status.DriftRatio, 1.5, 4)
	between(t, "unexplained ratio", status.UnexplainedRatio, 0.9, 1.1)
	s.never(Contended)
}

func TestOwnOverloadIsSaturated(t *testing.T) {
	s := learned(t)
	s.rate = 7
	s.run(5)
	between(t, "queue pressure", s.want(Saturated).QueuePressure, 20, 200)
	s.rate = 1
	s.run(10)
	s.want(Healthy)
	s.never(Contended)
}

func TestOverloadFromTheStartIsSaturated(t *testing.T) {
	s := newServer(t)
	s.rate = 7
	s.run(10)
	if status := s.want(Saturated); status.Baseline != nil && *status.Baseline > 0.03 {
		t.Errorf("baseline %g was taken from the overload", *status.Baseline)
	}
	s.never(Contended)
}

func TestPacePastTheObjective(t *testing.T) {
	objective := func(d time.Duration) func(*Config) { return func(c *Config) { c.Limits.Objective.TPOT = d } }
	s := learned(t, objective(24*time.Millisecond))
	s.rate, s.slots = 5.5, 64
	s.run(20)
	// Seven streams take 24 ms a step, and a little fewer with their prompts.
	between(t, "headroom", s.want(Saturated).Headroom, 5, 7)

	slow := newServer(t, objective(5*time.Millisecond))
	slow.rate = 0.3
	slow.run(30)
	if status := slow.want(Healthy); status.Headroom != nil {
		t.Errorf("headroom %g on a server that misses the objective alone", *status.Headroom)
	}
}

func TestQueueWithRoomIsContended(t *testing.T) {
	s := learned(t)
	s.delay = 2 * time.Second
	s.run(4)
	if status := s.want(Contended); !strings.Contains(status.Evidence, "100% of requests queue for 2 s") {
		t.Errorf("evidence: %s", status.Evidence)
	}
	s.never(Saturated)
	s.delay = 0
	s.run(4)
	s.want(Healthy)
}

func TestServerThatStartsNothingIsContended(t *testing.T) {
	s := learned(t)
	s.slots = 0
	s.run(4)
	s.want(Contended)
}

func TestHiddenThinkingIsNoQueue(t *testing.T) {
	s := learned(t)
	s.delay, s.edit = 3*time.Second, func(r *record.Record) { r.HiddenWork = true }
	s.run(10)
	if status := s.want(Healthy); status.QueuePressure != nil {
		t.Errorf("queue pressure %g cannot be known", *status.QueuePressure)
	}
	s.never(Contended)
}

func TestSeveralTokensToAnEvent(t *testing.T) {
	s := newServer(t)
	s.perEvent = 6
	s.run(30)
	between(t, "baseline", s.want(Healthy).Baseline, 0.014, 0.02)
	// As on a timer: the gaps stay as they were, and each holds fewer tokens.
	s.perEvent, s.slowdown = 4, 1.5
	s.run(2)
	between(t, "unexplained ratio", s.want(Contended).UnexplainedRatio, 1.4, 1.6)
}

func TestProbesAloneAreEvidence(t *testing.T) {
	s := newServer(t)
	s.rate, s.probe = 0.1, true
	s.run(30)
	s.slowdown = 1.3
	s.run(12)
	s.want(Contended)
}

func TestOnePauseIsNoVerdict(t *testing.T) {
	s := learned(t)
	s.pass(3)
	s.run(5)
	s.never(Contended)
}

func TestFrozenStreams(t *testing.T) {
	s := learned(t)
	for len(s.running) < 2 {
		s.run(0.01)
	}
	before := s.status().DecodeSeconds
	s.rate = 0
	s.pass(20)
	status := s.want(Contended)
	between(t, "pace", status.Pace, 1, 100)
	between(t, "decode seconds", new(status.DecodeSeconds-before), 19*float64(len(s.running)), 20*float64(len(s.running)))
}

func TestOurOwnDelaysAreSetAside(t *testing.T) {
	for name, disturb := range map[string]func(*server){
		"disturbed": func(s *server) {
			s.disturbed, s.slowdown, s.rate = true, 2, 1
			s.run(3)
		},
		"held": func(s *server) {
			for _, c := range s.running {
				s.detector.Held(c.request)
			}
			s.rate = 0
			s.pass(30)
		},
		"starved": func(s *server) {
			for range 20 {
				from := s.now
				s.now = s.now.Add(8 * time.Second)
				s.detector.Starved(from, s.now)
				s.nextTick, s.nextCall = s.now, s.now
				s.run(0.05)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := learned(t)
			for len(s.running) < 2 {
				s.run(0.01)
			}
			disturb(s)
			between(t, "pace", s.status().Pace, 0.012, 0.03)
			s.run(1)
			s.never(Contended)
			s.never(Saturated)
		})
	}
}

func TestPinnedPace(t *testing.T) {
	pin := func(d time.Duration) func(*Config) { return func(c *Config) { c.Limits.PinnedTPOT = d } }
	broken := newServer(t, pin(10*time.Millisecond))
	broken.run(2)
	between(t, "baseline", broken.want(Contended).Baseline, 0.01, 0.01)
	broken.run(60)
	if status := broken.want(Contended); !strings.Contains(status.Evidence, "slower than the promised 10 ms") {
		t.Errorf("evidence: %s", status.Evidence)
	}

	kept := learned(t, pin(17*time.Millisecond))
	kept.rate = 7
	kept.run(5)
	kept.want(Saturated)
	kept.never(Contended)
}

func TestLimitsOfOneModel(t *testing.T) {
	s := learned(t)
	lenient := DefaultConfig().Limits
	lenient.UnexplainedRatio = 2
	s.detector.SetLimits(DefaultConfig().Limits, map[string]Limits{"m": lenient})
	s.slowdown = 1.4
	s.run(4)
	s.want(Healthy)
	s.detector.SetLimits(DefaultConfig().Limits, map[string]Limits{"other": lenient})
	s.run(2)
	s.want(Contended)
}

func TestPartialVisibilityIsSlowAndBlamesNoOne(t *testing.T) {
	s := learned(t, func(c *Config) { c.PartialVisibility = true })
	s.run(30)
	s.slowdown, s.rate = 2, 1
	s.run(25)
	s.never(Contended)
	s.run(20)
	if status := s.want(Contended); !strings.HasSuffix(status.Evidence, "the cause is not known") {
		t.Errorf("evidence: %s", status.Evidence)
	}
}

func TestEngineGaugesShowTrafficGoingAround(t *testing.T) {
	for _, extra := range []int{0, 6} {
		s := learned(t)
		s.slowdown = 1.5
		for range 30 {
			s.run(0.1)
			s.detector.Engine(traffic.Engine{At: s.now, Running: float64(len(s.running) + extra)})
		}
		if evidence := s.want(Contended).Evidence; strings.Contains(evidence, "going around the proxy") != (extra > 0) {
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
	s.want(Contended)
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
	s := newServer(t, func(c *Config) { c.Window = 3 * time.Second })
	s.rate, s.clients, s.slots = 0, 1, 4
	s.step = func(streams int) float64 { return 0.003 * math.Pow(float64(max(streams, 1)), 1.35) }
	s.run(3)
	s.want(Healthy)
	s.clients = 12
	s.run(1.2)
	s.want(Saturated)
	return s
}

func TestUnknownLoadHasNoUnexplainedRatioWithoutAVerdict(t *testing.T) {
	s := overloadedBeyondTheKnown(t)
	if status := s.status(); status.UnexplainedRatio != nil || status.ExpectedPace != nil || status.DriftRatio == nil {
		t.Errorf("got %+v", status)
	}
	s.slowdown = 3
	s.run(3)
	status := s.want(Contended)
	between(t, "unexplained ratio", status.UnexplainedRatio, 3, 30)
	if !strings.Contains(status.Evidence, "slower than the extrapolated") {
		t.Errorf("evidence = %q", status.Evidence)
	}
}

func TestQueueThatGivesUpIsStillOurLoad(t *testing.T) {
	s := overloadedBeyondTheKnown(t)
	// All but one leave, and the engine takes a second to notice.
	for _, c := range append(s.waiting, s.running[1:]...) {
		s.detector.End(c.request, s.now, &record.Record{Outcome: record.Cancelled})
	}
	s.clients, s.waiting, s.running, s.slowdown = 1, nil, s.running[:1], 3
	s.run(0.1)
	s.slowdown = 1
	s.run(2)
	s.want(Healthy)
	s.never(Contended)
}
