package engine

// SGLang counts gaps as they happen, one for each token, and a request's tokens when it ends.
var SGLang = &Engine{
	Name: "SGLang",
	rules: []rule{
		// With priority scheduling, a gauge has its total under an empty priority, and then each part again.
		{name: "sglang:num_running_reqs", figure: Running, when: labelIs("priority", "")},
		{name: "sglang:num_running_reqs", figure: Running},
		{name: "sglang:num_queue_reqs", figure: Waiting, when: labelIs("priority", "")},
		{name: "sglang:num_queue_reqs", figure: Waiting},
		{name: "sglang:token_usage", figure: CacheShare},
		{name: "sglang:max_total_num_tokens", figure: CacheSize},
		{name: "sglang:inter_token_latency_seconds_sum", figure: DecodeSeconds},
		{name: "sglang:inter_token_latency_seconds_count", figure: Gaps},
		{name: "sglang:time_per_output_token_seconds_sum", figure: TPOTSum},
		{name: "sglang:time_per_output_token_seconds_count", figure: TPOTCount},
		{name: "sglang:generation_tokens_total", figure: OutputTokens},
		{name: "sglang:prompt_tokens_total", figure: PromptTokens},
		{name: "sglang:cached_tokens_total", figure: CachedTokens},
		{name: "sglang:realtime_tokens_total", figure: PrefilledTokens, when: labelIs("mode", "prefill_compute")},
		{name: "sglang:time_to_first_token_seconds_sum", figure: TTFTSum},
		{name: "sglang:time_to_first_token_seconds_count", figure: TTFTCount},
		{name: "sglang:queue_time_seconds_sum", figure: QueueSum},
		{name: "sglang:queue_time_seconds_count", figure: QueueCount},
		{name: "sglang:e2e_request_latency_seconds_count", figure: Ended},
		{name: "sglang:num_requests_total", figure: Ended},
		{name: "sglang:num_retracted_requests_total", figure: Preemptions},
	},
	copyOf:       sglangScheduler,
	derive:       gapsFromTPOT,
	promptAtEnd:  true,
	gaugesLinger: true,
}

// sglangScheduler joins the tensor-, pipeline- and expert-parallel ranks of one
// data-parallel rank, since they all run the same requests.
func sglangScheduler(labels Labels) string {
	if labels["tp_rank"] == "" && labels["pp_rank"] == "" {
		return ""
	}
	return labels["dp_rank"] + "/" + labels["priority"]
}
