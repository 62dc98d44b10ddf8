package engine

// LlamaCpp counts a request's decoding when it ends. It counts no requests and names no model.
var LlamaCpp = &Engine{
	Name: "llama.cpp",
	Note: "Reading llama.cpp's metrics keeps it from sleeping, and in router mode loads the model.",
	rules: []rule{
		{name: "llamacpp:requests_processing", figure: Running},
		{name: "llamacpp:requests_deferred", figure: Waiting},
		{name: "llamacpp:kv_cache_usage_ratio", figure: CacheShare},
		{name: "llamacpp:tokens_predicted_seconds_total", figure: DecodeSeconds},
		{name: "llamacpp:tokens_predicted_total", figure: OutputTokens},
		{name: "llamacpp:n_decode_total", figure: Steps},
		{name: "llamacpp:prompt_tokens_total", figure: PrefilledTokens},
		{name: "llamacpp:prompt_seconds_total", figure: PrefillSeconds},
	},
	decodeAtEnd: true,
	rounding:    1e-5, // six digits
}
