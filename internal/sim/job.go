package sim

import (
	"net/http"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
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
	// Deferral is a wait before it may be scheduled, as for a KV transfer. Remote prefill ignores it.
	Deferral time.Duration
	// Tenant, if set, is the value of its label of that name.
	Tenant string
	// Unstreamed requests have no outputs, only an end.
	Unstreamed bool
	// Hidden requests load the engine and never reach the Observer.
	Hidden bool
	// Choices is the n that the client asks for. Others holds the tokens of each
	// choice after the first, and is empty for a server that ignores n.
	Choices int
	Others  []int
	// Hold is how the server keeps the first Held tokens off the wire. The
	// Observer still gets them when they are made; package tap shows the wire.
	Hold Hold
	Held int
	// Refusal, if not 0, is the HTTP status that answers the request at once.
	Refusal int
}

// Hold is a way in which tokens are made while nothing is shown.
type Hold int

// The ways to hold output.
const (
	NotHeld Hold = iota
	// WholeCall sends nothing until a tool call is complete, as Ollama does. Held is not read.
	WholeCall
	// CallName sends a role with the first token, then nothing until the tool's name is complete, as vLLM does.
	CallName
	// StopString sends an empty text for each held token, and stays that far behind, as vLLM does.
	StopString
	// Reasoning sends a role on arrival, and never the held tokens. Usage does not count them apart.
	Reasoning
)

// DefaultModel is the model of a request that names none.
const DefaultModel = "simulated"

// Job is a request inside an engine, with the truth about it. Times count from Epoch.
type Job struct {
	Request
	// Tag belongs to the Observer.
	Tag any

	// Lead is the job of the request's first choice, which may be this one. Only
	// Observer.Output sees the others.
	Lead   *Job
	Choice int

	Engine int // index of the engine that serves it
	Cached int // prompt tokens that were not computed
	// Queue and Prefill are known from the first token on.
	Queue, Prefill time.Duration
	// First and Last are when those tokens were sent.
	First, Last time.Duration
	Preemptions int
	// CausedStall is the time that its prompt has added to other streams' steps, summed over them.
	CausedStall time.Duration
	GapsMS      []float64

	unfinished int // choices, in the Lead

	firstMade, lastMade time.Duration // its tokens, before any timer

	ready     time.Duration // when its remote prefill, or its deferral, ends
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
func (j *Job) Arrival() request.Arrival {
	return request.Arrival{
		At: Epoch().Add(j.At), Model: j.Model, Operation: request.Chat,
		Stream: !j.Unstreamed, Choices: max(j.Choices, 1), Bytes: j.bytes(),
		MayHold: j.Hold == WholeCall || j.Hold == CallName,
	}
}

func (j *Job) bytes() int64 { return int64(100 + bytesPerToken*j.Input) }

// Record describes an ended job as a proxy would, so with no phases. It knows
// nothing of Hold and Others.
func (j *Job) Record() *request.Record {
	rec := &request.Record{
		V: request.Version, Start: request.Time{Time: Epoch().Add(j.At)}, Model: j.Model, Operation: request.Chat,
		Stream: !j.Unstreamed, Status: 200, Choices: 1, Outcome: request.OK, RequestBytes: j.bytes(),
		InputTokens: new(int64(j.Input)), CachedTokens: new(int64(j.Cached)), OutputTokens: new(int64(j.Output)),
		TokenSource: request.TokensFromUsage, Duration: (j.Last - j.At).Seconds(),
	}
	if j.Tenant != "" {
		rec.Labels = map[string]string{"tenant": j.Tenant}
	}
	if j.Refusal != 0 {
		rec.Status, rec.Outcome = j.Refusal, request.Error
		if j.Refusal == http.StatusTooManyRequests {
			rec.Outcome = request.Throttled
		}
		rec.InputTokens = nil
		rec.CachedTokens = nil
		rec.OutputTokens = nil
		rec.TokenSource = ""
		return rec
	}
	if j.Unstreamed {
		return rec
	}
	rec.OutputEvents, rec.GapsMS = int64(j.events+0.5), j.GapsMS
	rec.TTFT = request.Seconds(j.First - j.At)
	rec.Decode = request.Seconds(j.Last - j.First)
	if rec.OutputEvents > 1 {
		rec.TPOT = new(*rec.Decode / float64(j.Output-1))
	}
	return rec
}

func (j *Job) done() bool { return j.generated >= j.Output }
