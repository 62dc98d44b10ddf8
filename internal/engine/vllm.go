package engine

import (
	"slices"
	"strconv"
	"strings"
)

// VLLM counts everything as it happens, except a request's time in the queue. It
// gives one series for each data-parallel engine.
var VLLM = &Engine{
	Name:    "vLLM",
	renamed: []string{"ray_", "kserve_"},
	rules: []rule{
		{name: "vllm:num_requests_running", figure: Running, when: isNoRouter},
		{name: "vllm:num_requests_waiting_by_reason", figure: Waiting, when: labelIs("reason", "capacity")},
		{name: "vllm:num_requests_waiting", figure: Waiting},
		{name: "vllm:num_requests_waiting_by_reason", figure: Deferred, when: func(l Labels) bool { return l["reason"] != "capacity" }},
		{name: "vllm:kv_cache_usage_perc", figure: CacheShare},
		{name: "vllm:gpu_cache_usage_perc", figure: CacheShare},
		{name: "vllm:cache_config_info", figure: CacheSize, fromLabels: vllmCacheTokens},
		{name: "vllm:cache_config_info", figure: CacheSize, fromLabels: vllmCacheBlocks, repeated: true},
		{name: "vllm:lora_requests_info", figure: AdaptersAt, when: func(l Labels) bool { return l["running_lora_adapters"] != "" }},
		{name: "vllm:inter_token_latency_seconds_sum", figure: DecodeSeconds},
		{name: "vllm:inter_token_latency_seconds_count", figure: Gaps},
		{name: "vllm:time_per_output_token_seconds_sum", figure: DecodeSeconds},
		{name: "vllm:time_per_output_token_seconds_count", figure: Gaps},
		{name: "vllm:generation_tokens_total", figure: OutputTokens},
		{name: "vllm:iteration_tokens_total_count", figure: Steps},
		{name: "vllm:prompt_tokens_total", figure: PromptTokens},
		{name: "vllm:prompt_tokens_cached_total", figure: CachedTokens},
		{name: "vllm:prefix_cache_hits_total", figure: CacheHits},
		{name: "vllm:prefix_cache_queries_total", figure: CacheQueries},
		{name: "vllm:gpu_prefix_cache_hits_total", figure: CacheHits},
		{name: "vllm:gpu_prefix_cache_queries_total", figure: CacheQueries},
		{name: "vllm:time_to_first_token_seconds_sum", figure: TTFTSum},
		{name: "vllm:time_to_first_token_seconds_count", figure: TTFTCount},
		{name: "vllm:request_prefill_time_seconds_sum", figure: PrefillSum},
		{name: "vllm:request_queue_time_seconds_sum", figure: QueueSum},
		{name: "vllm:request_queue_time_seconds_count", figure: QueueCount},
		{name: "vllm:request_success_total", figure: Ended, when: func(l Labels) bool { return l["finished_reason"] != "error" }},
		{name: "vllm:e2e_request_latency_seconds_count", figure: Ended},
		{name: "vllm:request_success_total", figure: Errors, when: labelIs("finished_reason", "error")},
		{name: "vllm:admission_rejections_total", figure: Throttled},
		{name: "vllm:num_preemptions_total", figure: Preemptions},
	},
	gapPerStep: true,
}

// isNoRouter leaves out the production stack's router, which repeats each server's gauge and names no model.
func isNoRouter(labels Labels) bool { return labels["server"] == "" || labels["model_name"] != "" }

// vllmAdapters reads a gauge that keeps every set of adapters that has run, with the time at which it last did.
func vllmAdapters(labels Labels) string {
	names := strings.Split(labels["running_lora_adapters"], ",")
	slices.Sort(names)
	return strings.Join(names, ",")
}

// vllmCacheTokens is the size of one engine's cache.
func vllmCacheTokens(labels Labels) float64 {
	tokens, _ := strconv.ParseFloat(labels["kv_cache_size_tokens"], 64)
	return tokens
}

// vllmCacheBlocks is the size of all engines' caches. It is far too low for a hybrid model.
func vllmCacheBlocks(labels Labels) float64 {
	blocks, _ := strconv.ParseFloat(labels["num_gpu_blocks"], 64)
	blockSize, _ := strconv.ParseFloat(labels["block_size"], 64)
	return blocks * blockSize
}
