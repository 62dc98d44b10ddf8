package wire

import "bytes"

// anthropicDialect is Anthropic's Messages API.
func anthropicDialect() dialect {
	return dialect{
		fits: func(v value) bool {
			switch string(v.get("type").raw()) {
			case "message_start", "content_block_start", "content_block_delta", "message_delta":
				return true
			case "message":
				return v.get("usage").isObject()
			}
			return false
		},
		read:      readAnthropic,
		operation: chat,
	}
}

// anthropicInput holds the three parts of the input, since a later usage may repeat only some.
type anthropicInput struct {
	fresh, cacheRead, cacheWrite int64
}

func readAnthropic(d *Decoder, event value) {
	var delta Delta
	switch string(event.get("type").raw()) {
	case "content_block_delta":
		for key, v := range event.get("delta").members() {
			switch string(key) {
			case "text", "partial_json":
				delta.add(Answer, v.size())
			case "thinking":
				delta.add(Reasoning, v.size())
			}
		}
	case "content_block_start":
		d.readAnthropicBlock(event.get("content_block"), &delta)
	case "message_start":
		message := event.get("message")
		d.noteID(message.get("id"))
		d.readAnthropicUsage(message.get("usage"))
		// This count is of the first few tokens only: a cut stream must not keep it.
		d.Usage.Output = Unknown
	case "message", "message_delta":
		d.noteID(event.get("id"))
		d.readAnthropicUsage(event.get("usage"))
		delta.Finish = d.finish(event.get("delta").get("stop_reason"))
	case "message_stop":
		d.Terminated = true
	case "error":
		d.Failed = true
	default:
		d.noteError(event.get("error"))
	}
	if delta != (Delta{}) {
		d.emit(delta)
	}
}

func (d *Decoder) readAnthropicBlock(block value, delta *Delta) {
	switch kind := block.get("type").raw(); string(kind) {
	case "text":
		delta.add(Answer, block.get("text").size())
	case "thinking":
		delta.add(Reasoning, block.get("thinking").size())
		// Anthropic's own models, but for 3.7, stream a summary or nothing. Other servers stream it all.
		model := []byte(d.head.Request.Model)
		d.MaybeSummarised = bytes.Contains(model, []byte("claude")) && !bytes.Contains(model, []byte("3-7"))
	case "tool_use":
		delta.add(Answer, block.get("name").size())
	case "server_tool_use", "mcp_tool_use":
		delta.add(Answer, block.get("name").size())
		d.Opaque = true
	case "redacted_thinking", "compaction":
		d.Opaque = true
	}
}

func (d *Decoder) readAnthropicUsage(usage value) {
	in := &d.anthropicInput
	if d.Usage.Input == Unknown {
		*in = anthropicInput{Unknown, Unknown, Unknown}
	}
	for key, v := range usage.members() {
		if v.count() == Unknown {
			continue
		}
		switch string(key) {
		case "input_tokens":
			in.fresh = v.count()
		case "cache_read_input_tokens":
			in.cacheRead = v.count()
		case "cache_creation_input_tokens":
			in.cacheWrite = v.count()
		}
	}
	d.Usage.update(sum(in.fresh, in.cacheRead, in.cacheWrite), in.cacheRead,
		usage.get("output_tokens").count(), usage.get("output_tokens_details").get("thinking_tokens").count())
}
