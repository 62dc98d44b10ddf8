package vllm_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/e2e/testmodel"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func shortChat(random *rand.Rand) harness.Chat {
	return harness.Chat{Prompt: testmodel.Prompt(20+random.IntN(60), random.Uint64()), MaxTokens: 20 + random.IntN(40)}
}

// staysIn fails if the verdict leaves the states within a time.
func staysIn(t *testing.T, s *harness.Sidecar, span time.Duration, states ...verdict.State) {
	t.Helper()
	for deadline := time.Now().Add(span); time.Now().Before(deadline); time.Sleep(250 * time.Millisecond) {
		if got := s.Verdict(); !slices.Contains(states, got.State) {
			t.Fatalf("want %v, got %s %s: %s", states, got.State, got.Cause, got.Evidence)
		}
	}
}

// Only the window is not the default.
func TestVerdicts(t *testing.T) {
	const window, clients = 4 * time.Second, 6
	v := servers.Take(t, harness.Asynchronous)
	s := harness.Serve(t, v.URL, "--verdict.window", window.String())

	harness.Clients(t, clients, func(random *rand.Rand) harness.Request {
		if random.Float64() < 0.4 {
			return shortChat(random).CallingTool(1 + random.IntN(10)).To(s.URL)
		}
		return shortChat(random).To(s.URL)
	})
	s.AwaitVerdict(verdict.Healthy, "")
	staysIn(t, s, 4*window, verdict.Healthy)

	v.SetSteps(harness.Steps{Slowdown: 1.3})
	s.AwaitVerdict(verdict.Contended, verdict.SlowDecode)
	staysIn(t, s, window, verdict.Contended)
	v.SetSteps(harness.Steps{})
	s.AwaitVerdict(verdict.Healthy, "")

	const unstreamed = 4 * harness.VLLMSlots
	stop := harness.Clients(t, unstreamed, func(random *rand.Rand) harness.Request { return shortChat(random).Unstreamed().To(s.URL) })
	s.AwaitVerdict(verdict.Saturated, verdict.OwnQueue)
	staysIn(t, s, 3*window, verdict.Saturated)
	// How many unstreamed calls run shows only as they end, so the figures take some windows to settle.
	s.Await(func() error {
		const waiting, tolerance = clients + unstreamed - harness.VLLMSlots, 0.25
		got := s.Verdict()
		streams := request.Value(got.Streams)
		queue := request.Value(got.QueuePressure)
		return harness.Want(math.Abs(streams/harness.VLLMSlots-1) <= tolerance && math.Abs(queue/waiting-1) <= tolerance,
			"%.1f streams and a queue of %.1f, want %d and %d", streams, queue, harness.VLLMSlots, waiting)
	})
	stop()
	s.AwaitVerdict(verdict.Healthy, "")

	v.Kill()
	s.AwaitVerdict(verdict.Failing, verdict.Unreachable)
	s.AwaitSum(1, "tokenpace_capacity_state", "state=failing")
}
