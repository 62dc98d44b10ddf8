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
	var timings value
	usage := noUsage()
	for key, v := range event.members() {
		switch string(key) {
		case "index":
			delta.Choice = v.choice()
		case "content":
			delta.addText(Answer, v)
		case "model":
			d.noteModel(v)
		case "stop":
			if v.isTrue() {
				delta.Finish = max(d.finish(event.get("stop_type")), Natural)
			}
		case "prompt_progress":
			return
		case "tokens_evaluated":
			usage.Input = v.count()
		case "tokens_predicted":
			usage.Output = v.count()
			delta.Tokens = max(v.count(), 0)
		case "timings":
			timings = v
		case "error":
			d.noteError(v)
		}
	}
	d.noteChoiceUsage(delta.Choice, usage)
	if timings.isObject() {
		d.readLlamaCppTimings(delta.Choice, timings, usage.Input)
	}
	d.emit(delta)
}

// readLlamaCppTimings notes the timings of one choice, which llama.cpp also adds
// to its OpenAI-style replies. Input is the prompt's length if the event gives it.
func (d *Decoder) readLlamaCppTimings(choice int, timings value, input int64) {
	cached := timings.get("cache_n").count()
	output := timings.get("predicted_n").count()
	// Builds without cache_n leave the cached part out of prompt_n.
	if cached != Unknown || input == Unknown {
		input = sum(timings.get("prompt_n").count(), cached)
	}
	d.noteChoiceUsage(choice, Usage{input, cached, output, Unknown})
	d.readLlamaCppTimes(timings)
}

func (d *Decoder) readLlamaCppTimes(timings value) {
	d.noteSplit(nil, timings.get("prompt_ms"), milliseconds)
	d.noteDecode(timings.get("predicted_ms"), milliseconds)
}
