package wire

// llamaCppDialect is llama.cpp's /completion and /infill.
func llamaCppDialect() dialect {
	return dialect{
		fits:      func(v value) bool { return v.get("stop").isBool() },
		read:      readLlamaCpp,
		operation: textCompletion,
	}
}

func readLlamaCpp(d *Decoder, event value) {
	var delta Delta
	for key, v := range event.members() {
		switch string(key) {
		case "index":
			delta.Choice = int(min(max(v.count(), 0), MaxChoices))
		case "content":
			delta.add(Answer, v.size())
		case "stop":
			if v.isTrue() {
				delta.Finish = max(d.finish(event.get("stop_type")), Natural)
			}
		case "tokens_evaluated":
			d.Usage.Input = v.count()
		case "tokens_predicted":
			d.Usage.Output = v.count()
			delta.Tokens = max(v.count(), 0)
		case "timings":
			d.readLlamaCppTimings(v)
		case "error":
			d.noteError(v)
		}
	}
	if delta.Finish != Unfinished {
		d.addLlamaCppChoice(delta.Tokens)
	}
	d.emit(delta)
}

// addLlamaCppChoice sums the choices, since llama.cpp closes each with a usage of its own.
func (d *Decoder) addLlamaCppChoice(tokens int64) {
	if d.Streamed && d.head.Request.Choices > 1 && tokens > 0 {
		d.closedTokens += tokens
		d.Usage.Output = d.closedTokens
	}
}

// readLlamaCppTimings notes the timings object, which llama.cpp also adds to
// its OpenAI-style replies, and returns its output tokens.
func (d *Decoder) readLlamaCppTimings(timings value) int64 {
	cached, output := timings.get("cache_n").count(), timings.get("predicted_n").count()
	input := sum(timings.get("prompt_n").count(), cached)
	// Builds without cache_n leave the cached part out of prompt_n.
	if cached == Unknown {
		input = max(input, d.Usage.Input)
	}
	d.Usage.update(input, cached, output, Unknown)
	d.noteSplit(nil, timings.get("prompt_ms"), milliseconds)
	return output
}
