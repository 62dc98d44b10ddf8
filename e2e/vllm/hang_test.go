package vllm_test

import (
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func TestAStoppedEngineIsStalledToTheSidecarAndToWatch(t *testing.T) {
	const window = 4 * time.Second
	v := servers.Take(t, harness.Synchronous)
	sidecar := harness.Serve(t, v.URL, "--verdict.window", window.String())
	watch := harness.Watch(t, v.URL+"/metrics", "--interval", "1s", "--verdict.window", window.String())
	harness.Clients(t, 6, func(random *rand.Rand) harness.Request { return shortChat(random).To(sidecar.URL) })
	await := func(state verdict.State, cause verdict.Cause, health int) {
		t.Helper()
		for _, s := range []*harness.Sidecar{sidecar, watch} {
			s.AwaitVerdict(state, cause)
			harness.Request{URL: s.WebURL + "/healthz/engine"}.Expect(t, health)
		}
	}
	await(verdict.Healthy, "", http.StatusOK)

	thaw := v.Freeze()
	await(verdict.Contended, verdict.Stalled, http.StatusServiceUnavailable)
	staysIn(t, sidecar, 2*window, verdict.Contended)
	await(verdict.Contended, verdict.Stalled, http.StatusServiceUnavailable)

	thaw()
	await(verdict.Healthy, "", http.StatusOK)
	time.Sleep(2 * window)
	for _, s := range []*harness.Sidecar{sidecar, watch} {
		if got := s.Status().Episodes; len(got) != 1 || got[0].Cause != "stalled" || got[0].Ongoing {
			t.Errorf("want one stalled episode that is over, got %+v", got)
		}
	}
}
