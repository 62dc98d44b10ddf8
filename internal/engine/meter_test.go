package engine

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"
)

// metering plays pages to a meter.
type metering struct {
	t     *testing.T
	meter Meter
	now   time.Time
}

func newMetering(t *testing.T) *metering { return &metering{t: t, now: time.Unix(1e9, 0)} }

func (m *metering) after(seconds float64, page string) *Interval {
	m.t.Helper()
	m.now = m.now.Add(time.Duration(seconds * float64(time.Second)))
	interval, _ := m.meter.Next(m.now, &parse(m.t, page)[0])
	return interval
}

// steady writes a page from lines of "name value", where a value of "+x" grows by x for each interval.
func steady(intervals float64, lines string) string {
	var page strings.Builder
	for line := range strings.SplitSeq(lines, ";") {
		name, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		value, _ := strconv.ParseFloat(text, 64)
		if text[0] == '+' {
			value *= intervals
		}
		fmt.Fprintf(&page, "%s %g\n", name, value)
	}
	return page.String()
}

func near(got, want float64) bool { return math.Abs(got-want) <= 0.01*want }

// In each 10 s, 4 streams decode 2,000 tokens at 20 ms, for 10 requests with 300 prompt tokens, of which 100 are cached.
func TestEachEnginesPaceAndLoad(t *testing.T) {
	const vllm = `vllm:num_requests_running 4; vllm:prompt_tokens_total +3000; vllm:time_to_first_token_seconds_count +10; vllm:generation_tokens_total +2010;`
	const sglang = `sglang:num_running_reqs 4; sglang:prompt_tokens_total +3000; sglang:cached_tokens_total +1000; sglang:generation_tokens_total +2010; sglang:num_requests_total +10;`
	const trtllm = `trtllm_num_requests_running 4; trtllm_generation_tokens_total +2010; trtllm_e2e_request_latency_seconds_count +10; trtllm_prompt_tokens_total +3000; trtllm_prompt_cached_tokens_total +1000;`
	const nim = `num_requests_running 4; generation_tokens_total +2010; prompt_tokens_total +2000; e2e_request_latency_seconds_count +10;`
	for name, lines := range map[string]string{
		"vLLM": vllm + `vllm:inter_token_latency_seconds_sum +40; vllm:inter_token_latency_seconds_count +2000; vllm:prompt_tokens_cached_total +1000`,
		"old vLLM, which looks a prompt up many times": vllm + `vllm:time_per_output_token_seconds_sum +40; vllm:time_per_output_token_seconds_count +2000;
			vllm:gpu_prefix_cache_hits_total +5000; vllm:gpu_prefix_cache_queries_total +15000`,
		"vLLM with speculation": vllm + `vllm:inter_token_latency_seconds_sum +40; vllm:inter_token_latency_seconds_count +800; vllm:iteration_tokens_total_count +200;
			vllm:prompt_tokens_cached_total +1000`,
		"SGLang":           sglang + `sglang:inter_token_latency_seconds_sum +40; sglang:inter_token_latency_seconds_count +2000`,
		"old SGLang":       sglang + `sglang:time_per_output_token_seconds_sum +40; sglang:time_per_output_token_seconds_count +2000`,
		"TensorRT-LLM":     trtllm + `trtllm_request_decode_time_seconds_sum +40`,
		"old TensorRT-LLM": trtllm + `trtllm_time_per_output_token_seconds_sum +0.2; trtllm_time_per_output_token_seconds_count +10`,
		"TGI": `tgi_batch_current_size 4; tgi_request_inference_duration_sum +42; tgi_batch_inference_duration_sum{method="prefill"} +2; tgi_batch_inference_duration_sum{method="decode"} +8;
			tgi_request_generated_tokens_sum +2010; tgi_request_generated_tokens_count +10; tgi_request_input_length_sum +2000`,
		"llama.cpp":       `llamacpp:requests_processing 4; llamacpp:tokens_predicted_seconds_total +40; llamacpp:tokens_predicted_total +2000; llamacpp:prompt_tokens_total +2000`,
		"NIM, by token":   nim + `time_per_output_token_seconds_sum +40; time_per_output_token_seconds_count +2000`,
		"NIM, by request": nim + `time_per_output_token_seconds_sum +0.2; time_per_output_token_seconds_count +10`,
		"Dynamo": `dynamo_frontend_active_requests 5; dynamo_frontend_queued_requests 1; dynamo_frontend_inter_token_latency_seconds_sum +40; dynamo_frontend_inter_token_latency_seconds_count +2000;
			dynamo_frontend_time_to_first_token_seconds_sum +10; dynamo_frontend_time_to_first_token_seconds_count +10; dynamo_frontend_input_sequence_tokens_sum +2000`,
	} {
		m := newMetering(t)
		var in *Interval
		for i := range 5 {
			in = m.after(10, steady(float64(i+1), lines))
		}
		s, census := in.Sample, in.Census.Models[0]
		if !near(s.Pace(), 0.02) || !near(s.Streams, 4) || !near(s.Prefilled.Tokens, 2000) || s.Span != 10 || census.Running != 4 || census.Queued != 0 {
			t.Errorf("%s: a pace of %v in %+v and %+v", name, s.Pace(), s, census)
		}
	}
}

