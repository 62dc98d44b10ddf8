package request

import (
	"cmp"
	"time"
)

//go:generate go run github.com/tinylib/msgp@v1.6.5 -o engine_msgpack.go -io=false -tests=false
//msgp:tuple EngineReading

// EngineReading is what the engine's own metrics said of a stretch of time, for all of its requests.
// A nil field, or a count of 0, is one that the engine does not give.
type EngineReading struct {
	// Name is the kind of server.
	Name string `json:"name,omitempty"`
	// At is the end of the stretch, and Seconds its length.
	At      time.Time `json:"-" msg:"-"`
	Seconds float64   `json:"seconds"`
	// Progressed means that the engine has counted some work.
	Progressed bool `json:"-" msg:"-"`
	// Restarted means that its counters have begun anew.
	Restarted bool `json:"restarted,omitempty"`

	// Running and Waiting are as at its end. Waiting leaves out the Deferred, which wait for something other than room.
	Running float64  `json:"running_requests"`
	Waiting *float64 `json:"waiting_requests,omitempty"`
	// Deferred and CacheUse are means.
	Deferred *float64 `json:"deferred_requests,omitempty"`
	CacheUse *float64 `json:"kv_cache_usage_ratio,omitempty"`

	// The rest are increases. Prompts had PromptTokens, of which the prefix cache held CachedTokens.
	Preemptions  *float64 `json:"preemptions,omitempty"`
	Prompts      float64  `json:"prompts,omitempty"`
	PromptTokens float64  `json:"prompt_tokens,omitempty"`
	CachedTokens float64  `json:"cached_tokens,omitempty"`
	// Steps counts each stream's decode steps, which gave StepTokens.
	Steps      float64 `json:"steps,omitempty"`
	StepTokens float64 `json:"step_tokens,omitempty"`
	// TTFT sums the times of FirstTokens requests, and Prefill those of Prefills.
	FirstTokens float64 `json:"first_tokens,omitempty"`
	TTFT        float64 `json:"ttft_seconds,omitempty"`
	Prefills    float64 `json:"prefills,omitempty"`
	Prefill     float64 `json:"prefill_seconds,omitempty"`
}

// Join gives the reading of both stretches, of which later follows r. Neither is changed.
func (r *EngineReading) Join(later *EngineReading) *EngineReading {
	both := *later
	both.Seconds += r.Seconds
	both.Restarted = r.Restarted || later.Restarted
	mean := func(first, second *float64) *float64 {
		if first == nil || second == nil || both.Seconds == 0 {
			return cmp.Or(second, first)
		}
		return new((*first*r.Seconds + *second*later.Seconds) / both.Seconds)
	}
	both.Deferred = mean(r.Deferred, later.Deferred)
	both.CacheUse = mean(r.CacheUse, later.CacheUse)
	if r.Preemptions != nil {
		both.Preemptions = new(*r.Preemptions + Value(later.Preemptions))
	}
	both.Prompts += r.Prompts
	both.PromptTokens += r.PromptTokens
	both.CachedTokens += r.CachedTokens
	both.Steps += r.Steps
	both.StepTokens += r.StepTokens
	both.FirstTokens += r.FirstTokens
	both.TTFT += r.TTFT
	both.Prefills += r.Prefills
	both.Prefill += r.Prefill
	return &both
}
