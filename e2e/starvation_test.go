package e2e

import (
	"math"
	"syscall"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/request"
)

func pauseFor(s *harness.Sidecar, d time.Duration) {
	s.Signal(syscall.SIGSTOP)
	time.Sleep(d)
	s.Signal(syscall.SIGCONT)
}

func TestPausedSidecarDoesNotBlameTheStream(t *testing.T) {
	t.Parallel()
	const pause, tokens, gap = 2 * time.Second, 400, 10 * time.Millisecond
	s := harness.Serve(t, harness.StartUpstream(t, harness.Completion(tokens, gap)).URL)
	stream := harness.Chat{}.To(s.URL).Begin(t, 10)
	pauseFor(s, pause)
	harness.Check(t, stream.ReadAll())

	r := wantOutcomes(t, s, request.OK)[0]
	wantUsage(t, r, harness.ScriptInputTokens, tokens)
	if !r.TimingDisturbed || math.Abs(request.Value(r.TPOT)/gap.Seconds()-1) > 0.1 || request.Value(r.MaxGap) > 1 {
		t.Errorf("timing_disturbed is %v, with a TPOT of %v and a longest gap of %v", r.TimingDisturbed, request.Value(r.TPOT), request.Value(r.MaxGap))
	}
	s.AwaitAbove(pause.Seconds()/2, "tokenpace_starved_seconds_total")
	metrics := s.Scrape()
	const gaps = "tokenpace_inter_token_latency_seconds"
	if long := metrics.Sum(gaps+"_count") - metrics.Sum(gaps+"_bucket", "le=1"); long > 0 || metrics.Sum("tokenpace_stalls_total") > 0 {
		t.Errorf("the pause shows as %v long gaps and %v stalls", long, metrics.Sum("tokenpace_stalls_total"))
	}
}

// Each pause outlasts a reply, so taken at face value it would triple the pace.
func TestStarvedSidecarDoesNotCallTheServerContended(t *testing.T) {
	t.Parallel()
	const state = "tokenpace_capacity_state"
	slow := make(chan struct{})
	upstream := harness.StartUpstream(t, harness.Script{func(x *harness.Exchange) bool {
		gap := 10 * time.Millisecond
		select {
		case <-slow:
			gap *= 10
		default:
		}
		return harness.Tokens(20, gap)(x)
	}, harness.Finish()})
	s := harness.Serve(t, upstream.URL, "--baseline.tpot", "20ms", "--verdict.window", "2s", "--slo.tpot", "1s")
	for range 8 {
		go func() {
			for t.Context().Err() == nil {
				_, _ = harness.Chat{}.To(s.URL).Do(t.Context())
			}
		}()
	}
	s.AwaitSum(1, state, "state=healthy")

	for range 12 {
		pauseFor(s, 700*time.Millisecond)
		time.Sleep(100 * time.Millisecond)
		if s.Scrape().Sum(state, "state=contended") > 0 {
			t.Fatal("the server is called contended")
		}
	}
	s.AwaitAbove(4, "tokenpace_starved_seconds_total")

	close(slow) // a server that is slow itself is still caught
	s.AwaitSum(1, state, "state=contended")
}