const busy = `vllm:num_requests_running 4; vllm:inter_token_latency_seconds_sum +40; vllm:inter_token_latency_seconds_count +2000; vllm:iteration_tokens_total_count +500`

func TestNothingIsKnownAcrossARestartOrAGap(t *testing.T) {
	m := newMetering(t)
	for i, step := range []struct {
		seconds, intervals float64
		known              bool
	}{{10, 5, false}, {10, 6, true}, {10, 1, false}, {10, 2, true}, {60, 8, false}, {60, 14, true}, {10, 15, true}} {
		if in := m.after(step.seconds, steady(step.intervals, busy)); (in != nil) != step.known {
			t.Errorf("reading %d: %+v", i, in)
		}
	}
}

func TestASeriesThatGoesMissingGivesNoFigure(t *testing.T) {
	m := newMetering(t)
	const second = `; vllm:inter_token_latency_seconds_sum{engine="1"} +40`
	for i, lines := range []string{busy + second, busy, busy + second} {
		if in := m.after(10, steady(float64(100+i), lines)); in != nil && (in.Sample.Tokens > 0 || in.Census.Models[0].DecodeSeconds > 0 || in.Census.Silence.Seconds > 0) {
			t.Errorf("reading %d: %+v", i, in)
		}
	}
}

func TestStreamsAreThoseOfTheBusyTime(t *testing.T) {
	m := newMetering(t)
	const burst = `vllm:num_requests_running 0; vllm:inter_token_latency_seconds_sum +96; vllm:inter_token_latency_seconds_count +3200; vllm:iteration_tokens_total_count +100`
	m.after(60, steady(1, burst))
	if in := m.after(60, steady(2, burst)); in.Sample.Streams != 32 || in.Running != 1.6 {
		t.Errorf("%+v", in)
	}
}

func TestABurstsPaceIsNotHeldAgainstTheMeanLoad(t *testing.T) {
	for name, pages := range map[string][2]string{
		// 2 streams at 10 ms for 54 s, and 64 at 24 ms for 6 s.
		"by the steps": {steady(0, busy), `vllm:num_requests_running 2
vllm:inter_token_latency_seconds_sum 492
vllm:inter_token_latency_seconds_count 26800
vllm:iteration_tokens_total_count 5650`},
		"by the gauge": {"sglang:num_running_reqs 0\nsglang:inter_token_latency_seconds_sum 0\nsglang:inter_token_latency_seconds_count 0",
			"sglang:num_running_reqs 64\nsglang:inter_token_latency_seconds_sum 384\nsglang:inter_token_latency_seconds_count 16000"},
	} {
		m := newMetering(t)
		m.after(60, pages[0])
		if in := m.after(60, pages[1]); in.Sample.Tokens > 0 || in.Census.Models[0].DecodeTokens == 0 {
			t.Errorf("%s: %+v", name, in)
		}
	}
}

