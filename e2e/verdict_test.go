package e2e

import (
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/e2e/testmodel"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// verdictClients keeps n chats of about the given length going, until the returned function is called.
func verdictClients(t *testing.T, url string, n, tokens int) (stop func()) {
	return harness.Clients(t, n, func(random *rand.Rand) harness.Request {
		return harness.Chat{Prompt: testmodel.Prompt(8+random.IntN(8), random.Uint64()), MaxTokens: tokens + random.IntN(7)}.To(url)
	})
}

func TestVerdictsOnLlamaCpp(t *testing.T) {
	engine := harness.LlamaServer(t)
	// A shared machine's own speed varies by more than the default fifth, and the tenant triples the pace.
	s := harness.Serve(t, engine.URL, "--verdict.window", "3s", "--verdict.unexplained-ratio", "1.5", "--upstream.metrics-url", engine.URL+"/metrics")
	verdictClients(t, s.URL, 1, 30)
	s.AwaitVerdict(verdict.Healthy, "")

	stop := verdictClients(t, s.URL, 11, 30)
	s.AwaitVerdict(verdict.Saturated, verdict.OwnQueue)
	time.Sleep(9 * time.Second)
	stop()
	s.AwaitVerdict(verdict.Healthy, "")
	if strings.Contains(s.Output(), string(verdict.Contended)) {
		t.Fatal("our own overload was blamed on others")
	}

	stop = verdictClients(t, engine.URL, 3, 100)
	s.AwaitVerdict(verdict.Contended, verdict.Bypass)
	s.AwaitSum(1, "tokenpace_capacity_state", "state=contended")
	stop()
	s.AwaitVerdict(verdict.Healthy, "")
}

func TestVerdictBaselineSurvivesSeedsAndResets(t *testing.T) {
	t.Parallel()
	fast := harness.StartUpstream(t, harness.Completion(12, 10*time.Millisecond))
	slow := harness.StartUpstream(t, harness.Completion(12, 30*time.Millisecond))
	dir := t.TempDir()
	serve := func(upstream *harness.Upstream, flags ...string) (*harness.Sidecar, func()) {
		s := harness.Serve(t, upstream.URL, append(flags, "--verdict.window", "2s", "--verdict.unexplained-ratio", "1.5")...)
		return s, verdictClients(t, s.URL, 2, 12)
	}
	first, stop := serve(fast, "--state-dir", dir)
	first.AwaitVerdict(verdict.Healthy, "")
	seed := harness.WriteFile(t, "seed.json", string(harness.Get(t, first.WebURL+"/api/v1/baseline")))
	stop()
	first.Stop()

	restarted, _ := serve(slow, "--state-dir", dir, "--web.enable-admin-api")
	seeded, _ := serve(slow, "--baseline.seed", seed)
	restarted.AwaitVerdict(verdict.Contended, verdict.SinceRestart)
	seeded.AwaitVerdict(verdict.Contended, verdict.SinceRestart)

	reset := harness.Request{Method: http.MethodPost, URL: restarted.WebURL + "/api/v1/baseline/reset"}
	reset.OK(t)
	wantSeconds(t, "the new baseline", restarted.AwaitVerdict(verdict.Healthy, "").Baseline, 0.03, 0.006)
	kept, err := filepath.Glob(filepath.Join(dir, "*.reset-*"))
	harness.Check(t, err)
	if len(kept) != 1 {
		entries, _ := os.ReadDir(dir)
		t.Errorf("the old baseline is not among %v", entries)
	}
}
