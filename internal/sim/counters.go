package sim

import (
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Counters are one engine's own figures, hidden requests included.
type Counters struct {
	Gauges
	Totals
}

// Gauges describe one instant.
type Gauges struct {
	// Deferred is the part of Waiting that waits out a Request.Deferral.
	Running, Waiting, Deferred int
	// KVUsage is the share of KVTokens in use. An engine with no limit gives a nominal size.
	KVUsage  float64
	KVTokens int
	// Adapters names the models with a Config.ModelPace that last ran, at AdaptersAt, in order and joined by commas.
	Adapters   string
	AdaptersAt time.Duration
}

// Totals count from the start, at the moments when vLLM counts them.
type Totals struct {
	Steps, Preemptions int
	// PromptTokens include CachedTokens. Both count at the first token.
	PromptTokens, CachedTokens, OutputTokens int
	// InterToken has one observation for each step of a stream, however many tokens it gave.
	InterToken, FirstToken Histogram
	// FirstTokensWithin has the buckets of FirstToken, by firstTokenBounds.
	FirstTokensWithin [len(firstTokenBounds)]int
	// These count when a request ends.
	Queue, Prefill, Decode, Duration Histogram
}

// firstTokenBounds are some of vLLM's, in seconds.
var firstTokenBounds = [...]float64{0.25, 0.5, 1, 2.5, 5, 10}

// Histogram is a histogram of times with no buckets.
type Histogram struct {
	Sum   time.Duration
	Count int
}

func (h *Histogram) add(sum time.Duration, count int) { h.Sum, h.Count = h.Sum+sum, h.Count+count }

// count takes the tokens that a job is about to gain.
func (t *Totals) count(j *Job, now time.Duration, steps, tokens int) {
	if j.generated == 0 {
		j.firstMade = now
		t.FirstToken.add(now-j.At, 1)
		for i, bound := range firstTokenBounds {
			if (now - j.At).Seconds() <= bound {
				t.FirstTokensWithin[i]++
			}
		}
		t.PromptTokens += j.Input
		t.CachedTokens += j.Cached
	} else {
		t.InterToken.add(now-j.lastMade, steps)
	}
	j.lastMade = now
	t.OutputTokens += tokens
	if j.generated+tokens >= j.Output {
		t.Queue.add(j.Queue, 1)
		t.Prefill.add(j.Prefill, 1)
		t.Decode.add(now-j.firstMade, 1)
		t.Duration.add(now-j.At, 1)
	}
}

// Running counts the requests that hold a slot of an engine. It is cheap enough for each step.
func (c *Cluster) Running(engine int) int {
	e := c.engines[engine]
	if e.cfg.HeldSlots != nil {
		return len(e.running) + e.cfg.HeldSlots(e.start)
	}
	return len(e.running)
}

// Counters reads an engine. An Observer may call it.
func (c *Cluster) Counters(engine int) Counters {
	e := c.engines[engine]
	const nominalKVTokens = 8 << 20
	size := min(e.cfg.KVTokens, nominalKVTokens)
	deferred := len(e.remote)
	if e.cfg.Prefill == Remote {
		deferred = 0
	}
	return Counters{
		Gauges{
			Running: c.Running(engine), Waiting: len(e.waiting) + len(e.remote), Deferred: deferred,
			KVUsage: min(1, float64(e.usedKV())/float64(size)), KVTokens: size, Adapters: e.adapters, AdaptersAt: e.adaptersAt,
		},
		e.totals,
	}
}

func (e *engine) noteAdapters(now time.Duration) {
	var names []string
	for _, j := range e.running {
		if _, isAdapter := e.cfg.ModelPace[j.Model]; isAdapter {
			names = append(names, j.Model)
		}
	}
	if len(names) > 0 {
		slices.Sort(names)
		e.adapters, e.adaptersAt = strings.Join(slices.Compact(names), ","), now
	}
}

// Series yields the counters under vLLM's names. Of a histogram it gives the sum and the count.
func (c Counters) Series() iter.Seq2[string, float64] {
	series := [...]struct {
		name  string
		value float64
	}{
		{"vllm:num_requests_running", float64(c.Running)},
		{"vllm:num_requests_waiting", float64(c.Waiting)},
		{"vllm:kv_cache_usage_perc", c.KVUsage},
		{"vllm:num_preemptions_total", float64(c.Preemptions)},
		{"vllm:prompt_tokens_total", float64(c.PromptTokens)},
		{"vllm:prefix_cache_queries_total", float64(c.PromptTokens)},
		{"vllm:prefix_cache_hits_total", float64(c.CachedTokens)},
		{"vllm:generation_tokens_total", float64(c.OutputTokens)},
		{"vllm:iteration_tokens_total_sum", float64(c.PromptTokens + c.OutputTokens)},
		{"vllm:iteration_tokens_total_count", float64(c.Steps)},
		{"vllm:inter_token_latency_seconds_sum", c.InterToken.Sum.Seconds()},
		{"vllm:inter_token_latency_seconds_count", float64(c.InterToken.Count)},
		{"vllm:time_to_first_token_seconds_sum", c.FirstToken.Sum.Seconds()},
		{"vllm:time_to_first_token_seconds_count", float64(c.FirstToken.Count)},
		{"vllm:request_queue_time_seconds_sum", c.Queue.Sum.Seconds()},
		{"vllm:request_queue_time_seconds_count", float64(c.Queue.Count)},
		{"vllm:request_prefill_time_seconds_sum", c.Prefill.Sum.Seconds()},
		{"vllm:request_prefill_time_seconds_count", float64(c.Prefill.Count)},
		{"vllm:request_decode_time_seconds_sum", c.Decode.Sum.Seconds()},
		{"vllm:request_decode_time_seconds_count", float64(c.Decode.Count)},
		{"vllm:e2e_request_latency_seconds_sum", c.Duration.Sum.Seconds()},
		{"vllm:e2e_request_latency_seconds_count", float64(c.Duration.Count)},
	}
	return func(yield func(string, float64) bool) {
		for _, s := range series {
			if !yield(s.name, s.value) {
				return
			}
		}
	}
}

const byReason = "vllm:num_requests_waiting_by_reason"

// Labelled names a series that has a label of its own.
type Labelled struct{ Name, Label, Value string }

// LabelledSeries yields those, always in the same order: the reasons for waiting, and buckets of TTFT.
func (c Counters) LabelledSeries() iter.Seq2[Labelled, float64] {
	return func(yield func(Labelled, float64) bool) {
		more := yield(Labelled{byReason, "reason", "capacity"}, float64(c.Waiting-c.Deferred)) &&
			yield(Labelled{byReason, "reason", "deferred"}, float64(c.Deferred))
		for i := 0; more && i < len(firstTokenBounds); i++ {
			bound := strconv.FormatFloat(firstTokenBounds[i], 'f', -1, 64)
			more = yield(Labelled{"vllm:time_to_first_token_seconds_bucket", "le", bound}, float64(c.FirstTokensWithin[i]))
		}
	}
}

// WritePage writes the counters as vLLM's /metrics does. Histograms other than TTFT have only their last bucket.
func (c Counters) WritePage(w io.Writer, model string) {
	labels := fmt.Sprintf(`engine="0",model_name=%q`, model)
	writeLabelled := func(name string) {
		for s, value := range c.LabelledSeries() {
			if s.Name == name {
				fmt.Fprintf(w, "%s{%s,%s=%q} %g\n", name, labels, s.Label, s.Value, value)
			}
		}
	}
	for name, value := range c.Series() {
		if family, ok := strings.CutSuffix(name, "_sum"); ok {
			fmt.Fprintf(w, "# TYPE %s histogram\n", family)
		} else if family, ok := strings.CutSuffix(name, "_count"); ok {
			writeLabelled(family + "_bucket")
			fmt.Fprintf(w, "%s_bucket{%s,le=\"+Inf\"} %g\n", family, labels, value)
		} else if strings.HasSuffix(name, "_total") {
			fmt.Fprintf(w, "# TYPE %s counter\n", name)
		} else {
			fmt.Fprintf(w, "# TYPE %s gauge\n", name)
		}
		fmt.Fprintf(w, "%s{%s} %g\n", name, labels, value)
	}
	fmt.Fprintf(w, "# TYPE %s gauge\n", byReason)
	writeLabelled(byReason)
	fmt.Fprintf(w, "# TYPE vllm:cache_config_info gauge\nvllm:cache_config_info{engine=\"0\",kv_cache_size_tokens=\"%d\"} 1\n", c.KVTokens)
}
