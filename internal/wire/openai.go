package wire

import "github.com/tokenpace/tokenpace/internal/record"

// openAIDialect is OpenAI's chat, completions and embeddings, which most servers speak.
func openAIDialect() dialect {
	return dialect{
		fits: func(v value) bool {
			return v.get("choices").isArray() || v.get("usage").get("prompt_tokens") != nil
		},
		read: readOpenAI,
		operation: func(first value) string {
			if first.get("object").is("text_completion") {
				return record.TextCompletion
			}
			return record.Chat
		},
	}
}

func readOpenAI(d *Decoder, event value) {
	var choices, usage value
	tokens, timed := int64(Unknown), false
	for key, v := range event.members() {
		switch string(key) {
		case "choices":
			choices = v
		case "id":
			d.noteID(v)
		case "error":
			d.noteError(v)
		case "object": // older vLLM and SGLang put an error's fields at the top
			d.Failed = d.Failed || v.is("error")
		case "usage":
			usage = v
		case "x_groq":
			d.noteError(v.get("error"))
			d.readOpenAIUsage(v.get("usage"))
		case "timings":
			tokens, timed = d.readLlamaCppTimings(v), true
		case "metrics":
			d.readVLLMMetrics(v)
		case "time_info":
			d.readHostedTimes(v)
		case "perf_metrics":
			d.readFireworksMetrics(v)
		case "Server-Timing":
			d.readServerTiming(v.text())
		}
	}
	if counted := d.readOpenAIUsage(usage); counted != Unknown {
		tokens = counted
	}
	closing := true
	for choice := range choices.elements() {
		if !d.Streamed {
			d.Choices++
		}
		delta := d.readOpenAIChoice(choice)
		delta.Tokens, delta.CountShowsOutput = max(tokens, 0), true
		closing = delta.Finish != Unfinished
		d.emit(delta)
	}
	if timed && closing {
		d.addLlamaCppChoice(tokens)
	}
}

// readOpenAIUsage notes a usage object and returns its output tokens.
func (d *Decoder) readOpenAIUsage(usage value) int64 {
	u := Usage{Unknown, Unknown, Unknown, Unknown}
	for key, v := range usage.members() {
		switch string(key) {
		case "prompt_tokens":
			u.Input = v.count()
		case "completion_tokens":
			u.Output = v.count()
		case "prompt_tokens_details":
			u.Cached = max(u.Cached, v.get("cached_tokens").count())
		case "prompt_cache_hit_tokens":
			u.Cached = max(u.Cached, v.count())
		case "completion_tokens_details":
			u.Reasoning = max(u.Reasoning, v.get("reasoning_tokens").count())
		case "reasoning_tokens":
			u.Reasoning = max(u.Reasoning, v.count())
		case "prompt_time":
			d.readHostedTimes(usage)
		}
	}
	// Ollama puts zeros on each chunk where it means nothing.
	if u.Input <= 0 && u.Output <= 0 {
		return Unknown
	}
	d.Usage.update(u.Input, u.Cached, u.Output, u.Reasoning)
	return u.Output
}

func (d *Decoder) readOpenAIChoice(choice value) (delta Delta) {
	for key, v := range choice.members() {
		switch string(key) {
		case "index":
			delta.Choice = int(min(max(v.count(), 0), MaxChoices))
		case "text":
			delta.add(Answer, v.size())
		case "delta":
			d.readOpenAIDelta(v, &delta)
		case "finish_reason":
			delta.Finish = d.finish(v)
		case "error":
			d.noteError(v)
		}
	}
	return delta
}

func (d *Decoder) readOpenAIDelta(fields value, delta *Delta) {
	summarised := false
	for key, v := range fields.members() {
		switch string(key) {
		case "content":
			delta.add(Answer, v.size())
			readContentParts(v, Answer, delta)
		case "refusal":
			delta.add(Answer, v.size())
		case "reasoning", "reasoning_content":
			delta.add(Reasoning, v.size())
		case "reasoning_details":
			summarised = d.readReasoningDetails(v, delta)
		case "tool_calls":
			for call := range v.elements() {
				delta.add(Answer, functionSize(call.get("function"))+functionSize(call.get("custom")))
			}
		case "function_call":
			delta.add(Answer, functionSize(v))
		case "executed_tools":
			d.Opaque = d.Opaque || v.isArray()
		}
	}
	if summarised && delta.Kind == Reasoning {
		delta.Kind = Summary
		d.noteHiddenReasoning()
	}
}

// readContentParts reads Mistral's form of content: an array of text and thinking parts.
func readContentParts(parts value, kind Kind, delta *Delta) {
	for part := range parts.elements() {
		delta.add(kind, part.get("text").size())
		thinking := part.get("thinking")
		delta.add(Reasoning, thinking.size())
		readContentParts(thinking, Reasoning, delta)
	}
}

// readReasoningDetails reads OpenRouter's typed reasoning, and says whether it is a summary.
func (d *Decoder) readReasoningDetails(details value, delta *Delta) (summarised bool) {
	for detail := range details.elements() {
		summary := detail.get("summary").size()
		delta.add(Reasoning, detail.get("text").size()+summary)
		summarised = summarised || summary > 0
		d.MaybeSummarised = d.MaybeSummarised || detail.get("format").is("anthropic-claude-v1")
	}
	return summarised
}

func functionSize(function value) int {
	size := 0
	for key, v := range function.members() {
		switch string(key) {
		case "name", "arguments", "input":
			size += v.size()
		}
	}
	return size
}
