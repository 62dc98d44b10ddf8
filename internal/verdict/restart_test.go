package verdict_test

import (
	"math"
	"testing"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func TestASidecarSeesItsEngineRestart(t *testing.T) {
	refuse := func(proxyError string) func(*server) {
		return func(s *server) {
			s.refusal = &request.Record{Outcome: request.Error, ProxyError: proxyError}
			s.run(1)
			s.refusal = nil
		}
	}
	for name, c := range map[string]struct {
		before func(*server)
		want   verdict.Cause
	}{
		"by refused connections": {refuse(request.ProxyUnreachable), verdict.SinceRestart},
		"by its counters":        {func(s *server) { s.pipeline.Engine(&request.EngineReading{At: s.now, Restarted: true}) }, verdict.SinceRestart},
		"by its own start":       {func(s *server) { s.restartSidecar() }, verdict.SinceRestart},
		"not by a timeout":       {refuse(request.ProxyNoReply), verdict.SlowDecode},
		"not in a slowdown": {func(s *server) {
			s.slowdown = 1.4
			s.run(3)
			s.restartSidecar()
		}, verdict.SlowDecode},
	} {
		s := learned(t)
		c.before(s)
		s.slowdown = 1.4
		s.run(40)
		if got := s.want(verdict.Contended); got.Cause != c.want || math.Abs(got.Finding.Ratio-1.4) > 0.05 {
			t.Errorf("%s: %s, %s", name, got.Cause, evidence(got.Finding))
		}
	}
}

func (s *server) restartSidecar() {
	stored := s.pipeline.Baselines()
	s.pipeline, s.waiting, s.running = newServer(s.t).pipeline, nil, nil
	s.pipeline.Restore(stored, s.now)
	s.pipeline.Restarted(s.now)
}

func TestASlowerVersionShowsAgainAfterAnIdleNightAndInAnOverload(t *testing.T) {
	s := learned(t)
	s.restartSidecar()
	s.slowdown = 1.4
	s.run(20)
	s.rate = 0
	s.run(60)
	s.want(verdict.Idle)
	s.rate, s.changes = 2, nil
	woke := s.now
	s.run(1)
	if got := s.want(verdict.Contended); got.Cause != verdict.SinceRestart || got.Finding.Onset.Before(woke) || len(s.changes) != 1 {
		t.Errorf("%s from %v, after %+v", got.Cause, got.Finding.Onset, s.changes)
	}
	s.clients = 24
	s.run(4)
	if got := s.want(verdict.Saturated); got.Finding.RestartRatio < 1.2 {
		t.Errorf("the overload hides it: %s", evidence(got.Finding))
	}
}

func TestTheCauseOfFailingFollowsANewKindAndEndsWithAnOutage(t *testing.T) {
	s := learned(t)
	s.rate, s.regular = 4, true
	s.refusal = &request.Record{Outcome: request.Throttled}
	s.run(3)
	s.refusal = &request.Record{Outcome: request.Error, ProxyError: request.ProxyUnreachable}
	s.run(0.25)
	if got := s.want(verdict.Failing); got.Cause != verdict.Unreachable {
		t.Errorf("still %s", got.Cause)
	}
	s.run(2)
	s.refusal = nil
	s.run(0.4)
	s.want(verdict.Healthy)
}
