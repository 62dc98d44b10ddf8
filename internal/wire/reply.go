// Package wire turns the bytes of requests and replies into events: framing,
// and one file for each dialect. It has no clock and knows no HTTP.
package wire

import "github.com/tokenpace/tokenpace/internal/phase"

// Unknown is a count that the server did not give.
const Unknown = -1

// MaxChoices bounds the choices of one request that are told apart.
const MaxChoices = 128

// Kind is the kind of output in a Delta.
type Kind uint8

// The kinds of output.
const (
	NoText Kind = iota
	// Summary stands for reasoning that was counted but not streamed.
	Summary
	Reasoning
	// Answer is text, a refusal, or a tool's name or arguments.
	Answer
)

// Finish says why a choice ended.
type Finish uint8

// The ways for a choice to end.
const (
	Unfinished Finish = iota
	// Natural means that the model stopped by itself, with a token that may not be streamed.
	Natural
	// Limited means that a length limit or a filter stopped it.
	Limited
	// Aborted means that the server gave the request up.
	Aborted
)

// Delta is what one event says of one choice.
type Delta struct {
	Choice int
	Kind   Kind
	// Bytes is the size of the output, as written in JSON.
	Bytes  int
	Finish Finish
	// Tokens is the choice's output so far by the server's count, or 0.
	Tokens int64
	// CountShowsOutput says that in this dialect a rise of Tokens is output, even with no text.
	CountShowsOutput bool
}

func (d *Delta) add(kind Kind, size int) {
	if size > 0 {
		d.Kind, d.Bytes = max(d.Kind, kind), d.Bytes+size
	}
}

// Usage is the server's count of tokens. Input includes Cached, and Output includes Reasoning.
type Usage struct {
	Input, Cached, Output, Reasoning int64
}

// update takes the counts that are known.
func (u *Usage) update(input, cached, output, reasoning int64) {
	for _, pair := range [...]struct {
		field *int64
		count int64
	}{{&u.Input, input}, {&u.Cached, cached}, {&u.Output, output}, {&u.Reasoning, reasoning}} {
		if pair.count != Unknown {
			*pair.field = pair.count
		}
	}
}

// sum adds the counts that are known, and is Unknown if none is.
func sum(counts ...int64) int64 {
	total := int64(Unknown)
	for _, count := range counts {
		if count != Unknown {
			total = max(total, 0) + count
		}
	}
	return total
}

// Failure is a reason why a part of a reply could not be measured.
type Failure string

// The reasons.
const (
	EventTooLarge       Failure = "event_too_large"
	EventTooDeep        Failure = "event_too_deep"
	Malformed           Failure = "malformed"
	UnknownDialect      Failure = "unknown_dialect"
	UnsupportedEncoding Failure = "unsupported_encoding"
	CorruptGzip         Failure = "corrupt_gzip"
	GzipRatio           Failure = "gzip_ratio"
)

// Reply is what a reply has said so far, besides its deltas.
type Reply struct {
	// Streamed says that the body is a series of events, not one document.
	Streamed bool
	// Operation is that of the stream's dialect; empty until one is recognised.
	Operation string
	ID        string
	Usage     Usage
	Timing    phase.Reported
	// Choices counts the choices of a reply that is not streamed.
	Choices int

	// Failed says that the body holds an error.
	Failed bool
	// Terminated says that the dialect's terminator came, or the end of the one document.
	Terminated bool
	// EndsSilently says that the dialect has neither finish signal nor terminator.
	EndsSilently bool
	// Unreadable says that the body, or its rest, cannot be read, so that its end tells nothing.
	Unreadable bool

	// HiddenReasoning says that the model reasoned without streaming it whole.
	HiddenReasoning bool
	// ReasoningInText says that reasoning tokens are streamed as part of the answer.
	ReasoningInText bool
	// MaybeSummarised says that the streamed reasoning may be only a summary.
	MaybeSummarised bool
	// Opaque says that redacted thinking or server-side tools took an unknown share of time and tokens.
	Opaque bool

	// Failures lists each reason once.
	Failures []Failure
}

// Sink receives the events of a stream.
type Sink interface {
	Delta(Delta)
	// Skipped stands for an event that was past a limit, and may have held output.
	Skipped()
}
