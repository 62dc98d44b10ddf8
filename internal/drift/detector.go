// Package drift judges whether a server is overbooked, and by whose load.
package drift

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/traffic"
)

// Detector watches the requests to one upstream. It is not safe for concurrent use.
type Detector struct{}

// Request is the detector's state for one request in flight.
type Request struct{}

// Baselines is everything that a detector has learned, in a form that can be stored.
type Baselines struct{}

// New returns a detector that has seen nothing.
func New(Config) *Detector { return &Detector{} }

// Admit starts judging a model, from its kept baseline if it has one. Requests
// for other models count as load only. A model is admitted at its first output
// or ok end, so after that request's Begin.
func (d *Detector) Admit(string) {}

// Forget stops judging a model. A well-sampled baseline is kept for its return.
func (d *Detector) Forget(string) {}

// SetLimits replaces the default limits and those of single models.
func (d *Detector) SetLimits(Limits, map[string]Limits) {}

// Begin notes a request at t0.
func (d *Detector) Begin(traffic.Arrival) *Request { return &Request{} }

// Output notes a stream's progress. It takes constant time and does not allocate.
func (d *Detector) Output(*Request, traffic.Output) {}

// Held says that a stream is waiting for its client, so that its silence until
// its next Output is not the server's.
func (d *Detector) Held(*Request) {}

// End notes the end of a request, whatever its outcome. The record holds its phases, if any.
func (d *Detector) End(*Request, time.Time, *record.Record) {}

// Starved sets aside a time in which the sidecar did not run. It is called
// before the next Tick, but maybe after some Outputs, which are then Disturbed.
func (d *Detector) Starved(_, _ time.Time) {}

// Engine notes a reading of the engine's own gauges.
func (d *Detector) Engine(traffic.Engine) {}

// Tick judges every model. It is called each second, with longer gaps while
// nothing is in flight or the process is paused.
func (d *Detector) Tick(time.Time) []Change { return nil }

// Status describes each admitted model, in order of name.
func (d *Detector) Status() []Status { return nil }

// Baselines returns a copy of what has been learned.
func (d *Detector) Baselines() Baselines { return Baselines{} }

// Restore takes over stored baselines and returns the names of their models.
func (d *Detector) Restore(Baselines) []string { return nil }

// Reset drops every baseline.
func (d *Detector) Reset(time.Time) {}
