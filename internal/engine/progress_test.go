package engine

import (
	"fmt"
	"testing"
)

func TestAReadingThatACollectorRepeatsIsNoSilence(t *testing.T) {
	m := newMetering(t)
	for i := range 40 {
		in := m.after(15, steady(float64(1+i/4), busy))
		if (in != nil) != (i > 0 && i%4 == 0) || in != nil && (in.Sample.Span != 60 || in.Census.Silence.Seconds > 0) {
			t.Fatalf("reading %d: %+v", i, in)
		}
	}
	var in *Interval
	for range 6 {
		in = m.after(15, steady(10, busy))
	}
	if in == nil || in.Census.Silence.Seconds != 135 {
		t.Errorf("after two of the collector's periods: %+v", in)
	}
}

func TestSGLangsGaugesAreBelievedAgainOnceTheyCannotLinger(t *testing.T) {
	for page, want := range map[string]float64{
		"sglang:num_running_reqs 4\nsglang:inter_token_latency_seconds_count 9":                                               200,
		"sglang:num_running_reqs 4\nsglang:time_per_output_token_seconds_count 9\nsglang:time_per_output_token_seconds_sum 1": 0,
	} {
		m := newMetering(t)
		var in *Interval
		for range 21 {
			in = m.after(10, page)
		}
		if in.Census.Silence.Seconds != want {
			t.Errorf("%q: %+v", page, in.Census.Silence)
		}
	}
}

func TestOnlyWorkThatIsDoneIsProgress(t *testing.T) {
	for lines, want := range map[string]bool{
		"vllm:num_requests_running 1; vllm:inter_token_latency_seconds_count 9; vllm:kv_cache_usage_perc +0.01":       true,
		"vllm:num_requests_running 1; vllm:inter_token_latency_seconds_count 9; vllm:prefix_cache_queries_total +9":   false,
		"tgi_batch_current_size 4; tgi_request_generated_tokens_count 9; tgi_batch_inference_count +100":              true,
		"tgi_batch_current_size 4; tgi_queue_size +5; tgi_request_input_length_sum +900; tgi_batch_inference_count 9": false,
		"llamacpp:requests_processing 1; llamacpp:tokens_predicted_total 9; llamacpp:n_decode_total +100":             true,
	} {
		m := newMetering(t)
		m.after(10, steady(1, lines))
		if got := m.after(10, steady(2, lines)).Census.Silence; got.Progressed != want || (got.Seconds == 0) != want {
			t.Errorf("%s: %+v", lines, got)
		}
	}
}

func TestRequestsThatLivedThroughAHangGiveNoPace(t *testing.T) {
	page := func(seconds, ended float64) string {
		return fmt.Sprintf("tgi_batch_current_size 4\ntgi_request_inference_duration_sum %g\n"+
			"tgi_request_generated_tokens_sum %g\ntgi_request_generated_tokens_count %g", seconds, 101*ended, ended)
	}
	m := newMetering(t)
	m.after(10, page(0, 0))
	m.after(10, page(20, 10))
	m.meter.Hung()
	for i, seconds := range []float64{1000, 2000} {
		if in := m.after(10, page(seconds, float64(12+2*i))); in.Sample.Tokens > 0 || !near(in.Census.Models[0].DecodeSeconds, 4) {
			t.Errorf("%+v", in)
		}
	}
	if in := m.after(10, page(2020, 24)); !near(in.Sample.Pace(), 0.02) {
		t.Errorf("once they have ended: %+v", in.Sample)
	}
}

func lastOf(t *testing.T, lines string) (in *Interval) {
	m := newMetering(t)
	for i := range 8 {
		in = m.after(10, steady(float64(i+1), lines))
	}
	return in
}

func TestStepsThatSeveralAPIServersCountStillGiveSamples(t *testing.T) {
	const lines = `vllm:num_requests_running 4; vllm:inter_token_latency_seconds_sum +40; vllm:inter_token_latency_seconds_count +2000;
		vllm:iteration_tokens_total_count +1400`
	if s := lastOf(t, lines).Sample; s.Streams != 4 {
		t.Errorf("%+v", s)
	}
}

