package verdict_test

import (
	"testing"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func (s *server) wantUnseen(want verdict.Unseen) {
	s.t.Helper()
	if f := s.want(verdict.Learning).Finding; f.Unseen != want {
		s.t.Errorf("%q, want %q: %s", f.Unseen, want, evidence(f))
	}
}

func TestEventsOfSeveralTokensWithNoUsageAreNotHealthy(t *testing.T) {
	for perEvent, want := range map[int]verdict.State{1: verdict.Healthy, 4: verdict.Learning} {
		s := newServer(t)
		s.perEvent = perEvent
		s.edit = func(rec *request.Record) {
			rec.TokenSource, rec.OutputTokens = request.TokensFromEvents, new(*rec.OutputTokens/int64(perEvent))
			if perEvent == 1 {
				rec.TPOT = new(*rec.Decode / float64(*rec.OutputTokens-1))
			}
		}
		s.run(20)
		s.want(want)
		if want == verdict.Learning {
			s.wantUnseen(verdict.UncountedTokens)
			s.never(verdict.Healthy)
		}
	}
}

func TestRepliesThatCannotBeTimedAreNotHealthy(t *testing.T) {
	s := learned(t)
	s.unstreamed, s.edit = 1, func(rec *request.Record) { rec.OutputTokens = nil }
	s.run(7)
	s.wantUnseen(verdict.Untimed)
}

// embed keeps some requests a second going, each of which takes some seconds.
func (s *server) embed(rate, seconds, windows float64) {
	type embedding struct {
		*verdict.Flight
		left int
	}
	var running []embedding
	for i := 0; i < int(windows*testWindow.Seconds()*rate) || len(running) > 0 && seconds < 1; i++ {
		if i < int(windows*testWindow.Seconds()*rate) {
			running = append(running, embedding{s.send(request.Arrival{Operation: request.Embeddings}), i + int(seconds*rate)})
		}
		s.pass(0.5 / rate)
		for len(running) > 0 && running[0].left <= i {
			running[0].End(s.now, &request.Record{Operation: request.Embeddings, Outcome: request.OK, Duration: seconds}, verdict.PhaseEvidence{})
			running = running[1:]
		}
		s.pass(0.5 / rate)
	}
}

func TestEmbeddingsAreJudgedWithoutAPace(t *testing.T) {
	start := func() *server {
		s := newServer(t)
		s.rate = 0
		s.embed(10, 0.1, 20)
		if f := s.want(verdict.Healthy).Finding; !f.Paceless {
			t.Error(evidence(f))
		}
		return s
	}

	s := start()
	s.embed(30, 4, 3)
	between(t, "wait", new(s.want(verdict.Saturated).Finding.Wait), 3.5, 4)

	s = start()
	s.embed(10, 4, 1.2)
	s.wantUnseen(verdict.LateReplies)
	s.embed(10, 4, 3)
	s.want(verdict.Degraded)

	s = start()
	s.retrying(3, request.Arrival{Operation: request.Embeddings}, 5, 3)
	s.want(verdict.Contended)
}