func TestAWaitingGaugeNeedsMoreThanAnInstant(t *testing.T) {
	const rest = `; vllm:time_to_first_token_seconds_count +100; vllm:prompt_tokens_total +10000; vllm:num_requests_waiting `
	for name, c := range map[string]struct {
		waiting []float64
		// lastTTFT is the mean in the last interval; it is 60 ms before.
		lastTTFT, want float64
	}{
		"one instant":                     {[]float64{0, 0, 0, 9}, 0.06, 0},
		"always one, which starts a step": {[]float64{1, 1, 1, 1}, 0.06, 0},
		"three instants":                  {[]float64{0, 9, 9, 9}, 0.06, 9},
		"one instant and long waits":      {[]float64{0, 0, 0, 9}, 2, 9},
	} {
		m, ttft := newMetering(t), 0.0
		var in *Interval
		for i, waiting := range c.waiting {
			ttft += 6
			if i == len(c.waiting)-1 {
				ttft += 100*c.lastTTFT - 6
			}
			in = m.after(10, steady(float64(i), fmt.Sprint(busy, rest, waiting, "; vllm:time_to_first_token_seconds_sum ", ttft)))
		}
		if got := in.Census.Models[0]; got.Queued != c.want || got.InFlight != 4+c.waiting[3] {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestSilence(t *testing.T) {
	for name, c := range map[string]struct {
		page             string
		running, silence float64
	}{
		"vLLM is frozen":                       {steady(1, busy), 4, 20},
		"SGLang's gauge lingers":               {"sglang:num_running_reqs 4\nsglang:inter_token_latency_seconds_count 9", 0, 0},
		"SGLang is frozen with a queue":        {"sglang:num_running_reqs 4\nsglang:num_queue_reqs 1\nsglang:inter_token_latency_seconds_count 9", 4, 20},
		"llama.cpp counts only at the ending":  {"llamacpp:requests_processing 4\nllamacpp:tokens_predicted_total 9", 4, 20},
		"vLLM runs nothing, and requests wait": {"vllm:num_requests_running 0\nvllm:num_requests_waiting 3\nvllm:inter_token_latency_seconds_count 9", 0, 20},
		"a page with gauges alone":             {"vllm:num_requests_running 4", 4, 0},
		"TensorRT-LLM is frozen":               {"trtllm_num_requests_running 4\ntrtllm_kv_cache_utilization 0.02\ntrtllm_generation_tokens_total 9", 4, 20},
		"TensorRT-LLM is idle":                 {"trtllm_num_requests_running 4\ntrtllm_kv_cache_utilization 0\ntrtllm_generation_tokens_total 9", 0, 0},
	} {
		m := newMetering(t)
		m.meter.refresh.periods = []float64{10, 10, 10}
		m.after(10, c.page)
		m.after(10, c.page)
		if got := m.after(10, c.page).Census; got.Running != c.running || got.Silence.Seconds != c.silence {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestRoundedCountersAreGatheredUntilTheyGiveAPace(t *testing.T) {
	m, samples := newMetering(t), 0
	for i := range 200 {
		seconds := 200000 + 3.3*float64(i)
		in := m.after(5, fmt.Sprintf("llamacpp:requests_processing 1\nllamacpp:tokens_predicted_seconds_total %.6g\nllamacpp:tokens_predicted_total %.6g", seconds, seconds/0.023))
		if in != nil && in.Sample.Tokens > 0 {
			samples++
			if math.Abs(in.Sample.Pace()/0.023-1) > maxRoundingError {
				t.Errorf("reading %d: a pace of %v", i, in.Sample.Pace())
			}
		}
	}
	if samples < 5 {
		t.Errorf("%d samples", samples)
	}
}

// vllmPage has totals of decoding, of first tokens and of ends, and gauges.
func vllmPage(seconds, prompts, promptTokens, ttft, ended, running, waiting float64) string {
	return fmt.Sprintf(`vllm:inter_token_latency_seconds_sum %g
vllm:inter_token_latency_seconds_count %g
vllm:time_to_first_token_seconds_count %g
vllm:prompt_tokens_total %g
vllm:time_to_first_token_seconds_sum %g
vllm:e2e_request_latency_seconds_count %g
vllm:num_requests_running %g
vllm:num_requests_waiting %g`, seconds, seconds/0.02, prompts, promptTokens, ttft, ended, running, waiting)
}

func TestALongPromptIsCountedWithTheStreamsThatItStalled(t *testing.T) {
	for name, gauges := range map[string][2]float64{"it runs with no token": {5, 0}, "it may head the queue": {4, 3}} {
		m := newMetering(t)
		m.after(5, vllmPage(0, 4, 400, 1, 0, 4, 0))
		m.after(5, vllmPage(20, 4, 400, 1, 0, 4, 0))
		if s := m.after(5, vllmPage(40, 4, 400, 1, 0, gauges[0], gauges[1])).Sample; s.Tokens > 0 {
			t.Errorf("%s: before its first token: %+v", name, s)
		}
		if s := m.after(5, vllmPage(60, 5, 100400, 9, 0, 5, 0)).Sample; s.Span != 10 || s.Seconds != 40 || s.Prefilled.Tokens != 100000 {
			t.Errorf("%s: after it: %+v", name, s)
		}
	}
}

func TestPromptsThatWaitedForEachOtherExcuseMoreStalls(t *testing.T) {
	excused := func(ttft float64) float64 {
		m := newMetering(t)
		m.after(30, vllmPage(0, 0, 0, 0, 0, 0, 0))
		m.after(30, vllmPage(45, 20, 40000, 2, 20, 0, 0))
		s := m.after(30, vllmPage(90, 40, 80000, 2+ttft, 40, 0, 0)).Sample
		return s.Unfinished / s.Span
	}
	if apart, together := excused(2), excused(6); apart > 0.03 || together < 0.3 {
		t.Errorf("%.2f of the time is excused for prompts that came apart, and %.2f for those that came together", apart, together)
	}
}

func TestStepsOfSecondsAreNoSampleAndComeWithTheSilence(t *testing.T) {
	const lines = `vllm:num_requests_running 100; vllm:num_requests_waiting 50; vllm:time_to_first_token_seconds_count +2; vllm:prompt_tokens_total +20000;
		vllm:inter_token_latency_seconds_sum +3000; vllm:inter_token_latency_seconds_count +600`
	m := newMetering(t)
	m.after(30, steady(1, lines))
	m.meter.refresh.periods = []float64{10, 10, 10}
	for range 2 {
		if in := m.after(30, steady(2, lines)); in.Sample.Tokens > 0 || in.Census.Silence.Step != 5 {
			t.Errorf("%+v", in)
		}
	}
}