func TestTensorRTLLMsQueueIsTheRateOfItsWaits(t *testing.T) {
	const lines = `trtllm_num_requests_running 4; trtllm_num_requests_waiting 0; trtllm_kv_cache_utilization 0.5;
		trtllm_e2e_request_latency_seconds_count +10; trtllm_request_queue_time_seconds_sum +120; trtllm_request_queue_time_seconds_count +10`
	if got := lastOf(t, lines).Census.Models[0]; got.Queued != 12 || got.InFlight != 16 {
		t.Errorf("%+v", got)
	}
}

func TestDeferredRequestsAreWorkAndNoQueue(t *testing.T) {
	const lines = busy + `; vllm:num_requests_waiting_by_reason{reason="capacity"} 0; vllm:num_requests_waiting_by_reason{reason="deferred"} 9`
	if got := lastOf(t, lines).Census.Models[0]; got.Queued != 0 || got.InFlight != 13 {
		t.Errorf("%+v", got)
	}
}

// Half of each reply's hundred tokens are made before SGLang books the first.
func TestSGLangsUnstreamedCallsKeepTheirLoadAndGiveNoTTFT(t *testing.T) {
	const lines = `sglang:num_running_reqs 4; sglang:inter_token_latency_seconds_sum +20; sglang:inter_token_latency_seconds_count +1000;
		sglang:realtime_tokens_total{mode="decode"} +2000; sglang:realtime_tokens_total{mode="prefill_compute"} +2000;
		sglang:time_to_first_token_seconds_sum +21; sglang:time_to_first_token_seconds_count +20`
	if in := lastOf(t, lines); !near(in.Sample.Pace(), 0.02) || in.Sample.Streams != 4 || in.Sample.PrefillTime > 0 || in.TTFTCount > 0 {
		t.Errorf("%+v", in)
	}
}

func TestAnIdleTimeIsNoPartOfASilence(t *testing.T) {
	const old = "sglang:time_per_output_token_seconds_count 9\nsglang:time_per_output_token_seconds_sum 1\nsglang:num_running_reqs 4\n"
	m := newMetering(t)
	for range 100 {
		m.after(10, old+"sglang:num_queue_reqs 0")
	}
	if got := m.after(10, old+"sglang:num_queue_reqs 3").Census.Silence; got.Seconds > 0 {
		t.Errorf("%+v", got)
	}
}

func TestAPromptInHandIsNoStalledStream(t *testing.T) {
	const vllm = "vllm:inter_token_latency_seconds_count 9\nvllm:time_to_first_token_seconds_count 5\nvllm:request_success_total 5\n"
	for _, page := range []string{vllm + "vllm:num_requests_running ", "llamacpp:n_decode_total 9\nllamacpp:requests_processing "} {
		m := newMetering(t)
		m.after(5, page+"0")
		m.after(5, page+"0")
		var in *Interval
		for range 100 {
			in = m.after(5, page+"1")
		}
		if due := in.Census.Due; due.Stalled > 0 || due.Streams != 1 {
			t.Errorf("%q: %+v", page, due)
		}
	}
}

func TestTensorRTLLMsInferredQueueIsNotDue(t *testing.T) {
	const page = "trtllm_num_requests_running 1\ntrtllm_kv_cache_utilization 0.01\ntrtllm_e2e_request_latency_seconds_count %[1]d\n" +
		"trtllm_request_queue_time_seconds_sum %[1]d\ntrtllm_request_queue_time_seconds_count %[1]d"
	m := newMetering(t)
	m.after(10, fmt.Sprintf(page, 0))
	m.after(10, fmt.Sprintf(page, 30))
	if due := m.after(10, fmt.Sprintf(page, 30)).Census.Due; due.Unstreamed != 1 {
		t.Errorf("%+v", due)
	}
}

func TestRepliesOfOneTokenArePaceless(t *testing.T) {
	const lines = `vllm:num_requests_running 0; vllm:inter_token_latency_seconds_count 0; vllm:generation_tokens_total +100;
		vllm:request_success_total +100; vllm:time_to_first_token_seconds_count +100; vllm:time_to_first_token_seconds_sum +5`
	if got := lastOf(t, lines).Census.Models[0]; got.Paceless != 100 || got.PacelessSeconds != 5 {
		t.Errorf("%+v", got)
	}
}
