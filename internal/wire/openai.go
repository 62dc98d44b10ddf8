package wire

import (
	"hash/maphash"

	"github.com/tokenpace/tokenpace/internal/request"
)

// openAIDialect is OpenAI's chat, completions and embeddings, which most servers speak.
// An event with choices is taken for it before any other dialect is tried.
func openAIDialect() dialect {
	return dialect{
		fits: func(v value) bool {
			return v.get("usage").has("prompt_tokens")
		},
		read: readOpenAI,
		operation: func(first value) string {
			switch string(first.get("object").raw()) {
			case "text_completion":
				return request.TextCompletion
			case "transcription.chunk", "translation.chunk":
				return request.Transcription
			}
			return request.Chat
		},
	}
}

// envelope is the start of a chunk, which names the reply and is most of its bytes. Chunk after chunk repeats it, so it is read once.
type envelope struct {
	length int
	hash   uint64
	seed   maphash.Seed
}

func (e *envelope) note(start []byte) {
	if e.length == 0 {
		e.seed = maphash.MakeSeed()
	}
	e.length, e.hash = len(start), maphash.Bytes(e.seed, start)
}

// skip gives the offset of an event's first member that has not been read before.
func (e *envelope) skip(event []byte) int {
	if e.length > 1 && len(event) > e.length && maphash.Bytes(e.seed, event[:e.length]) == e.hash {
		return e.length
	}
	return 1
}

func isEnvelopeKey(key []byte) bool {
	switch string(key) {
	case "id", "object", "created", "model", "system_fingerprint", "service_tier":
		return true
	}
	return false
}

func readOpenAI(d *Decoder, event value) { d.readOpenAIFrom(event, 1) }

func (d *Decoder) readOpenAIFrom(event value, offset int) {
	var choices, usage, timings value
	inEnvelope := offset == 1 && d.inLines && !d.skimmed
	for key, v := range event.membersFrom(offset) {
		if inEnvelope && !isEnvelopeKey(key) {
			// The key is a part of the event, so their capacities give its place.
			inEnvelope = false
			d.envelope.note(event[:cap(event)-cap(key)-len(`"`)])
		}
		switch string(key) {
		case "choices":
			choices = v
		case "id", "request_id":
			d.noteID(v)
		case "model":
			d.noteModel(v)
		case "error", "type":
			d.noteErrorEvent(event)
		case "object": // older vLLM and SGLang put an error's fields at the top
			if v.is("error") {
				d.fail(event)
			}
		case "usage":
			usage = v
		case "prompt_progress": // llama.cpp sends these during prefill, dressed as role chunks
			return
		case "x_groq":
			d.noteError(v.get("error"))
			d.readOpenAIUsage(v.get("usage"))
		case "timings":
			timings = v
		case "metrics":
			d.readVLLMMetrics(v)
		case "time_info":
			d.totalIsLoose = true
			d.readHostedTimes(v)
		case "perf_metrics":
			d.readFireworksMetrics(v)
		case "Server-Timing":
			d.readServerTiming(v.text())
		}
	}
	counts, tokens := d.readOpenAIUsage(usage)
	last := -1
	if tokens == Unknown && timings != nil {
		tokens = timings.get("predicted_n").count()
	}
	for choice := range choices.elements() {
		if !d.Streamed {
			d.Choices++
		}
		delta := Delta{Tokens: max(tokens, 0), Anonymous: d.Response.ID == ""}
		d.readOpenAIChoice(choice, &delta)
		last = delta.Choice
		d.emit(delta)
	}
	// In a batch, usage that comes with a choice is that choice's own.
	if last >= 0 && d.head.Request.Prompts > 1 && counts != noUsage() {
		d.noteChoiceUsage(last, counts)
	}
	if timings.isObject() {
		if last < 0 {
			last = d.lastFinished
		}
		d.readLlamaCppTimings(last, timings, usage.get("prompt_tokens").count())
	}
}

// readOpenAIUsage notes a usage object, in chat's words or in those of Responses, and returns it.
// Streamed is its output without any reasoning that is counted apart.
func (d *Decoder) readOpenAIUsage(usage value) (counts Usage, streamed int64) {
	if !usage.isObject() {
		return noUsage(), Unknown
	}
	u, total := noUsage(), int64(Unknown)
	for key, v := range usage.members() {
		switch string(key) {
		case "prompt_tokens", "input_tokens":
			u.Input = max(u.Input, v.count())
		case "completion_tokens", "output_tokens":
			u.Output = max(u.Output, v.count())
		case "total_tokens":
			total = v.count()
		case "prompt_tokens_details", "input_tokens_details":
			u.Cached = max(u.Cached, v.get("cached_tokens").count())
			d.totalIsLoose = d.totalIsLoose || v.get("audio_tokens").count() > 0
		case "prompt_cache_hit_tokens":
			u.Cached = max(u.Cached, v.count())
		case "prompt_audio_seconds":
			length, _ := v.number()
			d.totalIsLoose = d.totalIsLoose || length > 0
		case "completion_tokens_details", "output_tokens_details":
			u.Reasoning = max(u.Reasoning, v.get("reasoning_tokens").count())
		case "reasoning_tokens":
			u.Reasoning = max(u.Reasoning, v.count())
		case "prompt_time":
			d.readHostedTimes(usage)
		case "total_latency": // SambaNova
			d.noteDecodeBetween(usage.get("time_to_first_token"), v, seconds)
		}
	}
	if u.Input <= 0 && !request.Generates(d.head.Request.Operation) {
		u.Input = total
	}
	// Ollama puts zeros on each chunk where it means nothing.
	if u.Input <= 0 && u.Output <= 0 {
		return noUsage(), Unknown
	}
	streamed = u.Output
	d.addReasoning(&u, total)
	d.Usage.update(u)
	return u, streamed
}

