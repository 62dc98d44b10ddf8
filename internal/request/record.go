// Package request is what is known of one call of a model: its arrival and outputs
// while it runs, live or from a log, and at its end the Record, a line of the request log.
package request

import (
	"math"
	"time"
)

// A report packs the records that it sorts as MessagePack. That form is never stored.
//
//go:generate go run github.com/tinylib/msgp@v1.6.5 -o record_msgpack.go -io=false -tests=false
//msgp:tuple Record
//msgp:ignore Outcome Response
//msgp:replace Outcome with:string
//msgp:shim Time as:int64 using:Time.UnixNano/timeOfUnixNano
//msgp:ignore Time

// Version is the request log format that this build writes.
const Version = 1

// Outcome says how a request ended.
type Outcome string

// The outcomes of a request.
const (
	OK          Outcome = "ok"
	Rejected    Outcome = "rejected"    // 4xx other than 429
	Throttled   Outcome = "throttled"   // 429
	Error       Outcome = "error"       // 5xx, no upstream, or an error inside a 200
	Cancelled   Outcome = "cancelled"   // the client left
	Interrupted Outcome = "interrupted" // the server stopped with no finish signal
)

// Outcomes lists every outcome.
func Outcomes() []Outcome {
	return []Outcome{OK, Rejected, Throttled, Error, Cancelled, Interrupted}
}

// Values of Record.Operation, as in gen_ai.operation.name.
const (
	Chat            = "chat"
	TextCompletion  = "text_completion"
	GenerateContent = "generate_content"
	Transcription   = "transcription"
	Embeddings      = "embeddings"
	Rerank          = "rerank"
	Classify        = "classify"
)

// Generates says whether an operation decodes tokens, rather than only reading its input.
func Generates(operation string) bool {
	return operation != Embeddings && operation != Rerank && operation != Classify
}

// Values of Record.TokenSource.
const (
	TokensFromUsage  = "usage"
	TokensFromEvents = "events"
)

// Values of Record.TPOTSource.
const (
	TPOTFromWire   = "wire"
	TPOTFromServer = "server"
)

// Values of Record.PhaseSource.
const (
	PhasesFromServer = "server"
	PhasesEstimated  = "estimated"
)

// MaxGaps bounds Record.GapsMS.
const MaxGaps = 65536

