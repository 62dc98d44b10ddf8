package e2e

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/eval/testmodel"
)

// verdictClients keeps n chats of about the given length going, until the returned function is called.
func verdictClients(t *testing.T, url string, n, tokens int) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var all sync.WaitGroup
	for client := range n {
		all.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				chat := harness.Chat{Prompt: testmodel.Prompt(8+i%8, uint64(1000*client+i)), MaxTokens: tokens + (client+i)%7}
				if _, err := chat.To(url).Do(ctx); err != nil {
					time.Sleep(50 * time.Millisecond)
				}
			}
		})
	}
	stop = func() { cancel(); all.Wait() }
	t.Cleanup(stop)
	return stop
}

// awaitVerdict waits until the only model is in a state, with evidence that holds the given words.
func awaitVerdict(t *testing.T, s *harness.Sidecar, state drift.State, words string) drift.Status {
	t.Helper()
	var status struct{ Models []drift.Status }
	s.Await(func() error {
		status.Models = nil
		page := harness.Get(t, s.WebURL+"/api/v1/status")
		harness.Check(t, json.Unmarshal(page, &status))
		m := status.Models
		return harness.Want(len(m) == 1 && m[0].State == state && strings.Contains(m[0].Evidence, words), "not %s with %q: %s", state, words, page)
	})
	t.Logf("%s: %s", state, status.Models[0].Evidence)
	return status.Models[0]
}

func TestVerdictsOnLlamaCpp(t *testing.T) {
	engine := harness.LlamaServer(t)
	// A shared machine's own speed varies by more than the default fifth, and the tenant triples the pace.
	s := harness.Serve(t, engine.URL, "--verdict.window", "3s", "--verdict.unexplained-ratio", "1.5", "--upstream.metrics-url", engine.URL+"/metrics")
	verdictClients(t, s.URL, 1, 30)
	awaitVerdict(t, s, drift.Healthy, "is expected")

	stop := verdictClients(t, s.URL, 11, 30)
	awaitVerdict(t, s, drift.Saturated, "a queue of")
	time.Sleep(9 * time.Second)
	stop()
	awaitVerdict(t, s, drift.Healthy, "")
	if strings.Contains(s.Output(), string(drift.Contended)) {
		t.Fatal("our own overload was blamed on others")
	}

	stop = verdictClients(t, engine.URL, 3, 100)
	awaitVerdict(t, s, drift.Contended, "going around the proxy")
	s.AwaitSum(1, "tokenpace_capacity_state", "state=contended")
	stop()
	awaitVerdict(t, s, drift.Healthy, "")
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
	awaitVerdict(t, first, drift.Healthy, "")
	seed := harness.WriteFile(t, "seed.json", string(harness.Get(t, first.WebURL+"/api/v1/baseline")))
	stop()
	first.Stop()

	restarted, _ := serve(slow, "--state-dir", dir, "--web.enable-admin-api")
	seeded, _ := serve(slow, "--baseline.seed", seed)
	awaitVerdict(t, restarted, drift.Contended, "slower than this server's usual")
	awaitVerdict(t, seeded, drift.Contended, "slower than this server's usual")

	reset := harness.Request{Method: http.MethodPost, URL: restarted.WebURL + "/api/v1/baseline/reset"}
	reset.OK(t)
	wantSeconds(t, "the new baseline", awaitVerdict(t, restarted, drift.Healthy, "").Baseline, 0.03, 0.006)
	kept, err := filepath.Glob(filepath.Join(dir, "*.reset-*"))
	harness.Check(t, err)
	if len(kept) != 1 {
		entries, _ := os.ReadDir(dir)
		t.Errorf("the old baseline is not among %v", entries)
	}
}
