package e2e

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

// toolOutput runs a program that must succeed.
func toolOutput(t *testing.T, c harness.Command) string {
	t.Helper()
	output, code := harness.Run(t, c)
	if code != 0 {
		t.Fatalf("%s %v exited with %d:\n%s", c.Name, c.Args, code, output)
	}
	return output
}

func TestProbeThenReportOnLlamaCpp(t *testing.T) {
	llama := harness.LlamaServer(t)
	log := filepath.Join(t.TempDir(), "probes.jsonl")
	tool := func(args ...string) string {
		return toolOutput(t, harness.Command{Name: harness.Binary(t), Args: args})
	}
	table := tool("probe", "--upstream", llama.URL, "--model", harness.ModelName, "--request-log", log, "--log.level", "error",
		"--input-tokens", "32,96", "--concurrency", "1,2", "--output-tokens", "24", "--rounds", "2", "--extra-body", `{"ignore_eos":true}`)
	t.Log(table)
	if !strings.Contains(table, "Prefill curve") || !strings.Contains(table, "Pace curve") || !strings.Contains(table, "the objectives") || strings.Count(table, " 2/2 ")+strings.Count(table, " 4/4 ") != 4 {
		t.Errorf("the table is not whole")
	}

	records := harness.ReadLog(t, log)
	var computed, generated float64
	for _, rec := range records {
		if !rec.Probe || rec.InputTokens == nil || rec.CachedTokens == nil || rec.OutputTokens == nil {
			t.Fatalf("got %+v", rec)
		}
		// Only the chat template, and by chance a word or two, can come from the cache.
		if *rec.CachedTokens > *rec.InputTokens/3 {
			t.Errorf("%d of %d prompt tokens were cached", *rec.CachedTokens, *rec.InputTokens)
		}
		computed += float64(*rec.InputTokens - *rec.CachedTokens)
		generated += float64(*rec.OutputTokens)
	}
	engine := harness.Scrape(t, llama.URL+"/metrics")
	if prompt, predicted := engine.Sum("llamacpp:prompt_tokens_total"), engine.Sum("llamacpp:tokens_predicted_total"); prompt != computed || predicted != generated {
		t.Errorf("the engine counts %v and %v tokens, and the log %v and %v", prompt, predicted, computed, generated)
	}

	group := gjson.Get(tool("report", log, "--json"), "groups.0")
	if group.Get("outcomes.ok").Int() != 12 || group.Get("phase_sources.server").Int() != 12 || group.Get("tpot_seconds.p50").Num <= 0 ||
		group.Get("prefill_seconds.p50").Num > group.Get("ttft_seconds.p50").Num || !strings.HasPrefix(group.Get("slowest_by_ttft.0.request_id").Str, "chatcmpl-") {
		t.Errorf("got %s", group)
	}
	if got, want := gjson.Get(tool("estimate", "--from", log, "--json"), "tpot_seconds").Num, group.Get("tpot_seconds.p50").Num; got != want {
		t.Errorf("estimate takes a TPOT of %v from the log, and report %v", got, want)
	}
}

func TestProbeAroundTheClockOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	upstream := harness.StartUpstream(t, harness.Completion(10, time.Millisecond))
	web := harness.FreeAddr(t)
	log := filepath.Join(t.TempDir(), "probes.jsonl")
	s := &harness.Sidecar{WebURL: "http://" + web, Process: harness.Start(t, harness.Command{Name: harness.Binary(t), Args: []string{
		"probe", "--upstream", upstream.URL, "--model", "m", "--every", "1s", "--web.listen-address", web, "--request-log", log,
	}})}
	const requests = "tokenpace_probe_requests_total"
	s.AwaitOK(s.WebURL + "/metrics")
	s.AwaitAbove(0, requests, "outcome=ok")
	upstream.Stop()
	s.AwaitAbove(0, requests, "outcome=error")
	before := s.Scrape().Sum(requests, "outcome=ok")
	upstream.Restart()
	s.AwaitAbove(before, requests, "outcome=ok")
	if code := s.Stop(); code != 0 || len(harness.ReadLog(t, log)) < 3 {
		t.Errorf("exit code %d, and the log holds %+v", code, harness.ReadLog(t, log))
	}
}

func TestIdleProbeStandsBackAndStaysOutOfUsersFigures(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	upstream := harness.StartUpstream(t, harness.ByModel(map[string]harness.Script{
		"":     harness.Completion(10, time.Millisecond),
		"held": {harness.Text("a"), harness.Hold(gate), harness.Finish()},
	}))
	defer close(gate)
	s := harness.Serve(t, upstream.URL, "--probe.every", "1s", "--probe.model", "m")
	const probes = "tokenpace_probe_requests_total"
	s.AwaitAbove(0, probes, "outcome=ok")
	for _, series := range s.Scrape() {
		users := strings.HasPrefix(series.Name, "gen_ai_") || series.Name == "tokenpace_requests_total" || strings.Contains(series.Name, "good") ||
			strings.Contains(series.Name, "inter_token") || strings.Contains(series.Name, "phase_duration")
		if users && series.Value != 0 {
			t.Errorf("a probe is in %+v", series)
		}
	}

	before := s.Scrape().Sum(probes)
	for end := time.Now().Add(3 * time.Second); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
		harness.Chat{Model: "m"}.To(s.URL).OK(t)
	}
	// One probe may have been on its way already.
	sent := s.Scrape().Sum(probes)
	if sent-before > 1 {
		t.Errorf("%v probes were sent beside replies that can be judged", sent-before)
	}
	// Traffic that tells nothing of the model does not keep the probe back.
	harness.Chat{Model: "held"}.To(s.URL).Begin(t, 1)
	s.AwaitAbove(s.Scrape().Sum(probes), probes)
}
