package sim

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/traffic"
)

// Request is one request of a workload.
type Request struct {
	At     time.Duration // since Epoch
	Model  string        // "" means DefaultModel
	Input  int           // tokens, at least 1
	Output int           // tokens, at least 1
	// Prefix names the first PrefixTokens of the prompt, which other requests share.
	Prefix       uint64
	PrefixTokens int
	// Unstreamed requests have no outputs, only an end.
	Unstreamed bool
	// Hidden requests load the engine and never reach the Observer.
	Hidden bool
}

// DefaultModel is the model of a request that names none.
const DefaultModel = "simulated"

// Job is a request inside an engine, with the truth about it. Times count from Epoch.
type Job struct {
	Request
	// Tag belongs to the Observer.
	Tag any

	Engine int // index of the engine that serves it
	Cached int // prompt tokens that were not computed
	// Queue and Prefill are known from the first token on.
	Queue, Prefill time.Duration
	// First and Last are when those tokens were sent.
	First, Last time.Duration
	Preemptions int
	GapsMS      []float64

	ready     time.Duration // when its remote prefill ends
	scheduled time.Duration
	admitted  bool
	stepShare float64 // tokens in a step without speculation
	computed  int     // tokens in the KV cache
	backlog   int     // tokens to compute before it can decode
	chunk     int     // those of them in the current step
	generated int
	credit    float64 // a fraction of a token
	events    float64 // sent so far

	unsentEvents float64
	unsentTokens int
	inOutbox     bool
}

// bytesPerToken is typical of English text in a JSON body.
const bytesPerToken = 4

// Arrival describes the request as a live proxy knows it at t0.
func (j *Job) Arrival() traffic.Arrival {
	return traffic.Arrival{
		At: Epoch().Add(j.At), Model: j.Model, Operation: record.Chat,
		Stream: !j.Unstreamed, Choices: 1, Bytes: j.bytes(),
	}
}

func (j *Job) bytes() int64 { return int64(100 + bytesPerToken*j.Input) }

// Record describes an ended job as a proxy would, so with no phases.
func (j *Job) Record() *record.Record {
	rec := &record.Record{
		V: record.Version, Start: record.Time{Time: Epoch().Add(j.At)}, Model: j.Model, Operation: record.Chat,
		Stream: !j.Unstreamed, Status: 200, Choices: 1, Outcome: record.OK, RequestBytes: j.bytes(),
		InputTokens: new(int64(j.Input)), CachedTokens: new(int64(j.Cached)), OutputTokens: new(int64(j.Output)),
		TokenSource: record.TokensFromUsage, Duration: (j.Last - j.At).Seconds(),
	}
	if j.Unstreamed {
		return rec
	}
	rec.OutputEvents, rec.GapsMS = int64(j.events+0.5), j.GapsMS
	rec.TTFT, rec.Decode = record.Seconds(j.First-j.At), record.Seconds(j.Last-j.First)
	if rec.OutputEvents > 1 {
		rec.TPOT = new(*rec.Decode / float64(j.Output-1))
	}
	return rec
}

func (j *Job) done() bool { return j.generated >= j.Output }
