package wire

import "bytes"

// responsesDialect is OpenAI's Responses API.
func responsesDialect() dialect {
	return dialect{
		fits: func(v value) bool {
			return bytes.HasPrefix(v.get("type").raw(), []byte("response.")) || v.get("object").is("response")
		},
		read: readResponses,
		// The last event repeats the whole output, so it is the likeliest to be too large.
		readStart: func(d *Decoder, start value) { d.endResponse(start.get("type")) },
		operation: chat,
	}
}

func readResponses(d *Decoder, event value) {
	if !d.Streamed {
		d.readResponse(event)
		return
	}
	var kind, text, item value
	for key, v := range event.members() {
		switch string(key) {
		case "type":
			kind = v
		case "delta":
			text = v
		case "item":
			item = v
		case "response":
			d.readResponse(v)
		case "timings":
			d.noteSplit(nil, v.get("prompt_ms"), milliseconds)
		case "error":
			d.noteError(v)
		}
	}
	var delta Delta
	switch string(kind.raw()) {
	case "response.output_text.delta", "response.refusal.delta",
		"response.function_call_arguments.delta", "response.custom_tool_call_input.delta":
		delta.add(Answer, text.size())
	case "response.reasoning_text.delta", "response.reasoning.delta":
		delta.add(Reasoning, text.size())
	case "response.reasoning_summary_text.delta":
		d.noteHiddenReasoning()
		delta.add(Summary, text.size())
	case "response.output_item.added":
		d.readResponseItem(item, &delta)
	default:
		d.endResponse(kind)
	}
	if delta.Kind != NoText {
		d.emit(delta)
	}
}

func (d *Decoder) endResponse(kind value) {
	switch string(kind.raw()) {
	case "response.completed", "response.done":
		d.emit(Delta{Finish: Natural})
	case "response.incomplete":
		d.emit(Delta{Finish: Limited})
	case "response.failed", "response.error", "error":
		d.Failed = true
	}
}

func (d *Decoder) readResponseItem(item value, delta *Delta) {
	switch kind := item.get("type").raw(); string(kind) {
	case "function_call", "custom_tool_call":
		delta.add(Answer, functionSize(item))
	case "reasoning":
		d.Opaque = d.Opaque || d.answered
	default:
		d.Opaque = d.Opaque || bytes.HasSuffix(kind, []byte("_call"))
	}
}

func (d *Decoder) readResponse(response value) {
	for key, v := range response.members() {
		switch string(key) {
		case "id":
			d.noteID(v)
		case "error":
			d.noteError(v)
		case "metrics":
			d.readVLLMMetrics(v)
		case "usage":
			if input, output := v.get("input_tokens").count(), v.get("output_tokens").count(); input > 0 || output > 0 {
				d.Usage.update(input, v.get("input_tokens_details").get("cached_tokens").count(),
					output, v.get("output_tokens_details").get("reasoning_tokens").count())
			}
		}
	}
}
