package wire

import "bytes"

// responsesDialect is OpenAI's Responses API.
func responsesDialect() dialect {
	return dialect{
		fits: func(v value) bool {
			return bytes.HasPrefix(v.get("type").raw(), []byte("response.")) || v.get("object").is("response")
		},
		read:      readResponses,
		operation: chat,
	}
}

func readResponses(d *Decoder, event value) {
	if !d.Streamed {
		d.readResponse(event)
		d.emit(Delta{Finish: d.endResponse(event, Unfinished)})
		return
	}
	d.NeedsFinish = true
	var kind, text, item, response value
	for key, v := range event.members() {
		switch string(key) {
		case "type":
			kind = v
		case "delta":
			text = v
		case "item":
			item = v
		case "response":
			response = v
			d.readResponse(v)
		case "timings":
			d.readLlamaCppTimes(v)
		case "error":
			d.noteError(v)
		}
	}
	var delta Delta
	switch string(kind.raw()) {
	case "response.output_text.delta", "response.refusal.delta",
		"response.audio.transcript.delta", "response.output_audio_transcript.delta":
		delta.addText(Answer, text)
	case "response.function_call_arguments.delta", "response.custom_tool_call_input.delta":
		delta.addCall(text)
	case "response.audio.delta", "response.output_audio.delta":
		delta.addMedia(text)
	case "response.reasoning_text.delta", "response.reasoning.delta":
		delta.addText(Reasoning, text)
	case "response.reasoning_summary_text.delta":
		d.noteHiddenReasoning()
		delta.addText(Summary, text)
	case "response.output_item.added":
		d.readResponseItem(item, &delta)
	case "response.completed", "response.done":
		delta.Finish = d.endResponse(response, Natural)
	case "response.incomplete":
		delta.Finish = d.endResponse(response, Limited)
	case "response.cancelled":
		delta.Finish = d.endResponse(response, Aborted)
	case "response.failed", "response.error", "error":
		d.fail(event)
	}
	d.emit(delta)
}

// endResponse trusts the response's status over the event's name: servers send response.completed whatever happened.
func (d *Decoder) endResponse(response value, named Finish) Finish {
	status := response.get("status")
	switch string(status.raw()) {
	case "queued", "in_progress":
		return named
	case "incomplete":
		if reason := response.get("incomplete_details").get("reason"); reason.size() > 0 {
			status = reason
		}
	}
	return max(d.finish(status), named)
}

func (d *Decoder) readResponseItem(item value, delta *Delta) {
	switch kind := item.get("type").raw(); string(kind) {
	case "function_call", "custom_tool_call":
		delta.addFunction(item)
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
		case "model":
			d.noteModel(v)
		case "error":
			d.noteError(v)
		case "metrics":
			d.readVLLMMetrics(v)
		case "usage":
			d.readOpenAIUsage(v)
		}
	}
}
