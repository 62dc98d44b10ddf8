package verdict_test

import (
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// quiet is a server that gets no requests but those of the test.
func quiet(s *server) *server {
	s.rate = 0
	s.run(1)
	return s
}

func (s *server) send(a request.Arrival) *verdict.Flight {
	a.At, a.Model = s.now, "m"
	return s.pipeline.Begin(a)
}

func (s *server) wantOverdue(want bool) {
	s.t.Helper()
	if got := s.pipeline.Silence(); (got != nil) != want {
		s.t.Fatalf("the silence is %+v, want one: %v", got, want)
	}
}

func TestARetryCarriesOnTheWaitOfARequestThatWasGivenUp(t *testing.T) {
	s := quiet(newServer(t))
	start := s.now
	first := s.send(request.Arrival{Stream: true})
	s.pass(4)
	first.End(s.now, &request.Record{Outcome: request.Cancelled}, verdict.PhaseEvidence{})
	s.pass(2)
	retry := s.send(request.Arrival{Stream: true})
	s.pass(3)
	s.wantOverdue(false)
	s.pass(5)
	// The time between the two is no part of the wait.
	if got := s.pipeline.Silence(); got == nil || got.GivenUp != 1 || got.Since.Sub(start) > 3*time.Second {
		t.Errorf("the silence is %+v, want one since %v", got, start)
	}
	retry.Output(request.Output{At: s.now, Events: 1})
	s.pass(1)
	s.wantOverdue(false)
}

func TestOneCancelOnAQuietServerIsSoonForgotten(t *testing.T) {
	s := quiet(newServer(t))
	first := s.send(request.Arrival{Stream: true})
	s.pass(4)
	first.End(s.now, &request.Record{Outcome: request.Cancelled}, verdict.PhaseEvidence{})
	s.pass(20)
	s.wantOverdue(false)
	s.pass(40)
	s.send(request.Arrival{Stream: true})
	s.pass(8)
	s.wantOverdue(false)
}

func TestOutputIsOverdueAfterTwiceTheLongestHonestWait(t *testing.T) {
	s := quiet(newServer(t))
	slow := s.send(request.Arrival{})
	s.pass(25)
	s.wantOverdue(false)
	slow.End(s.now, &request.Record{Outcome: request.OK, Duration: 25}, verdict.PhaseEvidence{})
	s.send(request.Arrival{})
	s.pass(45)
	s.wantOverdue(false)
	s.pass(10)
	s.wantOverdue(true)
}

func TestNoOutputIsDueFromARequestThatIsNotMeasured(t *testing.T) {
	s := quiet(newServer(t))
	s.send(request.Arrival{Stream: true, Unmeasured: true})
	s.pass(300)
	s.wantOverdue(false)
	s.send(request.Arrival{Stream: true})
	s.pass(5)
	s.wantOverdue(false)
}

// freeze leaves some streams stopped in mid-reply.
func (s *server) freeze(streams int) (flights []*verdict.Flight) {
	for range streams {
		f := s.send(request.Arrival{Stream: true})
		f.Output(request.Output{At: s.now, Events: 1})
		flights = append(flights, f)
	}
	return flights
}

func TestALoneStreamGetsMorePatienceThanSeveral(t *testing.T) {
	for streams, want := range map[int]verdict.State{1: verdict.Healthy, 2: verdict.Contended} {
		s := quiet(learned(t))
		s.freeze(streams)
		s.pass(testWindow.Seconds())
		s.wantOverdue(want == verdict.Contended)
		if got := s.status().Cause; (got == verdict.Stalled) != (want == verdict.Contended) {
			t.Errorf("%d streams: %q", streams, got)
		}
		s.pass(1.5 * testWindow.Seconds())
		s.want(verdict.Contended)
	}
}

func TestALongPromptEarnsPatienceForItsPrefill(t *testing.T) {
	s := quiet(learned(t))
	s.freeze(2)
	s.send(request.Arrival{Stream: true, InputTokens: 30_000})
	s.pass(testWindow.Seconds())
	if got := s.status().Cause; got == verdict.Stalled {
		t.Errorf("streams that wait for a long prefill are %s", got)
	}
}

func TestAHangIsOverOnlyIfOutputComesAgain(t *testing.T) {
	for _, lost := range []bool{false, true} {
		s := quiet(learned(t))
		flights := s.freeze(2)
		s.pass(testWindow.Seconds())
		s.want(verdict.Contended)
		for _, f := range flights {
			if !lost {
				f.Output(request.Output{At: s.now, Events: 1})
			}
			f.End(s.now, &request.Record{Outcome: request.Cancelled}, verdict.PhaseEvidence{})
		}
		s.pass(2)
		if lost {
			s.want(verdict.Contended) // its clients may come back
			s.pass(5 * testWindow.Seconds())
		}
		if f := s.status().Finding; f.Cause == verdict.Stalled || f.Lost != lost {
			t.Errorf("%s %s, lost: %v, want %v", f.State, f.Cause, f.Lost, lost)
		}
	}
}

func TestAnUnstreamedCallMayTakeAsLongAsWholeStreamsHave(t *testing.T) {
	s := quiet(learned(t))
	// One stream gives its first token at once, and runs for 18 s.
	long := s.send(request.Arrival{Stream: true})
	for range 1500 {
		s.pass(0.012)
		long.Output(request.Output{At: s.now, Events: 1})
	}
	long.End(s.now, &request.Record{Outcome: request.OK, Duration: 18, TTFT: new(0.012), Decode: new(18.0), OutputTokens: new(int64(1500))}, verdict.PhaseEvidence{})
	for range 4 {
		s.send(request.Arrival{})
	}
	s.pass(34)
	s.wantOverdue(false)
	s.never(verdict.Contended)
	s.pass(45)
	s.want(verdict.Contended)
}
