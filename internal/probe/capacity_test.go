package probe

import (
	"math"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
)

// slots serves so many requests at once, each with 101 tokens in a second, and queues the rest.
type slots struct {
	free chan struct{}
	mu   sync.Mutex
	used int64
}

func (s *slots) Probe(*http.Request) Reply {
	began := time.Now()
	s.free <- struct{}{}
	waited := time.Since(began).Seconds()
	time.Sleep(time.Second)
	<-s.free
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used += 201
	return Reply{Record: &request.Record{
		Probe: true, Outcome: request.OK, InputTokens: new(int64(100)), OutputTokens: new(int64(101)), TTFT: &waited, TPOT: new(0.01),
	}}
}

func withSlots(t *testing.T, n int, budget int64, test func(*testing.T, *slots, *Prober)) {
	synctest.Test(t, func(t *testing.T) {
		server := &slots{free: make(chan struct{}, n)}
		test(t, server, New(server, Config{
			Model: "m", OutputTokens: 101, Timeout: time.Hour, TokenBudget: budget,
			Objective: request.Objective{TTFT: 1500 * time.Millisecond, TPOT: time.Second}, PromisedTPOT: 8 * time.Millisecond,
		}))
	})
}

func TestASurveyEndsWithTheMostThatMetTheObjectives(t *testing.T) {
	withSlots(t, 4, 1e6, func(t *testing.T, _ *slots, p *Prober) {
		s, err := p.Survey(t.Context(), Shapes([]int{100}, []int{1, 4, 8, 16}), 2, func(string) {})
		if err != nil {
			t.Fatal(err)
		}
		for i, want := range [][2]float64{{101, 1}, {404, 1}, {404, 1}, {404, .5}} {
			if row := s.Rows[i]; math.Abs(*row.Throughput-want[0]) > 1e-6 || row.Goodput != want[1] {
				t.Errorf("%d at once: throughput %v and goodput %v, want %v", row.Concurrency, *row.Throughput, row.Goodput, want)
			}
		}
		for _, want := range []string{"was 8 at once; 16 missed them", "More than 4 at once added no throughput", "was missed: 10.0 ms with 1 at once, 25% slower"} {
			if !strings.Contains(s.String(), want) {
				t.Errorf("no %q in\n%s", want, s)
			}
		}
	})
}

func TestSearchFindsTheLimit(t *testing.T) {
	for n, want := range map[int]int{3: 6, 7: 14, 1: 2} {
		withSlots(t, n, 1e6, func(t *testing.T, _ *slots, p *Prober) {
			s, err := p.Search(t.Context(), []int{100}, 2, func(string) {})
			if err != nil || s.Answers[0].Concurrency != want || s.Answers[0].MissedAt != want+1 {
				t.Errorf("%d slots: got %+v, %v", n, s.Answers, err)
			}
		})
	}
}

func TestSearchStaysWithinItsBounds(t *testing.T) {
	withSlots(t, 5000, 10000, func(t *testing.T, server *slots, p *Prober) {
		s, err := p.Search(t.Context(), []int{100}, 2, func(string) {})
		if err != nil || server.used > 10000 || s.Answers[0].MissedAt != 0 || !strings.Contains(s.String(), "budget ended the search") {
			t.Errorf("%d tokens, %v:\n%s", server.used, err, s)
		}
	})
	withSlots(t, 5000, 1e6, func(t *testing.T, _ *slots, p *Prober) {
		if s, err := p.Search(t.Context(), []int{100}, 1, func(string) {}); err != nil || s.Answers[0].Concurrency != MaxConcurrency {
			t.Errorf("got %+v, %v", s.Answers, err)
		}
	})
}
