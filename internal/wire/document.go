package wire

// documentFramer reads a reply that is not streamed: one JSON document of any size.
type documentFramer struct {
	decoder *Decoder
	skim    skimmer
}

func newDocumentFramer(d *Decoder) framer {
	return &documentFramer{decoder: d, skim: skimmer{wanted: isReplyKey}}
}

func (f *documentFramer) write(p []byte) {
	d := f.decoder
	if d.Terminated || d.Unreadable {
		return
	}
	f.skim.write(p)
	if f.skim.invalid {
		d.giveUp(Malformed)
	} else if f.skim.complete {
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
		d.Usage = Usage{Unknown, Unknown, Unknown, Unknown}
		d.dispatch(reply)
		u := d.Usage
		d.Usage = Usage{sum(total.Input, u.Input), sum(total.Cached, u.Cached), sum(total.Output, u.Output), sum(total.Reasoning, u.Reasoning)}
	}
	// Many replies, embeddings above all, hold nothing to know a dialect by.
	d.strange = 0
}

func (f *documentFramer) end() {}

// isReplyKey lists the keys that the dialects read in a whole reply. None of them holds output.
func isReplyKey(key []byte) bool {
	switch string(key) {
	case "id", "object", "type", "status", "error", "error_type", "choices", "finish_reason",
		"usage", "prompt_tokens", "completion_tokens", "prompt_tokens_details", "completion_tokens_details",
		"cached_tokens", "reasoning_tokens", "prompt_cache_hit_tokens",
		"input_tokens", "output_tokens", "input_tokens_details", "output_tokens_details",
		"cache_read_input_tokens", "cache_creation_input_tokens", "thinking_tokens",
		"candidates", "responseId", "usageMetadata", "promptTokenCount", "candidatesTokenCount",
		"thoughtsTokenCount", "cachedContentTokenCount",
		"done", "total_duration", "load_duration", "prompt_eval_count", "prompt_eval_duration", "eval_count", "eval_duration",
		"stop", "tokens_evaluated", "tokens_predicted", "timings", "prompt_n", "cache_n", "predicted_n", "prompt_ms",
		"details", "generated_tokens", "input_length",
		"meta_info", "forward_entry_time", "prefill_finished_time",
		"metrics", "queue_time_ms", "time_to_first_token_ms", "x_groq", "time_info", "queue_time", "prompt_time",
		"perf_metrics", "server-time-to-first-token":
		return true
	}
	return false
}