// Record is one call of a model. A nil field was not observed.
// It never holds a prompt, output text or credential.
type Record struct {
	V         int     `json:"v"`
	Start     Time    `json:"start"`
	Model     string  `json:"model"`
	Operation string  `json:"operation,omitempty"`
	Stream    bool    `json:"stream"`
	Status    int     `json:"status,omitempty"`
	Choices   int     `json:"choices,omitempty"`
	Outcome   Outcome `json:"outcome"`
	// ProxyError is set where the sidecar wrote the reply itself: the value of its error header.
	ProxyError string `json:"proxy_error,omitempty"`

	Upstream   string            `json:"upstream,omitempty"`
	Instance   string            `json:"instance,omitempty"`
	BaselineID string            `json:"baseline_id,omitempty"`
	Probe      bool              `json:"probe"`
	RequestID  string            `json:"request_id,omitempty"`
	TraceID    string            `json:"trace_id,omitempty"`
	Labels     map[string]string `json:"labels,omitempty" msg:",allownil"`

	// Concurrency counts the requests in flight at Start, this one included.
	Concurrency     int  `json:"concurrency,omitempty"`
	TimingDisturbed bool `json:"timing_disturbed"`

	InputTokens     *int64 `json:"input_tokens,omitempty"`
	CachedTokens    *int64 `json:"cached_tokens,omitempty"`
	OutputTokens    *int64 `json:"output_tokens,omitempty"`
	ReasoningTokens *int64 `json:"reasoning_tokens,omitempty"`
	TokenSource     string `json:"token_source,omitempty"`
	RequestBytes    int64  `json:"request_bytes,omitempty"`
	OutputEvents    int64  `json:"output_events,omitempty"`
	// HiddenWork marks a stream whose events are not the engine's steps: a tool
	// call, reasoning or a batch was made in silence, or the server ran tools.
	// Its gaps are what the client saw, and only TPOT gives the engine's pace.
	HiddenWork bool `json:"hidden_work,omitempty"`

	// TTFT is t1 − t0 and Decode is tL − t1, both as the client saw them. A
	// reply that is not streamed has neither, and a TPOT only from the server.
	TTFT        *float64 `json:"ttft_seconds,omitempty"`
	FirstAnswer *float64 `json:"first_answer_seconds,omitempty"`
	Decode      *float64 `json:"decode_seconds,omitempty"`
	Duration    float64  `json:"duration_seconds"`
	TPOT        *float64 `json:"tpot_seconds,omitempty"`
	TPOTSource  string   `json:"tpot_source,omitempty"`

	MaxGap        *float64 `json:"max_gap_seconds,omitempty"`
	Jitter        *float64 `json:"jitter_seconds,omitempty"`
	Stalls        *int64   `json:"stalls,omitempty"`
	StallTime     *float64 `json:"stall_seconds,omitempty"`
	Fluidity      *float64 `json:"fluidity,omitempty"`
	SlowdownRatio *float64 `json:"slowdown_ratio,omitempty"`

	Transit   *float64 `json:"transit_seconds,omitempty"`
	ModelLoad *float64 `json:"model_load_seconds,omitempty"`
	Queue     *float64 `json:"queue_seconds,omitempty"`
	Prefill   *float64 `json:"prefill_seconds,omitempty"`
	// Held is t1 less the time of the engine's first token. It is nil where
	// nothing was held, and also where there is no telling: see FirstToken.
	Held        *float64 `json:"held_seconds,omitempty"`
	PhaseSource string   `json:"phase_source,omitempty"`
	// PhasesRough marks an estimate for a server whose streams do not show its prefills. No statistic takes it in.
	PhasesRough bool `json:"phases_rough,omitempty"`
	// CausedStall is the time that its prefill took from other streams, summed over them.
	CausedStall *float64 `json:"caused_stall_seconds,omitempty"`

	// Engine is what the engine's metrics have said since the last record that has it.
	Engine *EngineReading `json:"engine,omitempty"`

	// GapsMS are the first choice's gaps from t1 on, without those that were disturbed.
	GapsMS []float64 `json:"gaps_ms,omitempty" msg:",allownil"`

	// Response is for the request's span, and is not logged.
	Response Response `json:"-" msg:"-"`
}

// Response is what a reply's body says of itself. An empty field was not given.
type Response struct {
	ID    string
	Model string
	// FinishReasons are in the server's spelling, one for each choice that finished.
	FinishReasons []string
}

// FirstToken is the time in seconds from t0 to the engine's first token, which
// transit, model load, queue and prefill add up to. It is not known for a reply
// that is not streamed, nor for hidden work of unknown length.
func (r *Record) FirstToken() (seconds float64, known bool) {
	if r.TTFT == nil || r.HiddenWork && r.Held == nil {
		return 0, false
	}
	return max(0, *r.TTFT-Value(r.Held)), true
}

// Uncounted says that a reply had no usage, and that its events could not be taken for tokens: it has several, and no TPOT.
func (r *Record) Uncounted() bool {
	return r.TokenSource == TokensFromEvents && r.TPOT == nil && Value(r.OutputTokens) > 1
}

// Split gives the time in the queue and in prefill, or nil where there is no more than a rough estimate.
func (r *Record) Split() (queue, prefill *float64) {
	if r.PhasesRough {
		return nil, nil
	}
	return r.Queue, r.Prefill
}

// End is when the request ended.
func (r *Record) End() time.Time { return r.Start.Add(Span(r.Duration)) }

// Time is an instant that is written in UTC with all nine digits of its
// nanoseconds, so that records sort as text.
type Time struct{ time.Time }

func timeOfUnixNano(n int64) Time { return Time{time.Unix(0, n).UTC()} }

// MarshalJSON implements json.Marshaler.
func (t Time) MarshalJSON() ([]byte, error) {
	return t.UTC().AppendFormat(nil, `"2006-01-02T15:04:05.000000000Z"`), nil
}

// Seconds turns a duration into an optional field.
func Seconds(d time.Duration) *float64 { return new(float64(d) / float64(time.Second)) }

// Span turns a field in seconds into a duration.
func Span(seconds float64) time.Duration {
	return time.Duration(math.Round(seconds * float64(time.Second)))
}

// Value gives an optional field, or 0 where it was not observed.
func Value[T int64 | float64](field *T) T {
	if field == nil {
		return 0
	}
	return *field
}
