package wire

import "hash/crc32"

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
	var text, ids value
	usage := noUsage()
	for key, v := range event.members() {
		switch string(key) {
		case "index":
			delta.Choice = v.choice()
		case "text":
			text = v
		case "output_ids":
			ids = v
		case "meta_info":
			d.readSGLangMeta(v, &delta, &usage)
		case "error":
			d.noteError(v)
		}
	}
	// Text and ids may be cumulative, so only a rising count shows that they are new.
	state := d.choiceAt(delta.Choice)
	switch {
	case delta.Tokens > 0 && delta.Tokens <= state.usage.Output:
	case text.size() > 0:
		delta.Text = state.newPart(text.raw())
		size := sizeOf(delta.Text)
		size.Bytes = max(size.Bytes, 1)
		delta.add(Answer, size)
	case !text.isString() && ids.first() != nil:
		delta.add(Answer, Size{Bytes: 1})
	}
	d.noteChoiceUsage(delta.Choice, usage)
	d.emit(delta)
}

// newPart gives text without the previous text, if it starts as that did.
func (s *choiceState) newPart(text []byte) []byte {
	const compared = 16
	part := text
	if len(text) >= s.size && crc32.ChecksumIEEE(text[:min(s.size, compared)]) == s.start {
		part = text[s.size:]
	}
	s.size, s.start = len(text), crc32.ChecksumIEEE(text[:min(len(text), compared)])
	return part
}

func (d *Decoder) readSGLangMeta(meta value, delta *Delta, usage *Usage) {
	var scheduled, prefilled, finished value
	for key, v := range meta.members() {
		switch string(key) {
		case "id":
			d.noteID(v)
		case "finish_reason":
			delta.Finish = d.finish(v.get("type"))
			if status := statusIn(v); status != 0 && !d.emitted {
				d.failWith(status)
			}
		case "prompt_tokens":
			usage.Input = v.count()
		case "cached_tokens":
			usage.Cached = v.count()
		case "reasoning_tokens":
			// These are streamed as part of the text, so they must not read as hidden.
			usage.Reasoning, d.ReasoningInText = v.count(), true
		case "completion_tokens":
			usage.Output = v.count()
			delta.Tokens = max(v.count(), 0)
		case "queue_time":
			d.noteSplit(v, nil, seconds)
		case "forward_entry_time":
			scheduled = v
		case "prefill_finished_time":
			prefilled = v
		case "request_finished_ts":
			finished = v
		}
	}
	if prefill, ok := between(scheduled, prefilled); ok {
		setDuration(&d.Timing.Prefill, prefill)
	}
	d.noteDecodeBetween(prefilled, finished, seconds)
}
