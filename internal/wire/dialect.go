package wire

import "github.com/tokenpace/tokenpace/internal/record"

// dialect is one server family's way to write events.
type dialect struct {
	// fits says whether an event, or a whole reply, is in this dialect.
	fits func(value) bool
	read func(*Decoder, value)
	// readStart, if set, learns what it can from the start of an event that is past a limit.
	readStart func(*Decoder, value)
	operation func(first value) string
}

// recognise finds the dialect by the event and not by the route, since servers
// share paths: /completions and /generate each carry several dialects.
func recognise(event value) *dialect {
	for _, d := range [...]dialect{
		responsesDialect(), anthropicDialect(), geminiDialect(), ollamaDialect(),
		openAIDialect(), sglangDialect(), tgiDialect(), tritonDialect(), llamaCppDialect(),
	} {
		if d.fits(event) {
			return new(d)
		}
	}
	return nil
}

func chat(value) string { return record.Chat }

func textCompletion(value) string { return record.TextCompletion }
