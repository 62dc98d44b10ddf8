package engine

import "math"

// SGLang counts gaps as they happen, one for each token, and a request's tokens when it ends.
var SGLang = &Engine{
	Name: "SGLang",
	rules: []rule{
		// With priority scheduling, a gauge has its total under an empty priority, and then each part again.
		{name: "sglang:num_running_reqs", figure: Running, when: isTotal},
		{name: "sglang:num_running_reqs", figure: Running},
		{name: "sglang:num_queue_reqs", figure: Waiting, when: isTotal},
		// A decode worker's requests wait here for memory, and a prefill worker's for their buffers.
		{name: "sglang:num_decode_prealloc_queue_reqs", figure: Waiting, when: isTotal, adds: true},
		{name: "sglang:num_prefill_bootstrap_queue_reqs", figure: Waiting, when: isTotal, adds: true},
		{name: "sglang:num_prefill_prealloc_queue_reqs", figure: Waiting, when: isTotal, adds: true},
		{name: "sglang:num_queue_reqs", figure: Waiting},
		{name: "sglang:num_decode_transfer_queue_reqs", figure: Deferred, when: isTotal},
		{name: "sglang:num_prefill_inflight_queue_reqs", figure: Deferred, when: isTotal, adds: true},
		{name: "sglang:num_grammar_queue_reqs", figure: Deferred, when: isTotal, adds: true},
		{name: "sglang:token_usage", figure: CacheShare},
		{name: "sglang:max_total_num_tokens", figure: CacheSize},
		{name: "sglang:spec_accept_length", figure: DraftLength},
		{name: "sglang:inter_token_latency_seconds_sum", figure: DecodeSeconds},
		{name: "sglang:inter_token_latency_seconds_count", figure: Gaps},
		{name: "sglang:time_per_output_token_seconds_sum", figure: TPOTSum},
		{name: "sglang:time_per_output_token_seconds_count", figure: TPOTCount},
		{name: "sglang:generation_tokens_total", figure: OutputTokens},
		{name: "sglang:prompt_tokens_total", figure: PromptTokens},
		{name: "sglang:cached_tokens_total", figure: CachedTokens},
		{name: "sglang:realtime_tokens_total", figure: PrefilledTokens, when: labelIs("mode", "prefill_compute")},
		{name: "sglang:realtime_tokens_total", figure: DecodedTokens, when: labelIs("mode", "decode")},
		{name: "sglang:time_to_first_token_seconds_sum", figure: TTFTSum},
		{name: "sglang:time_to_first_token_seconds_count", figure: TTFTCount},
		{name: "sglang:queue_time_seconds_sum", figure: QueueSum},
		{name: "sglang:queue_time_seconds_count", figure: QueueCount},
		{name: "sglang:e2e_request_latency_seconds_count", figure: Ended},
		{name: "sglang:num_requests_total", figure: Ended},
		{name: "sglang:num_retracted_requests_total", figure: Preemptions},
	},
	copyOf:      sglangScheduler,
	derive:      gapsFromTPOT,
	promptAtEnd: true,
	booksLate:   true,
	lingers:     sglangLingers,
}

func isTotal(labels Labels) bool { return labels["priority"] == "" }

// sglangLingers is twice the 30 s in which an idle scheduler refreshes its gauges. The versions with a TPOT histogram never do.
func sglangLingers(r *Reading) float64 {
	if r.Has(TPOTSum) {
		return math.Inf(1)
	}
	return 60
}

// sglangScheduler joins the tensor-, pipeline- and expert-parallel ranks of one
// data-parallel rank, since they all run the same requests.
func sglangScheduler(labels Labels) string {
	if labels["tp_rank"] == "" && labels["pp_rank"] == "" {
		return ""
	}
	return labels["worker_addr"] + "/" + labels["dp_rank"] + "/" + labels["priority"]
}
