// Package sim is a simulated inference engine with continuous batching. It
// gives ground truth where there is no GPU: in virtual time through Run and
// Cluster, and in real time over HTTP through Server.
package sim

import "time"

// Prefill is how an engine fits prompts in between decode steps.
type Prefill int

// The ways to prefill.
const (
	// Chunked fills each step's token budget with pieces of prompts, beside the decoding streams.
	Chunked Prefill = iota
	// Whole runs entire prompts in steps of their own, while every stream waits.
	Whole
	// Remote prefills on other machines, so that streams never feel it.
	Remote
)

// Config describes one engine. Only Steps is required.
type Config struct {
	Steps   StepModel
	Prefill Prefill
	// Budget bounds the tokens in a step; 0 means 2,048. A Whole step takes at least one prompt.
	Budget int
	// PlansAhead picks each step's prompts while the step before it runs, as vLLM's
	// asynchronous scheduler does. Their prefill counts from then. Coarse then skips no steps.
	PlansAhead bool
	// Slots bounds the running requests; 0 means no limit.
	Slots int
	// KVTokens bounds their context; 0 means no limit. Past it, the newest
	// request is preempted and later computed again.
	KVTokens int
	// PrefixCache skips the prefill of a Request.Prefix that the engine has seen.
	PrefixCache bool
	// Draft is the number of tokens that speculative decoding proposes in a
	// step, and Accept the chance of each once those before it are accepted.
	Draft  int
	Accept float64
	// Accepting, if set, gives Accept for each step that starts at the given time.
	Accepting func(at time.Duration) float64
	// Noise is the standard deviation of a step's time, as a share of it.
	Noise float64
	// FlushEvery holds tokens back and sends them on a timer; 0 sends them at once.
	FlushEvery time.Duration
	// ModelPace multiplies the time per token of the named models, by 1 or more.
	ModelPace map[string]float64
	// Slowdown, if set, multiplies the time of each step that starts at the given time.
	Slowdown func(at time.Duration) float64
	// Frozen is a time in which the engine hangs: a step that would end within it ends with it.
	Frozen [2]time.Duration
	// HeldSlots, if set, is the number of Slots taken by a tenant that costs no step time.
	HeldSlots func(at time.Duration) int

	// Coarse skips over runs of identical steps and sums each stream's progress
	// up just before every whole second. First and last tokens keep their own
	// times, which FlushEvery then does not delay.
	Coarse bool
	// KeepGaps fills Job.GapsMS, unless Coarse.
	KeepGaps bool
	Seed     uint64
}

// During gives a function of time for Config that is inside in [from, to) and outside otherwise.
func During[T any](from, to time.Duration, inside, outside T) func(time.Duration) T {
	return func(at time.Duration) T {
		if at >= from && at < to {
			return inside
		}
		return outside
	}
}

// Epoch is the wall-clock time at which virtual time starts: a Monday's midnight.
func Epoch() time.Time { return time.Unix(1767571200, 0).UTC() }
