package wire

import "github.com/tokenpace/tokenpace/internal/request"

// geminiDialect is Google's generateContent.
func geminiDialect() dialect {
	return dialect{
		fits: func(v value) bool {
			return v.get("candidates").isArray() || v.get("usageMetadata").isObject() || v.get("promptFeedback").isObject()
		},
		read:      readGemini,
		operation: func(value) string { return request.GenerateContent },
	}
}

func readGemini(d *Decoder, event value) {
	var candidates value
	answerTokens := int64(Unknown)
	for key, v := range event.members() {
		switch string(key) {
		case "candidates":
			candidates = v
		case "usageMetadata":
			thoughts := v.get("thoughtsTokenCount").count()
			answerTokens = v.get("candidatesTokenCount").count()
			input := sum(v.get("promptTokenCount").count(), v.get("toolUsePromptTokenCount").count())
			d.Usage.update(Usage{input, v.get("cachedContentTokenCount").count(), sum(answerTokens, thoughts), thoughts})
		case "modelVersion":
			d.noteModel(v)
		case "responseId":
			d.noteID(v)
		case "promptFeedback":
			if v.get("blockReason").size() > 0 {
				d.emit(Delta{Finish: Limited})
			}
		case "error":
			d.noteError(v)
		}
	}
	for candidate := range candidates.elements() {
		if !d.Streamed {
			d.Choices++
		}
		delta := d.readGeminiCandidate(candidate)
		// The count is of all candidates together.
		if d.head.Request.Choices <= 1 {
			delta.Tokens = max(answerTokens, 0)
		}
		d.emit(delta)
	}
}

func (d *Decoder) readGeminiCandidate(candidate value) (delta Delta) {
	for key, v := range candidate.members() {
		switch string(key) {
		case "index":
			delta.Choice = v.choice()
		case "finishReason":
			delta.Finish = d.finish(v)
		case "groundingMetadata":
			d.Opaque = d.Opaque || v.get("webSearchQueries") != nil
		case "content":
			for part := range v.get("parts").elements() {
				d.readGeminiPart(part, &delta)
			}
		}
	}
	return delta
}

func (d *Decoder) readGeminiPart(part value, delta *Delta) {
	kind := Answer
	var text value
	for key, v := range part.members() {
		switch string(key) {
		case "text":
			text = v
		case "functionCall":
			delta.addCall(v)
		case "inlineData":
			delta.addMedia(v.get("data"))
		case "thought":
			if v.isTrue() {
				kind = Summary
				d.noteHiddenReasoning()
			}
		case "executableCode", "codeExecutionResult":
			d.Opaque = true
		}
	}
	if text.size() > 0 {
		delta.addText(kind, text)
	}
}
