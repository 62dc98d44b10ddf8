package engine

import "strings"

// TensorRTLLM counts a request when it ends. Its page is /prometheus/metrics, and
// has gauges only with enable_iter_perf_stats.
var TensorRTLLM = &Engine{
	Name: "TensorRT-LLM",
	rules: []rule{
		{name: "trtllm_num_requests_running", figure: Running},
		{name: "trtllm_num_requests_waiting", figure: Waiting},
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
}
