package engine

// NIM has vLLM's early names without their prefix, at /v1/metrics. A NIM that passes
// on its backend's own metrics is read as that backend.
var NIM = &Engine{
	Name: "NIM",
	Note: "NIM may count a request whose client left as a failure.",
	rules: []rule{
		{name: "num_requests_running", figure: Running},
		{name: "num_requests_waiting", figure: Waiting},
		{name: "gpu_cache_usage_perc", figure: CacheShare},
		{name: "time_per_output_token_seconds_sum", figure: TPOTSum},
		{name: "time_per_output_token_seconds_count", figure: TPOTCount},
		{name: "generation_tokens_total", figure: OutputTokens},
		{name: "prompt_tokens_total", figure: PromptTokens},
		{name: "time_to_first_token_seconds_sum", figure: TTFTSum},
		{name: "time_to_first_token_seconds_count", figure: TTFTCount},
		{name: "e2e_request_latency_seconds_count", figure: Ended},
		{name: "request_failure_total", figure: Errors},
	},
	derive: gapsFromTPOT,
}
