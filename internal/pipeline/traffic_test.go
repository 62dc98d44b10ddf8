package pipeline

import (
	"fmt"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/traffic"
)

func TestFailuresAreReportedWithTheirCauseAndClear(t *testing.T) {
	for cause, refusal := range map[drift.Cause]*record.Record{
		drift.Throttled:   {Outcome: record.Throttled},
		drift.ServerError: {Outcome: record.Error},
		drift.Unreachable: {Outcome: record.Error, ProxyError: "unreachable"},
		drift.Interrupted: {Outcome: record.Interrupted},
	} {
		s := learned(t)
		from := s.now
		s.refusal = refusal
		s.run(1)
		if status := s.want(drift.Failing); status.Cause != cause || status.Finding.Onset.Sub(from).Abs() > 2*time.Second {
			t.Errorf("%s since %v, want %s since %v", status.Cause, status.Finding.Onset, cause, from)
		}
		s.run(10)
		s.refusal = nil
		s.run(1.2)
		if s.want(drift.Healthy); len(s.changes) != 2 {
			t.Errorf("%s: changes %+v", cause, s.changes)
		}
	}
}

func TestFailingComesAfterContendedOnlyWhileRepliesShowThat(t *testing.T) {
	s := learned(t)
	s.slowdown = 1.5
	s.run(3)
	s.edit = func(rec *record.Record) { rec.Outcome = record.Interrupted }
	s.run(3)
	s.want(drift.Contended)
	s.refusal = &record.Record{Outcome: record.Error}
	s.run(1)
	s.want(drift.Failing)
}

func TestAFewFailuresAreNoVerdict(t *testing.T) {
	s := learned(t)
	s.rate = 3
	for range 10 {
		s.refusal = &record.Record{Outcome: record.Error}
		s.begin(s.now)
		s.begin(s.now)
		s.begin(s.now)
		s.refusal = nil
		s.run(2)
	}
	s.never(drift.Failing)
}

func TestSparseFailuresHoldBetweenRequests(t *testing.T) {
	s := newServer(t)
	s.regular, s.rate, s.refusal = true, 0.01, &record.Record{Outcome: record.Throttled}
	s.run(60)
	if s.want(drift.Failing); len(s.changes) != 1 {
		t.Errorf("changes: %+v", s.changes)
	}
	s.rate = 0
	s.run(50)
	s.want(drift.Idle)
}

func TestOnlyNamesThatKeepFailingEarnALabel(t *testing.T) {
	p := New(DefaultConfig())
	for i := range 1000 {
		for model, outcome := range map[string]record.Outcome{"typo": record.Rejected, fmt.Sprint("made-up-", i): record.Error, "left": record.Cancelled} {
			p.Begin(traffic.Arrival{At: start(), Model: model}).End(start(), &record.Record{Outcome: outcome}, Evidence{})
		}
	}
	if status := p.Status(); len(status) > 0 || len(p.unproven) > 256 {
		t.Errorf("%d models have a label, and %d are remembered", len(status), len(p.unproven))
	}
}

func TestUnstreamedOverloadIsSaturated(t *testing.T) {
	for _, c := range []struct {
		name                     string
		learn, sameLength, gauge bool
	}{
		{"after a baseline", true, false, false},
		{"from the start", false, false, false},
		{"replies of one length", true, true, false},
		{"replies of one length, from the start", false, true, false},
		{"with the engine's gauges", true, true, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newServer(t)
			s.unstreamed, s.slots, s.regular = 1, 4, c.sameLength
			if c.learn {
				s.run(20)
				s.want(drift.Healthy)
			}
			s.rate, s.clients = 0, 65
			for i := range 40 {
				if s.run(0.2); c.gauge {
					s.pipeline.Engine(traffic.Engine{At: s.now, Running: float64(len(s.running)), Waiting: float64(len(s.waiting))})
				}
				if i >= 14 {
					s.want(drift.Saturated)
				}
			}
			s.never(drift.Contended)
			status := s.status()
			between(t, "queue", status.QueuePressure, 55, 63)
			between(t, "capacity", status.Capacity, 3, 5)
		})
	}
}

