package engine

// Dynamo is the frontend of a pool of workers. A worker's own page has its engine's metrics.
var Dynamo = &Engine{
	Name: "Dynamo",
	Note: "A Dynamo frontend stands for all its workers, so it cannot tell fewer workers from slower ones. " +
		"Watch the workers' own pages to judge each GPU.",
	rules: []rule{
		{name: "dynamo_frontend_active_requests", figure: Running},
		{name: "dynamo_frontend_inflight_requests", figure: Running},
		{name: "dynamo_frontend_queued_requests", figure: Waiting},
		{name: "dynamo_frontend_inter_token_latency_seconds_sum", figure: DecodeSeconds},
		{name: "dynamo_frontend_inter_token_latency_seconds_count", figure: Gaps},
		{name: "dynamo_frontend_output_tokens_total", figure: OutputTokens},
		{name: "dynamo_frontend_input_sequence_tokens_sum", figure: PromptTokens},
		{name: "dynamo_frontend_cached_tokens_sum", figure: CachedTokens},
		{name: "dynamo_frontend_time_to_first_token_seconds_sum", figure: TTFTSum},
		{name: "dynamo_frontend_time_to_first_token_seconds_count", figure: TTFTCount},
		{name: "dynamo_frontend_requests_total", figure: Ended, when: labelIs("status", "success")},
		{
			name: "dynamo_frontend_requests_total", figure: Errors,
			when: labelIs("error_type", "internal", "unavailable", "response_timeout"),
		},
		{name: "dynamo_frontend_requests_total", figure: Throttled, when: labelIs("error_type", "overload")},
	},
	// The frontend counts waiting requests as active too.
	derive:              func(r *Reading) { r.Set(Running, max(r.Value(Running)-r.Value(Waiting), 0)) },
	waitingHoldsPrefill: true,
	Pooled:              true,
}
