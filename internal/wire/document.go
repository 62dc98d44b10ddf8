package wire

// documentFramer reads a reply that is not streamed: one JSON document of any size.
type documentFramer struct {
	decoder *Decoder
	skim    skimmer
}

func newDocumentFramer(d *Decoder) framer {
	return &documentFramer{decoder: d, skim: skimmer{wanted: wantedOfReply, budget: d.budget}}
}

func (f *documentFramer) write(p []byte) {
	d := f.decoder
	if d.Terminated || d.Unreadable {
		return
	}
	f.skim.write(p)
	switch {
	case f.skim.invalid && d.head.Route.anyReply:
		d.Unreadable = true
	case f.skim.invalid:
		d.giveUp(Malformed)
	case f.skim.complete:
		d.Terminated = true
		f.read(f.skim.out)
	}
}

func (f *documentFramer) read(document value) {
	d := f.decoder
	if document.isObject() {
		d.dispatch(document)
	}
	// A batch is answered with an array of replies, whose tokens add up.
	for reply := range document.elements() {
		total := d.Usage
		d.Usage = noUsage()
		d.dispatch(reply)
		d.Usage = d.Usage.plus(total)
	}
	// Many replies, embeddings above all, hold nothing to know a dialect by.
	d.strange = 0
}

func (f *documentFramer) end() {}

// wantedOfReply lists the keys that the dialects read in a whole reply, or in an
// event that is too large to hold. No output is kept with them.
func wantedOfReply(key []byte) detail {
	switch string(key) {
	case "id", "request_id", "object", "type", "model", "status", "choices", "index", "finish_reason", "stop_reason",
		"error", "error_type", "code", "status_code", "incomplete_details", "reason",
		"usage", "prompt_tokens", "completion_tokens", "total_tokens", "prompt_tokens_details", "completion_tokens_details",
		"cached_tokens", "reasoning_tokens", "audio_tokens", "prompt_audio_seconds", "prompt_cache_hit_tokens",
		"input_tokens", "output_tokens", "input_tokens_details", "output_tokens_details",
		"cache_read_input_tokens", "cache_creation_input_tokens", "thinking_tokens",
		"candidates", "responseId", "modelVersion", "finishReason", "usageMetadata", "promptTokenCount", "candidatesTokenCount",
		"thoughtsTokenCount", "cachedContentTokenCount", "toolUsePromptTokenCount",
		"done", "done_reason", "total_duration", "load_duration", "prompt_eval_count", "prompt_eval_cached_count",
		"prompt_eval_duration", "eval_count", "eval_duration",
		"stop", "stop_type", "tokens_evaluated", "tokens_predicted", "timings",
		"prompt_n", "cache_n", "predicted_n", "prompt_ms", "predicted_ms",
		"details", "generated_tokens", "input_length",
		"meta_info", "forward_entry_time", "prefill_finished_time", "request_finished_ts",
		"stopReason", "inputTokens", "outputTokens", "cacheReadInputTokens", "cacheWriteInputTokens",
		"cacheReadInputTokenCount", "cacheWriteInputTokenCount", "prompt_token_count", "generation_token_count",
		"inputTextTokenCount", "results", "outputs", "tokenCount", "completionReason",
		"meta", "billed_units", "tokens", "generation_id",
		"metrics", "queue_time_ms", "time_to_first_token_ms", "generation_time_ms",
		"x_groq", "time_info", "queue_time", "prompt_time", "completion_time", "time_to_first_token", "total_latency",
		"perf_metrics", "server-time-to-first-token", "server-processing-time":
		return whole
	case "response", "message", "delta", "generation":
		return ifObject
	}
	return nothing
}
