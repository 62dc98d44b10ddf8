package wire

// sglangDialect is SGLang's /generate.
func sglangDialect() dialect {
	return dialect{
		fits:      func(v value) bool { return v.get("meta_info").isObject() },
		read:      readSGLang,
		operation: textCompletion,
	}
}

func readSGLang(d *Decoder, event value) {
	var delta Delta
	size := 0
	for key, v := range event.members() {
		switch string(key) {
		case "index":
			delta.Choice = int(min(max(v.count(), 0), MaxChoices))
		case "text":
			size = v.size()
		case "meta_info":
			d.readSGLangMeta(v, &delta)
		case "error":
			d.noteError(v)
		}
	}
	// The text may be cumulative, so only a rising count shows that it is new.
	if delta.Tokens == 0 || delta.Tokens != d.sglangLast.Tokens || delta.Choice != d.sglangLast.Choice {
		delta.add(Answer, size)
	}
	d.sglangLast = delta
	d.emit(delta)
}

func (d *Decoder) readSGLangMeta(meta value, delta *Delta) {
	var scheduled, prefilled float64
	for key, v := range meta.members() {
		switch string(key) {
		case "id":
			d.noteID(v)
		case "finish_reason":
			delta.Finish = d.finish(v.get("type"))
		case "prompt_tokens":
			d.Usage.Input = v.count()
		case "cached_tokens":
			d.Usage.Cached = v.count()
		case "reasoning_tokens":
			// These are streamed as part of the text, so they must not read as hidden.
			d.Usage.Reasoning, d.ReasoningInText = v.count(), true
		case "completion_tokens":
			d.Usage.Output = v.count()
			delta.Tokens = max(v.count(), 0)
		case "queue_time":
			d.noteSplit(v, nil, seconds)
		case "forward_entry_time":
			scheduled, _ = v.number()
		case "prefill_finished_time":
			prefilled, _ = v.number()
		}
	}
	if scheduled > 0 && prefilled > 0 {
		setDuration(&d.Timing.Prefill, prefilled-scheduled)
	}
}
