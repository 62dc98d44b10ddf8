package wire

import (
	"cmp"
	"strings"
)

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
			case "text":
				delta.addText(Answer, v)
			case "partial_json":
				delta.addCall(v)
			case "thinking":
				delta.addText(Reasoning, v)
			}
		}
	case "content_block_start":
		d.readAnthropicBlock(event.get("content_block"), &delta)
	case "message_start":
		message := event.get("message")
		d.noteID(message.get("id"))
		d.noteModel(message.get("model"))
		delta.Opens = true
		d.readAnthropicUsage(message.get("usage"))
		// This count is of the first few tokens only: a cut stream must not keep it.
		d.Usage.Output = Unknown
	case "message", "message_delta":
		d.noteID(event.get("id"))
		d.noteModel(event.get("model"))
		d.readAnthropicUsage(event.get("usage"))
		delta.Finish = max(d.finish(event.get("delta").get("stop_reason")), d.finish(event.get("stop_reason")))
	case "message_stop":
		d.Terminated = true
	default:
		d.noteErrorEvent(event)
	}
	// An empty piece stands at the start of each block, and is no token.
	delta.Blank = false
	d.emit(delta)
}

// summarisesThinking says whether the model is one of Anthropic's own, which but for
// 3.7 stream a summary of their thinking or nothing. Other servers stream it all.
func (d *Decoder) summarisesThinking() bool {
	model := cmp.Or(d.head.Request.Model, d.Response.Model)
	return strings.Contains(model, "claude") && !strings.Contains(model, "3-7")
}

func (d *Decoder) readAnthropicBlock(block value, delta *Delta) {
	switch kind := block.get("type").raw(); string(kind) {
	case "text":
		delta.addText(Answer, block.get("text"))
	case "thinking":
		delta.addText(Reasoning, block.get("thinking"))
		d.MaybeSummarised = d.summarisesThinking()
	case "tool_use":
		delta.addCall(block.get("name"))
	case "server_tool_use", "mcp_tool_use":
		delta.addCall(block.get("name"))
		d.Opaque = true
	case "redacted_thinking", "compaction":
		d.Opaque = true
	}
}

func (d *Decoder) readAnthropicUsage(usage value) {
	in := d.anthropicInput
	if d.Usage.Input == Unknown {
		in = anthropicInput{Unknown, Unknown, Unknown}
	}
	var given int64
	for key, v := range usage.members() {
		count := v.count()
		switch {
		case count == Unknown:
			continue
		case string(key) == "input_tokens":
			in.fresh = count
		case string(key) == "cache_read_input_tokens":
			in.cacheRead = count
		case string(key) == "cache_creation_input_tokens":
			in.cacheWrite = count
		default:
			continue
		}
		given += count
	}
	if given > 0 {
		d.anthropicInput = in
		d.Usage.update(Usage{sum(in.fresh, in.cacheRead, in.cacheWrite), in.cacheRead, Unknown, Unknown})
	}
	d.Usage.update(Usage{
		Unknown, Unknown, usage.get("output_tokens").count(), usage.get("output_tokens_details").get("thinking_tokens").count(),
	})
}
