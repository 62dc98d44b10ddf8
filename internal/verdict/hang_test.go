package verdict_test

import (
	"slices"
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

// retrying lets clients send a request each, and another whenever they have given the last up.
func (s *server) retrying(clients int, a request.Arrival, timeout, windows float64) {
	for range int(windows * testWindow.Seconds() / timeout) {
		var flights []*verdict.Flight
		for range clients {
			flights = append(flights, s.send(a))
		}
		s.pass(timeout)
		for _, f := range flights {
			f.End(s.now, &request.Record{Outcome: request.Cancelled}, verdict.PhaseEvidence{})
		}
		s.pass(1)
	}
}

func (s *server) causes() (causes []verdict.Cause) {
	for _, change := range s.changes {
		if change.Cause != verdict.NoCause {
			causes = append(causes, change.Cause)
		}
	}
	return causes
}

func TestAHangIsFoundThoughClientsGiveUpAndRetry(t *testing.T) {
	for _, a := range []request.Arrival{{Stream: true}, {}} {
		for _, clients := range []int{1, 3} {
			s := quiet(learned(t))
			s.retrying(clients, a, 5, 2.5)
			s.want(verdict.Contended)
			s.retrying(clients, a, 5, 20)
			s.rate = 2
			s.run(2)
			s.want(verdict.Healthy)
			if got := s.causes(); !slices.Equal(got, []verdict.Cause{verdict.Stalled}) {
				t.Errorf("%d clients of %+v: %v", clients, a, got)
			}
		}
	}
}

func TestRequestsThatAreGivenUpSoonerThanUsualProveNothing(t *testing.T) {
	s := learned(t)
	s.unstreamed = 1
	s.run(5)
	quiet(s).retrying(2, request.Arrival{}, 0.5, 10)
	s.never(verdict.Contended)
}

func TestOneSilentRequestIsNeitherHealthyNorAHang(t *testing.T) {
	s := quiet(learned(t))
	s.send(request.Arrival{})
	s.pass(30 * testWindow.Seconds())
	if got := s.want(verdict.Learning).Finding.Unseen; got != verdict.NoOutput || s.pipeline.Unfit() {
		t.Errorf("%q, unfit: %v", got, s.pipeline.Unfit())
	}
	s.never(verdict.Contended)
}

func TestRequestsBehindAPromptOfMinutesAreNoHang(t *testing.T) {
	s := quiet(learned(t))
	s.send(request.Arrival{Stream: true, InputTokens: 100_000})
	s.send(request.Arrival{Stream: true})
	s.pass(180)
	if slices.Contains(s.causes(), verdict.Stalled) {
		t.Error(s.causes())
	}
}

func TestRequestsThatWereLostMakeNoHangOfAQuietTime(t *testing.T) {
	s := learned(t)
	s.send(request.Arrival{})
	s.send(request.Arrival{})
	s.run(5)
	quiet(s).pipeline.Starved(s.now.Add(-time.Second), s.now)
	s.pass(10 * testWindow.Seconds())
	s.never(verdict.Contended)
}

func TestTheEnginesOwnProgressRulesAHangOut(t *testing.T) {
	s := quiet(learned(t))
	s.send(request.Arrival{})
	s.send(request.Arrival{})
	for range 60 {
		s.pass(2)
		s.pipeline.Engine(&request.EngineReading{At: s.now, Running: 2, Progressed: true, Waiting: new(0.0)})
	}
	s.never(verdict.Contended)
}

func TestAHangAndItsBacklogAreOneTroubleAndTeachNothing(t *testing.T) {
	s := learned(t)
	before := s.status()
	for range 2 { // the first must not earn the second more patience
		s.changes = nil
		s.pass(2.5 * testWindow.Seconds())
		s.want(verdict.Contended)
		s.pass(8 * testWindow.Seconds())
		s.run(1)
		if f := s.want(verdict.Contended).Finding; !f.Backlog || s.pipeline.Unfit() {
			t.Errorf("unfit is %v when %s", s.pipeline.Unfit(), evidence(f))
		}
		s.run(12)
		after := s.want(verdict.Healthy)
		between(t, "baseline", after.Baseline, 0.95**before.Baseline, 1.05**before.Baseline)
		if got := s.causes(); len(s.changes) != 2 || got[0] != verdict.Stalled || after.Limit == verdict.LimitSlots {
			t.Errorf("%v in %d changes, and a limit of %q", got, len(s.changes), after.Limit)
		}
	}
}

func TestAnUnfitUpstreamGetsATrialAfterAPause(t *testing.T) {
	s := quiet(learned(t))
	wantUnfit := func(want bool, when string) {
		t.Helper()
		if s.pipeline.Unfit() != want {
			t.Errorf("%s, unfit is %v", when, !want)
		}
	}
	s.retrying(2, request.Arrival{Stream: true}, 5, 3)
	wantUnfit(true, "in a hang")
	s.pass(testWindow.Seconds() / 2)
	wantUnfit(false, "after a pause")
	trial := s.send(request.Arrival{Stream: true})
	s.pass(1)
	wantUnfit(true, "while a trial waits")
	trial.Output(request.Output{At: s.now, Events: 1})
	s.pass(1)
	wantUnfit(false, "after a token")

	s.rate = 20
	s.run(10)
	s.want(verdict.Saturated)
	wantUnfit(false, "in an overload")
}

// longCalls sends unstreamed calls that honestly take some seconds.
func (s *server) longCalls(count int, seconds float64) {
	var flights []*verdict.Flight
	for range count {
		flights = append(flights, s.send(request.Arrival{}))
	}
	s.pass(seconds)
	for _, f := range flights {
		f.End(s.now, &request.Record{Outcome: request.OK, Duration: seconds, OutputTokens: new(int64(seconds / 0.014))}, verdict.PhaseEvidence{})
	}
}

func TestShortCallsDoNotMakeItForgetHowLongOneMayTake(t *testing.T) {
	s := quiet(learned(t))
	s.longCalls(1, 40)
	s.rate = 2
	s.run(30)
	quiet(s).longCalls(2, 60)
	s.never(verdict.Contended)
}

func TestAQuickCancelAndOneLongCallAreNoHang(t *testing.T) {
	s := quiet(learned(t))
	s.send(request.Arrival{Stream: true}).End(s.now, &request.Record{Outcome: request.Cancelled}, verdict.PhaseEvidence{})
	s.longCalls(1, 60)
	s.never(verdict.Contended)
}

func TestAnOrdinaryCallAfterOneThatWasGivenUpIsNoHang(t *testing.T) {
	s := quiet(learned(t))
	s.retrying(1, request.Arrival{}, 19, 2)
	s.longCalls(1, 1.2)
	s.pass(2)
	s.never(verdict.Contended)
}

func TestOneLongAnswerDoesNotHideAHangFromImpatientClients(t *testing.T) {
	for _, a := range []request.Arrival{{Stream: true}, {}} {
		s := quiet(learned(t))
		s.longCalls(1, 8)
		s.retrying(3, a, 5, 3)
		s.want(verdict.Contended)
	}
}

func TestAServerThatHasNeverAnsweredHangsOnceClientsGiveUp(t *testing.T) {
	s := quiet(newServer(t))
	s.send(request.Arrival{})
	s.send(request.Arrival{})
	s.pass(100)
	if s.pipeline.Unfit() {
		t.Error("the first calls may take any time")
	}
	s.retrying(2, request.Arrival{}, 5, 1.5)
	if !s.pipeline.Unfit() {
		t.Error("it is still fit")
	}
}

func TestOneSilentRequestDoesNotKeepTheLastVerdict(t *testing.T) {
	s := learned(t)
	s.rate = 8
	s.run(3)
	s.want(verdict.Saturated)
	s.rate = 0
	for len(s.waiting)+len(s.running) > 0 {
		s.run(0.01)
	}
	s.send(request.Arrival{Stream: true})
	s.pass(10 * testWindow.Seconds())
	s.wantUnseen(verdict.NoOutput)
}

func TestAQueueThatNeverDrainsAfterAHangIsAnOverload(t *testing.T) {
	s := learned(t)
	s.pass(3 * testWindow.Seconds())
	s.rate = 8
	s.run(2)
	s.want(verdict.Contended)
	s.run(3)
	s.want(verdict.Saturated)
}

func TestPausesBetweenTriesDoNotPutTheVerdictOff(t *testing.T) {
	s := quiet(learned(t))
	for range 4 {
		s.retrying(1, request.Arrival{Stream: true}, 3, 0.3)
		s.pass(3)
	}
	s.want(verdict.Contended)
}

func TestAModelThatHangsFromItsFirstRequestGetsAVerdict(t *testing.T) {
	s := quiet(newServer(t))
	s.retrying(2, request.Arrival{Stream: true}, 5, 4)
	s.want(verdict.Contended)
}
