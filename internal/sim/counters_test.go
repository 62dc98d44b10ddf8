package sim

import (
	"bytes"
	"math"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/tokenpace/tokenpace/internal/request"
)

func TestCountersAgreeWithTheJobs(t *testing.T) {
	for name, cfg := range variants() {
		cfg.FlushEvery = 0 // a timer delays what jobs show, and not what the engine counts
		for _, cfg.Coarse = range []bool{false, true} {
			var jobs Collector
			var last Counters
			var scrapes time.Duration
			for at, counters := range NewCluster(&jobs, cfg).Scrapes(chat(1, 3*time.Minute).Requests, 15*time.Second) {
				scrapes++
				if at != scrapes*15*time.Second || counters[0].OutputTokens < last.OutputTokens {
					t.Fatalf("%s: scrape %d is at %v, with %+v", name, scrapes, at, counters[0])
				}
				last = counters[0]
			}
			var want Totals
			for _, j := range jobs {
				want.PromptTokens += j.Input
				want.OutputTokens += j.Output
				want.Queue.add(j.Queue, 1)
				want.Decode.add(j.Last-j.First, 1)
			}
			if last.Running+last.Waiting != 0 || last.PromptTokens != want.PromptTokens || last.OutputTokens != want.OutputTokens ||
				last.Queue != want.Queue || last.Decode != want.Decode || last.InterToken.Sum != want.Decode.Sum {
				t.Errorf("%s, coarse %v: got %+v, want %+v", name, cfg.Coarse, last, want)
			}
		}
	}
}

func TestPageIsPrometheusText(t *testing.T) {
	var page bytes.Buffer
	Counters{Totals: Totals{InterToken: Histogram{1500 * time.Millisecond, 50}}}.WritePage(&page, "m")
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&page)
	if err != nil {
		t.Fatal(err)
	}
	if h := families["vllm:inter_token_latency_seconds"].GetMetric()[0].GetHistogram(); h.GetSampleSum() != 1.5 || h.GetSampleCount() != 50 {
		t.Errorf("got %v", h)
	}
}

func TestChoicesAndRefusals(t *testing.T) {
	jobs := Run(slices.Values([]Request{
		{Input: 10, Output: 2, Choices: 2, Others: []int{12}},
		{Input: 10, Output: 100, Refusal: http.StatusTooManyRequests},
	}), Config{Steps: roundSteps()})
	// A prefill of 10 ms, one step of both choices and ten of the second.
	if got := jobs[0].Last; len(jobs) != 2 || math.Abs(got.Seconds()-0.132) > 1e-6 {
		t.Errorf("%d jobs, of which the first ended at %v", len(jobs), got)
	}
	if rec := jobs[1].Record(); rec.Outcome != request.Throttled || rec.Duration != 0 || rec.OutputTokens != nil {
		t.Errorf("got %+v", rec)
	}
}
