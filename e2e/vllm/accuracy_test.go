package vllm_test

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/tokenpace/tokenpace/e2e/accuracy"
	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/request"
)

func wantNear(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	t.Logf("%s: %.6g against %.6g", what, got, want)
	if !(math.Abs(got/want-1) <= tolerance) {
		t.Errorf("%s is off by more than %v%%", what, 100*tolerance)
	}
}

// `make accuracy` has every run with both schedulers. The asynchronous one is the harder.
func TestFiguresAreVLLMsOwn(t *testing.T) {
	for scheduler, runs := range map[harness.Scheduler][]accuracy.VLLMRun{
		harness.Synchronous:  accuracy.VLLMRuns()[:1],
		harness.Asynchronous: accuracy.VLLMRuns(),
	} {
		for _, run := range runs {
			t.Run(string(scheduler)+", "+run.Name, func(t *testing.T) {
				v := servers.Take(t, scheduler)
				before := v.Scrape()
				trials, sidecar := run.Measure(t, v)
				for _, kind := range run.Load.Kinds {
					score := accuracy.ScoreOf(trials, kind)
					t.Logf("%s: %v", kind, score)
					// One kind has too few requests for a steady p90.
					score.PrefillP90 = accuracy.ScoreOf(trials, run.Load.Kinds...).PrefillP90
					// vLLM's queue clock starts between steps, so a proxy sees a step or two more. A tool's name takes twenty.
					const mostExcess = 0.15
					if bar := accuracy.VLLMBar(); !bar.Met(score) || math.Abs(score.QueueExcess) > mostExcess {
						t.Errorf("%s: want errors of at most %+v, and %v s for the queue", kind, bar, mostExcess)
					}
				}
				after := v.Scrape()
				wantSameTotals(t, sidecar.Scrape(), func(name string) float64 { return after.Sum(name) - before.Sum(name) })
			})
		}
	}
}

// wantSameTotals holds the sidecar's /metrics to the rise in vLLM's.
func wantSameTotals(t *testing.T, ours harness.Metrics, rise func(name string) float64) {
	t.Helper()
	const phases = "tokenpace_phase_duration_seconds_sum"
	wantNear(t, "requests", ours.Sum("tokenpace_requests_total", "outcome=ok"), rise("vllm:request_success_total"), 0)
	wantNear(t, "input tokens", ours.Sum("tokenpace_input_tokens_total"), rise("vllm:prompt_tokens_total"), 0)
	wantNear(t, "output tokens", ours.Sum("tokenpace_output_tokens_total"), rise("vllm:generation_tokens_total"), 0)
	wantNear(t, "prefill seconds", ours.Sum(phases, "phase=prefill"), rise("vllm:request_prefill_time_seconds_sum"), 0.15)
	wantNear(t, "held and decode seconds", ours.Sum(phases, "phase=held")+ours.Sum(phases, "phase=decode"),
		rise("vllm:request_decode_time_seconds_sum"), 0.1)
}

func TestFiguresAreThoseOfVLLMsBenchmark(t *testing.T) {
	const requests = 40
	sidecar := harness.Serve(t, servers.Take(t, harness.Synchronous).URL)
	path := filepath.Join(t.TempDir(), "result.json")
	bench := harness.Start(t, harness.Command{Name: harness.VLLMScript(), Args: []string{
		"bench", sidecar.URL, "--num-prompts", strconv.Itoa(requests), "--request-rate", "5", "--random-input-len", "200", "--random-output-len", "50",
		"--save-result", "--result-filename", path,
	}})
	harness.Within(t, 3*harness.Patience, func() error { return harness.Want(bench.Exited(), "the benchmark is still running") })
	content, err := os.ReadFile(path)
	harness.Check(t, err)
	var theirs struct {
		Tokens float64 `json:"total_output_tokens"`
		TTFT   float64 `json:"median_ttft_ms"`
		TPOT   float64 `json:"mean_tpot_ms"`
	}
	harness.Check(t, json.Unmarshal(content, &theirs))

	var ttfts []float64
	var tokens, tpot float64
	for _, rec := range sidecar.Records(1 + requests)[1:] { // the benchmark tries one request first
		ttfts = append(ttfts, 1000*request.Value(rec.TTFT))
		tokens += float64(request.Value(rec.OutputTokens))
		tpot += 1000 * request.Value(rec.TPOT) / requests
	}
	wantNear(t, "output tokens", tokens, theirs.Tokens, 0)
	wantNear(t, "mean TPOT", tpot, theirs.TPOT, 0.01)
	// The benchmark's clock also runs while it connects and sends.
	wantNear(t, "median TTFT", harness.Quantile(ttfts, 0.5), theirs.TTFT, 0.1)
}