// maxCutTokens is more than a stop string takes, and less than a model reasons for.
const maxCutTokens = 8

// addReasoning adds to the output any reasoning that is counted beside it, or only in the total.
func (d *Decoder) addReasoning(u *Usage, total int64) {
	var beyond int64
	if total != Unknown && u.Input > 0 {
		beyond = total - u.Input - max(u.Output, 0)
	}
	switch {
	case u.Reasoning > 0:
		if beyond == u.Reasoning && !d.totalIsLoose || u.Reasoning > u.Output && total == Unknown {
			u.Output = sum(u.Output, u.Reasoning)
		}
	case beyond > maxCutTokens && beyond != u.Cached && !d.totalIsLoose:
		u.Output, u.Reasoning = sum(u.Output, beyond), beyond
	}
}

func (d *Decoder) readOpenAIChoice(choice value, delta *Delta) {
	var ids value
	hasText, hasDelta := false, false
	for key, v := range choice.members() {
		switch string(key) {
		case "index":
			delta.Choice, delta.Anonymous = v.choice(), false
		case "text":
			delta.addText(Answer, v)
			hasText = true
		case "delta":
			d.readOpenAIDelta(v, delta)
			hasDelta = true
		case "token_ids":
			ids = v
		case "finish_reason", "stop_reason":
			// vLLM's stop_reason is the string that matched; only Bedrock's stands for finish_reason.
			if key[0] == 'f' || d.head.Route.bedrock && delta.Finish == Unfinished {
				delta.Finish = d.finish(v)
			}
		case "error":
			d.noteError(v)
		}
	}
	// A chat's parsers drop chunks, ids and all, so only elsewhere do the ids count every token.
	if count := ids.length(); count > 0 && !hasDelta && d.Streamed {
		if !hasText {
			delta.add(Answer, Size{Bytes: count})
		}
		delta.Tokens = sum(d.choiceAt(delta.Choice).usage.Output, count)
		d.noteChoiceUsage(delta.Choice, Usage{Unknown, Unknown, delta.Tokens, Unknown})
	}
}

func (d *Decoder) readOpenAIDelta(fields value, delta *Delta) {
	summarised := false
	for key, v := range fields.members() {
		switch string(key) {
		case "content":
			delta.addText(Answer, v)
			if v.isArray() {
				readContentParts(v, Answer, delta)
			}
		case "role":
			delta.Opens = v.isString()
		case "refusal":
			delta.addText(Answer, v)
		case "reasoning", "reasoning_content", "thinking":
			if delta.Kind != Reasoning { // some servers send it under two names
				delta.addText(Reasoning, v)
			}
		case "reasoning_details":
			summarised = d.readReasoningDetails(v, delta)
		case "tool_calls":
			for call := range v.elements() {
				delta.addFunction(call.either("function", "custom"))
			}
		case "function_call":
			delta.addFunction(v)
		case "audio":
			delta.addText(Answer, v.get("transcript"))
			delta.addMedia(v.get("data"))
		case "executed_tools":
			d.Opaque = d.Opaque || v.isArray()
		}
	}
	delta.Blank = delta.Blank || string(fields) == "{}"
	if summarised && delta.Kind == Reasoning {
		delta.Kind = Summary
		d.noteHiddenReasoning()
	}
}

// readContentParts reads Mistral's form of content: an array of text and thinking parts.
func readContentParts(parts value, kind Kind, delta *Delta) {
	for part := range parts.elements() {
		delta.addText(kind, part.get("text"))
		thinking := part.get("thinking")
		delta.addText(Reasoning, thinking)
		readContentParts(thinking, Reasoning, delta)
	}
}

// readReasoningDetails reads OpenRouter's typed reasoning, and says whether it is a summary.
func (d *Decoder) readReasoningDetails(details value, delta *Delta) (summarised bool) {
	repeats := delta.Kind == Reasoning
	for detail := range details.elements() {
		if !repeats {
			delta.addText(Reasoning, detail.either("text", "summary"))
		}
		summarised = summarised || detail.get("summary").size() > 0
		d.MaybeSummarised = d.MaybeSummarised || detail.get("format").is("anthropic-claude-v1")
	}
	return summarised
}