func TestUnstreamedSlowdownIsContended(t *testing.T) {
	for _, sameLength := range []bool{false, true} {
		s := newServer(t)
		s.unstreamed, s.regular = 1, sameLength
		s.run(30)
		s.slowdown = 1.5
		s.run(4)
		status := s.want(drift.Contended)
		if between(t, "unexplained ratio", status.UnexplainedRatio, 1.35, 1.8); !status.Finding.FromDurations {
			t.Error("the finding does not say what it rests on")
		}
	}
}

func TestFullerBatchOfUnstreamedCallsIsHealthy(t *testing.T) {
	s := newServer(t)
	s.unstreamed, s.slots, s.step = 1, 64, func(streams int) float64 { return 0.03 + 0.0005*float64(streams) }
	s.rate = 1
	s.run(20)
	s.rate = 8
	s.run(20)
	s.want(drift.Healthy)
	s.never(drift.Saturated)
	s.never(drift.Contended)
}

func TestAServerThatHangsOnUnstreamedCallsHasStalled(t *testing.T) {
	s := newServer(t)
	s.unstreamed = 1
	s.run(20)
	s.pass(15)
	s.never(drift.Contended)
	if s.pass(15); s.want(drift.Contended).Cause != drift.Stalled {
		t.Errorf("cause %s", s.status().Cause)
	}
}

func TestOnlyTimedRepliesKeepTheProbeAway(t *testing.T) {
	s := learned(t)
	unjudged := func() bool { return s.pipeline.Unjudged("m", s.now, testWindow) }
	if unjudged() {
		t.Error("streams are nothing to judge by")
	}
	s.unstreamed = 1
	if s.run(2); !unjudged() {
		t.Error("unstreamed calls keep the probe away")
	}
	s.unstreamed, s.probe = 0, true
	if s.run(2); !unjudged() {
		t.Error("a probe keeps the next away")
	}
}

func TestCapacityIsWhereAQueueHasFormed(t *testing.T) {
	s := learned(t)
	status := s.status()
	if between(t, "carried", status.Carried, 1.5, 4); status.Capacity != nil || status.Utilization != nil {
		t.Errorf("a capacity before any limit was met: %+v", status)
	}
	s.rate, s.clients = 0, 24
	s.run(4)
	status = s.want(drift.Saturated)
	between(t, "capacity", status.Capacity, 8, 8)
	if between(t, "utilization", status.Utilization, 2.9, 3.1); status.Limit != drift.LimitSlots {
		t.Errorf("limit %q", status.Limit)
	}
	s.clients = 4
	s.run(5)
	between(t, "utilization afterwards", s.want(drift.Healthy).Utilization, 0.45, 0.55)

	stated := drift.DefaultConfig().Limits
	stated.CapacityStreams = 5
	if s.pipeline.SetLimits(stated, nil); s.status().Limit != drift.LimitStated || *s.status().Capacity != 5 {
		t.Errorf("the lesser, stated limit is not given: %+v", s.status())
	}
	s.pipeline.SetLimits(drift.DefaultConfig().Limits, nil)
	s.slots, s.clients = 64, 12
	if s.run(6); s.status().Capacity != nil {
		t.Errorf("a capacity of %g outlived 12 streams without a queue", *s.status().Capacity)
	}
}

func TestAQueueOfOthersSetsNoCapacity(t *testing.T) {
	s := learned(t)
	s.delay = 3 * time.Second
	if s.run(10); s.want(drift.Contended).Capacity != nil {
		t.Errorf("capacity %g", *s.status().Capacity)
	}
}

func TestTheEngineVetoesAQueue(t *testing.T) {
	s := learned(t)
	s.delay = 3 * time.Second
	for range 20 {
		s.pipeline.Engine(traffic.Engine{At: s.now, Running: float64(len(s.running) + len(s.waiting))})
		s.run(0.5)
	}
	if s.want(drift.Healthy); len(s.changes) > 0 {
		t.Errorf("changes: %+v", s.changes)
	}
}

func TestAnOldGaugeDoesNotMakeAQueueRun(t *testing.T) {
	s := learned(t)
	s.pipeline.Engine(traffic.Engine{At: s.now, Running: float64(len(s.running))})
	s.rate, s.clients = 0, 48
	s.run(1)
	between(t, "streams", s.status().Streams, 6, 8)
}
