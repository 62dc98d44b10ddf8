package engine

// TGI counts a request when it ends, and names no model.
var TGI = &Engine{
	Name: "TGI",
	rules: []rule{
		{name: "tgi_batch_current_size", figure: Running},
		{name: "tgi_queue_size", figure: Waiting},
		{name: "tgi_request_inference_duration_sum", figure: DecodeSeconds},
		{name: "tgi_request_mean_time_per_token_duration_sum", figure: TPOTSum},
		{name: "tgi_request_mean_time_per_token_duration_count", figure: TPOTCount},
		{name: "tgi_request_generated_tokens_sum", figure: OutputTokens},
		{name: "tgi_request_input_length_sum", figure: PromptTokens},
		{name: "tgi_batch_inference_duration_sum", figure: PrefillSeconds, when: labelIs("method", "prefill")},
		{name: "tgi_batch_inference_count", figure: Steps},
		{name: "tgi_request_queue_duration_sum", figure: QueueSum},
		{name: "tgi_request_queue_duration_count", figure: QueueCount},
		{name: "tgi_request_generated_tokens_count", figure: Ended},
		{name: "tgi_request_failure", figure: Errors, when: labelIs("err", "generation", "incomplete")},
		{name: "tgi_request_failure", figure: Throttled, when: labelIs("err", "overloaded")},
	},
	decodeAtEnd:        true,
	decodeHoldsPrefill: true,
}
