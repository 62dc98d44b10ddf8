package verdict_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func TestLearnsThenIdles(t *testing.T) {
	s := newServer(t)
	s.run(3)
	if status := s.want(verdict.Learning); status.Baseline != nil || status.DriftRatio != nil || status.UnexplainedRatio != nil {
		t.Errorf("figures before there is a baseline: %+v", status)
	}
	s.run(4)
	status := s.want(verdict.Healthy)
	between(t, "baseline", status.Baseline, 0.014, 0.019)
	between(t, "unexplained ratio", status.UnexplainedRatio, 0.95, 1.05)
	s.rate = 0
	s.run(6)
	if status := s.want(verdict.Idle); status.Pace != nil || status.Baseline == nil {
		t.Errorf("an idle model has a baseline and no pace: %+v", status)
	}
}

func TestSlowdownIsReportedAndNeverLearned(t *testing.T) {
	s := learned(t)
	baseline := *s.status().Baseline
	s.slowdown = 1.4
	s.run(2)
	status := s.want(verdict.Contended)
	between(t, "unexplained ratio", status.UnexplainedRatio, 1.33, 1.47)
	sentence := regexp.MustCompile(`^decode is \d\d% slower than this server's usual \d\d ms at [\d.]+ streams, since 14:0[45] CET; .*other traffic, or slower hardware$`)
	if !sentence.MatchString(evidence(status.Finding)) {
		t.Errorf("evidence: %s", evidence(status.Finding))
	}
	s.run(300)
	between(t, "baseline", s.want(verdict.Contended).Baseline, 0.99*baseline, 1.01*baseline)
	if len(s.changes) != 1 {
		t.Errorf("changes: %+v", s.changes)
	}
	s.slowdown = 1
	s.run(3)
	s.want(verdict.Healthy)
}

func TestSlowdownIsReportedWhileItOverloadsTheServer(t *testing.T) {
	s := newServer(t)
	s.slots = 64
	s.run(30)
	s.slowdown = 4
	s.run(2)
	s.changes = nil
	s.run(20)
	between(t, "streams", s.want(verdict.Contended).Streams, 25, 64)
	if len(s.changes) > 0 {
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
	between(t, "unexplained ratio", s.want(verdict.Contended).UnexplainedRatio, 1.22, 1.36)
}

func TestFullerBatchIsHealthy(t *testing.T) {
	s := learned(t)
	s.rate, s.slots = 5.5, 64
	s.run(10)
	status := s.want(verdict.Healthy)
	between(t, "drift ratio", status.DriftRatio, 1.5, 4)
	between(t, "unexplained ratio", status.UnexplainedRatio, 0.9, 1.1)
	s.never(verdict.Contended)
}

func TestOwnOverloadIsSaturated(t *testing.T) {
	s := learned(t)
	s.rate = 7
	s.run(5)
	between(t, "queue pressure", s.want(verdict.Saturated).QueuePressure, 20, 200)
	s.rate = 1
	s.run(10)
	s.want(verdict.Healthy)
	s.never(verdict.Contended)
}

func TestOverloadFromTheStartIsSaturated(t *testing.T) {
	s := newServer(t)
	s.rate = 7
	s.run(10)
	if status := s.want(verdict.Saturated); status.Baseline != nil && *status.Baseline > 0.03 {
		t.Errorf("baseline %g was taken from the overload", *status.Baseline)
	}
	s.never(verdict.Contended)
}

func TestPacePastTheObjective(t *testing.T) {
	objective := func(d time.Duration) func(*verdict.Config) {
		return func(c *verdict.Config) { c.Limits.Objective.TPOT = d }
	}
	s := learned(t, objective(24*time.Millisecond))
	s.rate, s.slots = 5.5, 64
	s.run(20)
	// Seven streams take 24 ms a step, and a little fewer with their prompts.
	between(t, "headroom", s.want(verdict.Saturated).Headroom, 5, 7)

	slow := newServer(t, objective(5*time.Millisecond))
	slow.rate = 0.3
	slow.run(30)
	if status := slow.want(verdict.Healthy); status.Headroom != nil {
		t.Errorf("headroom %g on a server that misses the objective alone", *status.Headroom)
	}
}

func TestQueueWithRoomIsContended(t *testing.T) {
	s := learned(t)
	s.delay = 2 * time.Second
	s.run(4)
	if status := s.want(verdict.Contended); !strings.Contains(evidence(status.Finding), "100% of requests queue for 2 s") {
		t.Errorf("evidence: %s", evidence(status.Finding))
	}
	s.never(verdict.Saturated)
	s.delay = 0
	s.run(4)
	s.want(verdict.Healthy)
}

func TestServerThatStartsNothingIsContended(t *testing.T) {
	s := learned(t)
	s.slots = 0
	s.run(4)
	s.want(verdict.Contended)
}

func TestHiddenThinkingIsNoQueue(t *testing.T) {
	s := learned(t)
	s.delay = 3 * time.Second
	s.edit = func(r *request.Record) { r.HiddenWork = true }
	s.run(10)
	between(t, "queue pressure", s.want(verdict.Healthy).QueuePressure, 0, 0)
	s.never(verdict.Contended)
}

func TestSeveralTokensToAnEvent(t *testing.T) {
	s := newServer(t)
	s.perEvent = 6
	s.run(30)
	between(t, "baseline", s.want(verdict.Healthy).Baseline, 0.014, 0.02)
	// As on a timer: the gaps stay as they were, and each holds fewer tokens.
	s.perEvent, s.slowdown = 4, 1.5
	s.run(2)
	between(t, "unexplained ratio", s.want(verdict.Contended).UnexplainedRatio, 1.4, 1.6)
}

func TestProbesAloneAreEvidence(t *testing.T) {
	s := newServer(t)
	s.rate, s.probe = 0.1, true
	s.run(30)
	s.slowdown = 1.3
	s.run(12)
	s.want(verdict.Contended)
}

func TestOnePauseIsNoVerdict(t *testing.T) {
	s := learned(t)
	s.pass(3)
	s.run(5)
	s.never(verdict.Contended)
}

func TestFrozenStreams(t *testing.T) {
	s := learned(t)
	for len(s.running) < 2 {
		s.run(0.01)
	}
	before := s.status().DecodeSeconds // as of the last tick, up to a second ago
	s.rate = 0
	s.pass(20)
	status := s.want(verdict.Contended)
	between(t, "pace", status.Pace, 1, 100)
	between(t, "decode seconds", new(status.DecodeSeconds-before), 19*float64(len(s.running)), 21*float64(len(s.running)))
}

func TestOurOwnDelaysAreSetAside(t *testing.T) {
	for name, disturb := range map[string]func(*server){
		"disturbed": func(s *server) {
			s.disturbed, s.slowdown, s.rate = true, 2, 1
			s.run(3)
		},
		"held": func(s *server) {
			for _, c := range s.running {
				c.flight.Held()
			}
			s.rate = 0
			s.pass(30)
		},
		"starved": func(s *server) {
			for range 20 {
				from := s.now
				s.now = s.now.Add(8 * time.Second)
				s.pipeline.Starved(from, s.now)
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
			s.never(verdict.Contended)
			s.never(verdict.Saturated)
		})
	}
}
