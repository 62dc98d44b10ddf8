// Package wire turns the bytes of requests and replies into events: framing,
// and one file for each dialect. It has no clock and knows no HTTP.
package wire

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
)

// MaxChoices bounds the choices of one request that are told apart.
const MaxChoices = 128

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
	// Operation is that of the stream's dialect; empty until one is recognised.
	Operation string
	// ID is the server's id for the request: that in the headers, or else Response.ID.
	ID       string
	Response request.Response
	Usage    Usage
	Timing   request.Reported
	// Decode is the server's own time from the first token to the last, or 0.
	Decode time.Duration
	// Choices counts the choices of a reply that is not streamed.
	Choices int

	// FailureStatus is the HTTP status that an error in the body names, or 0. Failed says that the body holds an error.
	FailureStatus int
	Failed        bool
	// Streamed says that the body is a series of events, not one document.
	Streamed bool
	// Aborted says that the server gave up a choice.
	Aborted bool
	// NeedsFinish says that a stream in this dialect is not whole with only a terminator.
	NeedsFinish bool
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
