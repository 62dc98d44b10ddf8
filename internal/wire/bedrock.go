package wire

import (
	"bytes"
	"encoding/base64"
)

// bedrockDialect is Amazon Bedrock's Converse API, and what Nova, Titan, Llama
// and Mistral answer to InvokeModel. Other models keep their own dialect there.
func bedrockDialect() dialect {
	return dialect{
		fits: func(v value) bool {
			return v.has("stopReason", "messageStart", "contentBlockDelta", "generation", "outputText", "inputTextTokenCount") ||
				v.get("outputs").first().has("stop_reason")
		},
		read:      readBedrock,
		operation: chat,
	}
}

// readBedrockMessage reads one message of an event stream.
func (d *Decoder) readBedrockMessage(kind string, payload value) {
	if kind != "chunk" {
		d.adopt(bedrockDialect(), payload)
		d.readConverseEvent(kind, payload)
		return
	}
	encoded := payload.get("bytes").raw()
	if bytes.IndexByte(encoded, '\\') >= 0 {
		encoded = []byte(payload.get("bytes").text())
	}
	// Decoding writes less than it has read, so it can be done in place.
	size, err := base64.StdEncoding.Decode(encoded, encoded)
	if err != nil {
		d.note(Malformed)
		return
	}
	event := value(bytes.TrimSpace(encoded[:size]))
	d.event(event)
	// Bedrock adds its own count to the last chunk of any model.
	if metrics := event.get("amazon-bedrock-invocationMetrics"); metrics.isObject() {
		d.Terminated = true
		d.Usage.fill(bedrockUsage(metrics.get("inputTokenCount"), metrics.get("cacheReadInputTokenCount"),
			metrics.get("cacheWriteInputTokenCount"), metrics.get("outputTokenCount")))
	}
}

// readBedrockHeaders reads the count that comes with a whole reply to InvokeModel.
func (d *Decoder) readBedrockHeaders(header func(string) string) {
	count := func(name string) value { return value(header(name)) }
	d.Usage.fill(bedrockUsage(count("X-Amzn-Bedrock-Input-Token-Count"), count("X-Amzn-Bedrock-Cache-Read-Input-Token-Count"),
		count("X-Amzn-Bedrock-Cache-Write-Input-Token-Count"), count("X-Amzn-Bedrock-Output-Token-Count")))
}

// bedrockUsage adds up the input, which Bedrock counts apart from the cache.
func bedrockUsage(fresh, cacheRead, cacheWrite, output value) Usage {
	return Usage{sum(fresh.count(), cacheRead.count(), cacheWrite.count()), cacheRead.count(), output.count(), Unknown}
}

func readBedrock(d *Decoder, event value) {
	var delta Delta
	d.readModelFields(event, &delta)
	d.emit(delta)
}

func (d *Decoder) readModelFields(fields value, delta *Delta) {
	for key, v := range fields.members() {
		switch string(key) {
		case "messageStart", "contentBlockStart", "contentBlockDelta", "messageStop", "metadata":
			d.readConverseEvent(string(key), v)
		case "usage":
			d.readConverseUsage(v)
		case "generation", "outputText", "text":
			delta.addText(Answer, v)
		case "stopReason", "stop_reason", "completionReason":
			delta.Finish = d.finish(v)
		case "prompt_token_count", "inputTextTokenCount":
			d.Usage.update(Usage{v.count(), Unknown, Unknown, Unknown})
		case "generation_token_count", "totalOutputTextTokenCount", "tokenCount":
			d.Usage.update(Usage{Unknown, Unknown, v.count(), Unknown})
		case "outputs", "results":
			d.readModelFields(v.first(), delta)
		}
	}
}

func (d *Decoder) readConverseEvent(kind string, event value) {
	var delta Delta
	switch kind {
	case "messageStart":
		delta.Opens = true
	case "contentBlockStart":
		start := event.get("start")
		delta.addCall(start.get("toolUse").get("name"))
		d.Opaque = d.Opaque || start.has("toolResult")
	case "contentBlockDelta":
		d.readConverseDelta(event.get("delta"), &delta)
	case "messageStop":
		delta.Finish = d.finish(event.get("stopReason"))
	case "metadata":
		d.readConverseUsage(event.get("usage"))
	}
	d.emit(delta)
}

func (d *Decoder) readConverseDelta(fields value, delta *Delta) {
	for key, v := range fields.members() {
		switch string(key) {
		case "text":
			delta.addText(Answer, v)
		case "toolUse":
			delta.addCall(v.get("input"))
		case "reasoningContent":
			delta.addText(Reasoning, v.get("text"))
			d.MaybeSummarised = d.summarisesThinking()
			d.Opaque = d.Opaque || v.has("redactedContent")
		}
	}
}

func (d *Decoder) readConverseUsage(usage value) {
	d.Usage.update(bedrockUsage(usage.get("inputTokens"), usage.either("cacheReadInputTokens", "cacheReadInputTokenCount"),
		usage.either("cacheWriteInputTokens", "cacheWriteInputTokenCount"), usage.get("outputTokens")))
}
