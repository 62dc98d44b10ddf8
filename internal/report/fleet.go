package report

import (
	"cmp"
	"slices"

	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/logfile"
	"github.com/tokenpace/tokenpace/internal/pipeline"
	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/replay"
)

// Verdict is a change of state at one origin.
type Verdict struct {
	drift.Change
	logfile.Origin
}

// Fleet replays each origin on its own, as each sidecar saw only its own traffic.
type Fleet struct {
	config    pipeline.Config
	onRecord  func(*record.Record)
	replayers map[logfile.Origin]*replay.Replayer
	verdicts  []Verdict
}

// NewFleet returns a fleet that passes each record to onRecord at its end, with its phases replaced.
func NewFleet(config pipeline.Config, onRecord func(*record.Record)) *Fleet {
	return &Fleet{config: config, onRecord: onRecord, replayers: map[logfile.Origin]*replay.Replayer{}}
}

// Add starts a request. Records must come in order of start.
func (f *Fleet) Add(rec *record.Record) {
	origin := logfile.OriginOf(rec)
	r := f.replayers[origin]
	if r == nil {
		r = replay.New(pipeline.New(f.config))
		r.OnRecord = f.onRecord
		r.OnChange = func(change drift.Change) {
			change.Time = change.Time.UTC()
			f.verdicts = append(f.verdicts, Verdict{change, origin})
		}
		f.replayers[origin] = r
	}
	r.Add(rec)
}

// Finish ends the requests still in flight, and returns every change of state in order of time.
func (f *Fleet) Finish() []Verdict {
	for _, r := range f.replayers {
		r.Finish()
	}
	SortVerdicts(f.verdicts)
	return f.verdicts
}

// SortVerdicts puts changes in order of time, and those of one second in a fixed order.
func SortVerdicts(verdicts []Verdict) {
	slices.SortStableFunc(verdicts, func(a, b Verdict) int {
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Upstream, b.Upstream), cmp.Compare(a.Origin.Instance, b.Origin.Instance), cmp.Compare(a.Model, b.Model))
	})
}
