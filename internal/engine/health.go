package engine

import (
	"errors"
	"net/http"
	"time"

	"github.com/tokenpace/tokenpace/exporter/labels"
)

// Condition says whether an engine's metrics can be read.
type Condition string

// The conditions.
const (
	// Pending is a target that has not been asked yet.
	Pending Condition = "pending"
	Up      Condition = "up"
	Down    Condition = "down"
	// Slow gave no whole answer in time.
	Slow Condition = "slow"
	// Huge has a page that is too large to read.
	Huge Condition = "huge"
	// Unknown answers, but with no metrics of a known engine.
	Unknown Condition = "unknown"
)

// Gauges is an engine's load, over all its models. A nil field is one that it does not give.
type Gauges struct {
	Running      *float64 `json:"running_requests,omitempty"`
	Waiting      *float64 `json:"waiting_requests,omitempty"`
	KVCacheUsage *float64 `json:"kv_cache_usage_ratio,omitempty"`
	// Preemptions counts those since the first reading.
	Preemptions *float64 `json:"-"`
}

// Health is how the latest reading of an engine went.
type Health struct {
	Instance  string    `json:"instance"`
	Engine    string    `json:"engine,omitempty"`
	Condition Condition `json:"condition"`
	// Detail says why it is not up, or what to know of its verdicts.
	Detail string    `json:"detail,omitempty"`
	Since  time.Time `json:"since"`
	Gauges

	preempted, paused *float64
	// answered means that a reading failed for the page's sake, and not the server's.
	answered bool
}

// NoteReadings notes a scrape that went well.
func (h *Health) NoteReadings(at time.Time, readings []Reading) {
	h.set(at, Up, readings[0].Engine.Note)
	h.Engine = readings[0].Engine.Name
	h.Running = total(readings, Running)
	h.Waiting = total(readings, Waiting)
	if deferred := total(readings, Deferred); deferred != nil && h.Waiting != nil {
		*h.Waiting += *deferred
	}
	h.KVCacheUsage = total(readings, CacheShare)
	preempted := total(readings, Preemptions)
	paused := total(readings, Paused)
	added := 0.0
	switch {
	case preempted == nil && paused == nil:
		return
	case preempted != nil && h.preempted != nil:
		added = *preempted - *h.preempted
		if added < 0 {
			added = *preempted // the engine restarted
		}
	case paused != nil && h.paused != nil:
		added = max(*paused-*h.paused, 0)
	}
	if h.Preemptions != nil {
		added += *h.Preemptions
	}
	h.Preemptions, h.preempted, h.paused = &added, preempted, paused
}

// NoteFailure notes a scrape that gave no reading.
func (h *Health) NoteFailure(at time.Time, err error) {
	condition := conditionOf(err)
	detail := "Cannot read its metrics: " + labels.Clean(err.Error()) + "."
	if condition == Unknown {
		detail += " llama.cpp needs --metrics, SGLang --enable-metrics, and TensorRT-LLM enable_iter_perf_stats; Ollama has no metrics. " +
			"A router's page gives no pace: read the engines behind it."
	}
	h.set(at, condition, detail)
	status, isStatus := errors.AsType[statusError](err)
	h.answered = condition == Huge || condition == Unknown || isStatus && status < http.StatusBadGateway
	h.Running, h.Waiting, h.KVCacheUsage = nil, nil, nil
}

// Unreachable says whether the server itself is down. One that is slow to answer is so only once that has lasted.
func (h *Health) Unreachable(lasted bool) bool {
	return !h.answered && (h.Condition == Down || h.Condition == Slow && lasted)
}

func (h *Health) set(at time.Time, condition Condition, detail string) {
	h.Detail = detail
	if condition != h.Condition {
		h.Condition, h.Since = condition, at
	}
}

func conditionOf(err error) Condition {
	switch {
	case errors.Is(err, errSlow):
		return Slow
	case errors.Is(err, errHuge):
		return Huge
	case errors.Is(err, errNoEngine), errors.Is(err, statusError(http.StatusNotFound)),
		errors.Is(err, statusError(http.StatusNotImplemented)):
		return Unknown
	}
	return Down
}

// total is a figure over all models; nil if none has it.
func total(readings []Reading, figure Figure) *float64 {
	sum, found := 0.0, false
	for i := range readings {
		r := &readings[i]
		found = found || r.Has(figure)
		if figure == CacheShare {
			sum = max(sum, r.Value(figure))
		} else {
			sum += r.Value(figure)
		}
	}
	if !found {
		return nil
	}
	return &sum
}
