package verdict_test

import (
	"testing"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func TestAModelThatGetsNothingButRefusalsIsFailing(t *testing.T) {
	for status, want := range map[int]verdict.Cause{401: verdict.Rejected, 404: verdict.Rejected, 400: verdict.NoCause} {
		s := learned(t)
		s.refusal = &request.Record{Outcome: request.Rejected, Status: status}
		s.run(0.9)
		s.never(verdict.Failing)
		for _, windows := range []float64{0.5, 20} {
			s.run(windows)
			if got := s.status().Cause; got != want {
				t.Errorf("status %d: %q, want %q", status, got, want)
			}
		}
		s.refusal = nil
		s.run(0.5)
		if s.want(verdict.Healthy).Finding.Lost {
			t.Errorf("status %d: an answer is no recovery", status)
		}
	}
}

func TestOneClientsBadRequestsAreNoFailure(t *testing.T) {
	for _, rate := range []float64{2, 1.0 / 30} {
		s := newServer(t)
		s.rate, s.regular = rate, true
		s.run(20)
		s.regular = false
		for range 2000 {
			s.send(request.Arrival{}).End(s.now, &request.Record{Outcome: request.Rejected, Status: 401}, verdict.PhaseEvidence{})
			s.run(0.1)
		}
		s.never(verdict.Failing)
	}
}

func TestRefusalsThatStopAreLost(t *testing.T) {
	s := learned(t)
	s.refusal = &request.Record{Outcome: request.Rejected, Status: 401}
	s.run(3)
	s.want(verdict.Failing)
	s.rate = 0
	s.run(6)
	if !s.want(verdict.Idle).Finding.Lost {
		t.Error("it reads as a recovery")
	}
}

func TestRefusalsThatTurnIntoFailuresAreNoRecovery(t *testing.T) {
	s := learned(t)
	s.refusal = &request.Record{Outcome: request.Rejected, Status: 401}
	s.run(3)
	s.refusal = &request.Record{Outcome: request.Error, Status: 500}
	for range 40 {
		s.run(0.05)
		s.want(verdict.Failing)
	}
	if got := s.status().Cause; got == verdict.Rejected {
		t.Errorf("the cause is still %q", got)
	}
}
