package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

const modelLabel = "gen_ai_request_model"

// directoryContent joins all the files below dir.
func directoryContent(t *testing.T, dir string) (content []byte) {
	t.Helper()
	files := os.DirFS(dir)
	harness.Check(t, fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := fs.ReadFile(files, path)
		content = append(content, file...)
		return err
	}))
	return content
}

func labelledModels(s *harness.Sidecar) []string {
	return s.Scrape().Select("tokenpace_requests_total").LabelValues(modelLabel)
}

// Like llama.cpp, the upstream accepts any model name.
func TestMadeUpNamesStayBounded(t *testing.T) {
	const early, all, allowed = 10_000, 100_000, 32
	reply := replyOf(t, harness.Completion(3, 0))
	stateDir := t.TempDir()
	s := harness.Serve(t, harness.StartUpstream(t, harness.Script{harness.Raw(reply)}).URL,
		"--label", "tenant=X-Tenant", "--state-dir", stateDir, "--web.enable-pprof", "--request-log", os.DevNull)
	madeUp := func(i int) harness.Request {
		return harness.Chat{
			Model:  fmt.Sprint("model-", i),
			Header: http.Header{"X-Tenant": {fmt.Sprint("tenant-", i)}, "User-Agent": {fmt.Sprint("agent/", i)}},
		}.To(fmt.Sprint(s.URL, "/deployments/", i))
	}
	sendMany(t, 0, early, http.StatusOK, madeUp)
	series, heap := len(s.Scrape()), s.LiveHeap()
	sendMany(t, early, all, http.StatusOK, madeUp)
	s.AwaitSum(all, "tokenpace_requests_total", "outcome=ok")

	metrics, grown := s.Scrape(), s.LiveHeap()-heap
	t.Logf("from %d to %d names: %d to %d series, %.0f KiB more heap; %.0f MiB resident at the peak",
		early, all, series, len(metrics), grown/harness.KiB, s.Memory().Peak/harness.MiB)
	for _, label := range []string{modelLabel, "tenant"} {
		if values := metrics.LabelValues(label); len(values) != allowed+1 || !slices.Contains(values, "_other") {
			t.Errorf("%s has %d values, want %d and _other", label, len(values), allowed)
		}
	}
	if len(metrics) > 500*(allowed+1) || grown > 2*harness.MiB {
		t.Error("series or memory grow with the names")
	}
	s.Stop()
	if state := directoryContent(t, stateDir); len(state) == 0 || len(state) > harness.MiB || bytes.Contains(state, []byte("model-9999")) {
		t.Errorf("the state has %d bytes, or a model that has no label", len(state))
	}
}

func TestRejectedNamesLeaveRoomForARealModel(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, harness.StartUpstream(t, harness.ByModel(map[string]harness.Script{
		"real": harness.Completion(3, 0), "": {harness.Refuse(http.StatusNotFound, "no such model")},
	})).URL)
	sendMany(t, 0, 500, http.StatusNotFound, func(i int) harness.Request { return harness.Chat{Model: fmt.Sprint("typo-", i)}.To(s.URL) })
	harness.Chat{Model: "real"}.To(s.URL).OK(t)
	s.AwaitSum(501, "tokenpace_requests_total")
	if models := labelledModels(s); !slices.Equal(models, []string{"_other", "real"}) {
		t.Errorf("the models are %q", models)
	}
}

func TestUnusedSeriesExpireButABaselineStays(t *testing.T) {
	t.Parallel()
	const baseline = "tokenpace_itl_baseline_seconds"
	upstream := harness.StartUpstream(t, harness.ByModel(map[string]harness.Script{
		"steady": harness.Completion(50, 10*time.Millisecond), "": harness.Completion(3, 0),
	}))
	s := harness.Serve(t, upstream.URL, "--metrics.max-models", "2", "--metrics.series-ttl", "2s", "--verdict.window", "1s")
	awaitExpiry := func(model string) {
		s.Await(func() error {
			return harness.Want(!slices.Contains(s.Scrape().LabelValues(modelLabel), model), "%s still has series", model)
		})
	}
	s.Await(func() error {
		sendMany(t, 0, 32, http.StatusOK, func(int) harness.Request { return harness.Chat{Model: "steady"}.To(s.URL) })
		return harness.Want(s.Scrape().Sum(baseline) > 0, "no baseline yet")
	})
	learned := s.Scrape().Sum(baseline)
	awaitExpiry("steady")

	for i := range 10 {
		harness.Chat{Model: fmt.Sprint("made-up-", i)}.To(s.URL).OK(t)
	}
	s.AwaitAbove(0, "tokenpace_requests_total", modelLabel+"=_other")
	for _, model := range labelledModels(s) {
		if strings.HasPrefix(model, "made-up-") {
			awaitExpiry(model)
		}
	}

	// One request is too little to learn from, so a baseline can only be the old one.
	harness.Chat{Model: "steady"}.To(s.URL).OK(t)
	s.AwaitAbove(0, baseline, modelLabel+"=steady")
	wantSeconds(t, "the baseline", new(s.Scrape().Sum(baseline, modelLabel+"=steady")), learned, learned/10)
}
