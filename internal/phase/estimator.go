// Package phase splits the wait for a first token into transit, model load, queue and prefill.
package phase

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/traffic"
)

// Estimator infers prefill time from the streams of one upstream. It is not
// safe for concurrent use.
type Estimator struct{}

// Request is the estimator's state for one request in flight.
type Request struct{}

// NewEstimator returns an estimator that has seen nothing.
func NewEstimator() *Estimator { return &Estimator{} }

// Begin notes a request at t0.
func (e *Estimator) Begin(traffic.Arrival) *Request { return &Request{} }

// Output notes a stream's progress. It takes constant time and does not allocate.
func (e *Estimator) Output(*Request, traffic.Output) {}

// End notes the end of a request, whatever its outcome, and gives its prefill
// time where there is evidence for one. The record holds no phases yet, so the
// estimate owes nothing to the server's report. Transit is the known part of
// TTFT that was spent outside the engine's queue and prefill, or 0.
func (e *Estimator) End(_ *Request, _ time.Time, _ *record.Record, _ time.Duration) (prefill time.Duration, ok bool) {
	return 0, false
}
