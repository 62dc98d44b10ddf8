package wire

// cohereDialect is Cohere's chat, embed and rerank, in both versions of its API.
func cohereDialect() dialect {
	return dialect{
		fits: func(v value) bool {
			switch string(v.get("type").raw()) {
			case "message-start", "content-start", "content-delta", "message-end":
				return true
			}
			return v.has("is_finished") || v.either("usage", "meta").has("billed_units", "tokens")
		},
		read:      readCohere,
		operation: chat,
	}
}

func readCohere(d *Decoder, event value) {
	delta := Delta{Opens: event.get("type").is("message-start") || event.get("event_type").is("stream-start")}
	if !event.get("event_type").is("tool-calls-generation") { // it repeats what has been streamed
		d.readCohereFields(event, &delta)
	}
	d.emit(delta)
}

// readCohereFields reads the fields that stand at the top of a whole reply, and one level down in an event.
func (d *Decoder) readCohereFields(fields value, delta *Delta) {
	for key, v := range fields.members() {
		switch string(key) {
		case "id", "generation_id":
			d.noteID(v)
		case "delta":
			d.readCohereFields(v, delta)
		case "message":
			delta.addText(Answer, v.get("content").get("text"))
			delta.addText(Reasoning, v.get("content").get("thinking"))
			delta.addText(Reasoning, v.get("tool_plan"))
			delta.addFunction(v.get("tool_calls").get("function"))
		case "text":
			delta.addText(Answer, v)
		case "tool_call_delta":
			delta.addCall(v.either("name", "parameters"))
		case "finish_reason":
			delta.Finish = d.finish(v)
		case "usage", "meta":
			d.readCohereUsage(v)
		case "response":
			d.readCohereUsage(v.get("meta"))
		case "error":
			d.noteError(v)
		}
	}
}

// readCohereUsage prefers the tokens that the model ran over to those that were billed.
func (d *Decoder) readCohereUsage(usage value) {
	for _, counts := range [...]value{usage.get("billed_units"), usage.get("tokens")} {
		d.Usage.update(Usage{
			counts.get("input_tokens").count(), usage.get("cached_tokens").count(), counts.get("output_tokens").count(), Unknown,
		})
	}
}
