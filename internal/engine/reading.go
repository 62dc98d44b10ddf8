package engine

import "time"

// Figure is one quantity that an engine may publish.
type Figure uint8

// The gauges.
const (
	Running Figure = iota
	// Waiting is the requests that wait for room, and Deferred those that wait for something else, such as a KV transfer.
	Waiting
	Deferred
	// Scheduled is the batch, where Running also counts requests that wait.
	Scheduled
	// Paused is the requests that are preempted at present.
	Paused
	// CacheShare is the KV cache in use, from 0 to 1.
	CacheShare
	// CacheSize is the tokens that the KV cache can hold.
	CacheSize
	// DraftLength is the tokens that a step has given a stream of late, under speculation.
	DraftLength
	// AdaptersAt is the time at which Reading.Adapters was last true.
	AdaptersAt
	firstCounter
)

// The counters.
const (
	// DecodeSeconds sums the time that streams spent between their outputs, and Gaps counts those outputs.
	DecodeSeconds Figure = firstCounter + iota
	Gaps
	// TPOTSum and TPOTCount are a histogram of paces, whose sum is not a time that passed.
	TPOTSum
	TPOTCount
	OutputTokens
	// DecodedTokens counts tokens as they are made, where Gaps may leave some out.
	DecodedTokens
	// Steps counts the forward passes, some of them several times.
	Steps
	// PromptTokens includes CachedTokens. PrefilledTokens is only those that were computed.
	PromptTokens
	CachedTokens
	PrefilledTokens
	// CacheHits and CacheQueries count each attempt to schedule a request, so only their ratio is of use.
	CacheHits
	CacheQueries
	// PrefillSeconds is the engine's time in prefill.
	PrefillSeconds
	// PrefillSum sums each request's time from its first step to its first token.
	PrefillSum
	TTFTSum
	TTFTCount
	QueueSum
	QueueCount
	// Ended counts the requests that ran to their end; Errors and Throttled those that failed.
	Ended
	Errors
	Throttled
	Preemptions
	// TTFTWithin is the first of the buckets of TTFT, which have one figure for each of ttftBounds.
	TTFTWithin
	figureCount = TTFTWithin + ttftBuckets
)

// UnknownModel names the model of an engine whose metrics do not.
const UnknownModel = "unknown"

// Reading is what one engine said of one model at one moment.
type Reading struct {
	Engine *Engine
	Model  string
	// Role is prefill or decode, where the engine says that it does only one of them.
	Role string
	// Adapters names the LoRA adapters that last ran, in order and joined by commas.
	Adapters string

	// inferred is the part of Waiting that no gauge of a queue gave, and that may have ended.
	inferred float64
	values   [figureCount]float64
	// series counts those that each value is made of; 0 for a figure that is missing.
	series [figureCount]uint16
}

// Set gives a figure a value.
func (r *Reading) Set(figure Figure, value float64) {
	r.values[figure], r.series[figure] = value, max(r.series[figure], 1)
}

// Has says whether the engine gave a figure.
func (r *Reading) Has(figure Figure) bool { return r.series[figure] > 0 }

// Value is 0 for a figure that is missing.
func (r *Reading) Value(figure Figure) float64 { return r.values[figure] }

// waiting counts the requests that wait, for any reason.
func (r *Reading) waiting() float64 { return r.values[Waiting] + r.values[Deferred] }

// work counts the requests that the engine holds.
func (r *Reading) work() float64 { return r.values[Running] + r.waiting() }

// GivesPace says whether the reading has the counters that a pace takes.
func (r *Reading) GivesPace() bool {
	return r.Has(DecodeSeconds) && (r.Has(Gaps) || r.Has(OutputTokens)) || r.Has(TPOTSum) && r.Has(TPOTCount) && r.Has(OutputTokens)
}

// tpotIsPerToken tells the two kinds of TPOT histogram apart: one has a value for
// each token, which is the gap before it, and the other one for each request.
func (r *Reading) tpotIsPerToken() bool {
	if r.Has(OutputTokens) {
		return r.values[TPOTCount] > r.values[OutputTokens]/2
	}
	return r.Has(Ended) && r.values[TPOTCount] > 2*r.values[Ended]
}

// gapsFromTPOT is for engines whose TPOT histogram is of either kind, by version.
func gapsFromTPOT(r *Reading) {
	if !r.Has(DecodeSeconds) && r.Has(TPOTSum) && r.tpotIsPerToken() {
		r.values[DecodeSeconds] = r.values[TPOTSum]
		r.series[DecodeSeconds] = r.series[TPOTSum]
		r.values[Gaps] = r.values[TPOTCount]
		r.series[Gaps] = r.series[TPOTCount]
	}
}

// Scrape is all that one replica said at one moment.
type Scrape struct {
	At       time.Time
	Instance string
	// Hardware is the operator's name for what it runs on, if any.
	Hardware string
	Version  Version
	// Readings has one for each model, and at least one.
	Readings []Reading
	// Break means that its counters may not follow on from those of the scrape before.
	Break bool
}

// Has says whether the scrape has a reading of a model.
func (s *Scrape) Has(model string) bool {
	for i := range s.Readings {
		if s.Readings[i].Model == model {
			return true
		}
	}
	return false
}
