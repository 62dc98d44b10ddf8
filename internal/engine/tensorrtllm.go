package engine

import (
	"math"
	"strings"
)

// TensorRTLLM counts a request when it ends. Its page is /prometheus/metrics, and
// has gauges only with enable_iter_perf_stats. They too move only when a request ends.
var TensorRTLLM = &Engine{
	Name: "TensorRT-LLM",
	rules: []rule{
		{name: "trtllm_num_requests_running", figure: Running},
		{name: "trtllm_num_requests_waiting", figure: Waiting},
		{name: "trtllm_num_scheduled_requests", figure: Scheduled},
		{name: "trtllm_num_paused_requests", figure: Paused},
		{name: "trtllm_kv_cache_utilization", figure: CacheShare},
		{name: "trtllm_request_decode_time_seconds_sum", figure: DecodeSeconds},
		{name: "trtllm_time_per_output_token_seconds_sum", figure: TPOTSum},
		{name: "trtllm_time_per_output_token_seconds_count", figure: TPOTCount},
		{name: "trtllm_generation_tokens_total", figure: OutputTokens},
		{name: "trtllm_prompt_tokens_total", figure: PromptTokens},
		{name: "trtllm_prompt_cached_tokens_total", figure: CachedTokens},
		{name: "trtllm_time_to_first_token_seconds_sum", figure: TTFTSum},
		{name: "trtllm_time_to_first_token_seconds_count", figure: TTFTCount},
		{name: "trtllm_request_queue_time_seconds_sum", figure: QueueSum},
		{name: "trtllm_request_queue_time_seconds_count", figure: QueueCount},
		{name: "trtllm_e2e_request_latency_seconds_count", figure: Ended},
		{name: "trtllm_request_error_total", figure: Errors, when: func(l Labels) bool { return strings.HasPrefix(l["http_code"], "5") }},
		{name: "trtllm_request_error_total", figure: Throttled, when: labelIs("http_code", "429")},
	},
	decodeAtEnd: true,
	promptAtEnd: true,
	derive:      trtllmBatch,
	// Its waiting gauge is an inbox that each step empties, and requests beyond its batch limit are in no gauge.
	hidesQueue: true,
	lingers:    trtllmLingers,
}

// trtllmLingers goes by the cache, since an idle executor's gauges keep its last batch for ever.
func trtllmLingers(r *Reading) float64 {
	const padding = 0.001 // the share of the cache that an idle executor may hold
	if r.Value(CacheShare) < padding {
		return math.Inf(1)
	}
	return 0
}

// trtllmBatch takes the requests that wait for memory out of the running ones.
func trtllmBatch(r *Reading) {
	if unscheduled := r.Value(Running) - r.Value(Scheduled); r.Has(Scheduled) && unscheduled > 0 {
		r.Set(Running, r.Value(Scheduled))
		r.Set(Waiting, r.Value(Waiting)+unscheduled)
		r.inferred = unscheduled
	}
}
