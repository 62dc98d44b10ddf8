package wire

import "github.com/tokenpace/tokenpace/internal/request"

// dialect is one server family's way to write events.
type dialect struct {
	// fits says whether an event, or a whole reply, is in this dialect.
	fits      func(value) bool
	read      func(*Decoder, value)
	operation func(first value) string
}

// recognise finds the dialect by the event and not by the route, since servers
// share paths: /completions and /generate each carry several dialects.
func (d *Decoder) recognise(event value) bool {
	if event.get("choices").isArray() {
		d.adopt(openAIDialect(), event)
		return true
	}
	for _, describe := range [...]func() dialect{
		responsesDialect, anthropicDialect, geminiDialect, ollamaDialect, audioDialect, openAIDialect,
		cohereDialect, bedrockDialect, sglangDialect, tgiDialect, tritonDialect, llamaCppDialect,
	} {
		if candidate := describe(); candidate.fits(event) {
			d.adopt(candidate, event)
			return true
		}
	}
	return false
}

func (d *Decoder) adopt(candidate dialect, first value) {
	if d.read == nil {
		d.read, d.Operation = candidate.read, candidate.operation(first)
	}
}

func chat(value) string { return request.Chat }

func textCompletion(value) string { return request.TextCompletion }
