package fleet_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

func TestWatchOnLlamaCpp(t *testing.T) {
	engine := harness.LlamaServer(t)
	w := harness.Watch(t, engine.URL, "--verdict.window", "4s", "--interval", "250ms", "--slo.tpot", "10s")
	w.AwaitOutput("keeps it from sleeping")
	w.AwaitSum(1, "tokenpace_capacity_state")

	var seconds, tokens float64
	for range 5 {
		reply := harness.Chat{MaxTokens: 40}.To(engine.URL).OK(t)
		seconds += reply.Last("timings.predicted_ms").Float() / 1000
		tokens += reply.Last("timings.predicted_n").Float()
	}
	w.AwaitSum(tokens, "tokenpace_decode_tokens_total")
	if got := w.Scrape().Sum("tokenpace_decode_seconds_total"); math.Abs(got/seconds-1) > 0.03 {
		t.Errorf("%v s of decoding, where the replies give %v", got, seconds)
	}

	harness.Clients(t, 10, func(*rand.Rand) harness.Request { return harness.Chat{MaxTokens: 30}.To(engine.URL) })
	w.AwaitSum(1, "tokenpace_capacity_cause", "cause=own_queue", "instance="+strings.TrimPrefix(engine.URL, "http://"))

	// A sidecar that the traffic goes around has nothing to judge, and says what would.
	sidecar := harness.Serve(t, engine.URL, "--upstream.metrics-url", "/metrics", "--upstream.metrics-interval", "100ms")
	sidecar.AwaitOutput("tokenpace watch")
	sidecar.Await(func() error {
		return harness.Want(strings.Contains(string(harness.Get(t, sidecar.WebURL+"/")), "tokenpace watch"), "the page does not point to watch")
	})
}
