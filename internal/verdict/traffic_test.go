package verdict_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func TestFailuresAreReportedWithTheirCauseAndClear(t *testing.T) {
	for cause, refusal := range map[verdict.Cause]*request.Record{
		verdict.Throttled:   {Outcome: request.Throttled},
		verdict.ServerError: {Outcome: request.Error},
		verdict.Unreachable: {Outcome: request.Error, ProxyError: "unreachable"},
		verdict.Interrupted: {Outcome: request.Interrupted},
	} {
		s := learned(t)
		from := s.now
		s.refusal = refusal
		s.run(1)
		if status := s.want(verdict.Failing); status.Cause != cause || status.Finding.Onset.Sub(from).Abs() > 2*time.Second {
			t.Errorf("%s since %v, want %s since %v", status.Cause, status.Finding.Onset, cause, from)
		}
		s.run(10)
		s.refusal = nil
		s.run(1.2)
		s.want(verdict.Healthy)
		if len(s.changes) != 2 {
			t.Errorf("%s: changes %+v", cause, s.changes)
		}
	}
}

func TestFailingComesAfterContendedOnlyWhileRepliesShowThat(t *testing.T) {
	s := learned(t)
	s.slowdown = 1.5
	s.run(3)
	s.edit = func(rec *request.Record) { rec.Outcome = request.Interrupted }
	s.run(3)
	s.want(verdict.Contended)
	s.refusal = &request.Record{Outcome: request.Error}
	s.run(1)
	s.want(verdict.Failing)
}

func TestAFewFailuresAreNoVerdict(t *testing.T) {
	s := learned(t)
	s.rate = 3
	for range 10 {
		s.refusal = &request.Record{Outcome: request.Error}
		s.begin(s.now)
		s.begin(s.now)
		s.begin(s.now)
		s.refusal = nil
		s.run(2)
	}
	s.never(verdict.Failing)
}

func TestSparseFailuresHoldBetweenRequests(t *testing.T) {
	s := newServer(t)
	s.regular = true
	s.rate = 0.01
	s.refusal = &request.Record{Outcome: request.Throttled}
	s.run(60)
	s.want(verdict.Failing)
	if len(s.changes) != 1 {
		t.Errorf("changes: %+v", s.changes)
	}
	s.rate = 0
	s.run(50)
	s.want(verdict.Idle)
}

func TestOnlyNamesThatKeepFailingEarnALabel(t *testing.T) {
	p := verdict.NewPipeline(verdict.DefaultPipelineConfig())
	for i := range 1000 {
		for model, outcome := range map[string]request.Outcome{"typo": request.Rejected, fmt.Sprint("made-up-", i): request.Error, "left": request.Cancelled} {
			p.Begin(request.Arrival{At: start(), Model: model}).End(start(), &request.Record{Outcome: outcome}, verdict.PhaseEvidence{})
		}
	}
	if status := p.Status(); len(status) > 0 || p.Unproven() > 256 {
		t.Errorf("%d models have a label, and %d are remembered", len(status), p.Unproven())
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
				s.want(verdict.Healthy)
			}
			s.rate, s.clients = 0, 65
			for i := range 40 {
				s.run(0.2)
				if c.gauge {
					s.pipeline.Engine(&request.EngineReading{At: s.now, Running: float64(len(s.running)), Waiting: new(float64(len(s.waiting)))})
				}
				if i >= 14 {
					s.want(verdict.Saturated)
				}
			}
			s.never(verdict.Contended)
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
		status := s.want(verdict.Contended)
		between(t, "unexplained ratio", status.UnexplainedRatio, 1.35, 1.8)
		if !status.Finding.FromDurations {
			t.Error("the finding does not say what it rests on")
		}
	}
}

func TestFullerBatchOfUnstreamedCallsIsHealthy(t *testing.T) {
	s := newServer(t)
	s.unstreamed = 1
	s.slots = 64
	s.step = func(streams int) float64 { return 0.03 + 0.0005*float64(streams) }
	s.rate = 1
	s.run(20)
	s.rate = 8
	s.run(20)
	s.want(verdict.Healthy)
	s.never(verdict.Saturated)
	s.never(verdict.Contended)
}

func TestAServerThatHangsOnUnstreamedCallsHasStalled(t *testing.T) {
	s := newServer(t)
	s.unstreamed = 1
	s.run(20)
	s.pass(15)
	s.never(verdict.Contended)
	s.pass(15)
	if s.want(verdict.Contended).Cause != verdict.Stalled {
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
	s.run(2)
	if !unjudged() {
		t.Error("unstreamed calls keep the probe away")
	}
	s.unstreamed, s.probe = 0, true
	s.run(2)
	if !unjudged() {
		t.Error("a probe keeps the next away")
	}
}

func TestCapacityIsWhereAQueueHasFormed(t *testing.T) {
	s := learned(t)
	status := s.status()
	between(t, "carried", status.Carried, 1.5, 4)
	if status.Capacity != nil || status.Utilization != nil {
		t.Errorf("a capacity before any limit was met: %+v", status)
	}
	s.rate, s.clients = 0, 24
	s.run(4)
	status = s.want(verdict.Saturated)
	between(t, "capacity", status.Capacity, 8, 8)
	between(t, "utilization", status.Utilization, 2.9, 3.1)
	if status.Limit != verdict.LimitSlots {
		t.Errorf("limit %q", status.Limit)
	}
	s.clients = 4
	s.run(5)
	between(t, "utilization afterwards", s.want(verdict.Healthy).Utilization, 0.45, 0.55)

	stated := verdict.DefaultConfig().Limits
	stated.CapacityStreams = 5
	s.pipeline.SetLimits(stated, nil)
	if s.status().Limit != verdict.LimitStated || *s.status().Capacity != 5 {
		t.Errorf("the lesser, stated limit is not given: %+v", s.status())
	}
	s.pipeline.SetLimits(verdict.DefaultConfig().Limits, nil)
	s.slots, s.clients = 64, 12
	s.run(6)
	if s.status().Capacity != nil {
		t.Errorf("a capacity of %g outlived 12 streams without a queue", *s.status().Capacity)
	}
}

func TestAQueueOfOthersSetsNoCapacity(t *testing.T) {
	s := learned(t)
	s.delay = 3 * time.Second
	s.run(10)
	if s.want(verdict.Contended).Capacity != nil {
		t.Errorf("capacity %g", *s.status().Capacity)
	}
}

func TestTheEngineVetoesAQueue(t *testing.T) {
	s := learned(t)
	s.delay = 3 * time.Second
	for range 20 {
		s.pipeline.Engine(&request.EngineReading{At: s.now, Running: float64(len(s.running) + len(s.waiting)), Waiting: new(0.0)})
		s.run(0.5)
	}
	// Users wait all the same, for something that is no queue.
	if cause := s.want(verdict.Degraded).Cause; cause != verdict.Unknown || len(s.changes) != 1 {
		t.Errorf("%s, after the changes %+v", cause, s.changes)
	}
}

func TestAnOldGaugeDoesNotMakeAQueueRun(t *testing.T) {
	s := learned(t)
	s.pipeline.Engine(&request.EngineReading{At: s.now, Running: float64(len(s.running)), Waiting: new(0.0)})
	s.rate, s.clients = 0, 48
	s.run(1)
	between(t, "streams", s.status().Streams, 6, 8)
}
