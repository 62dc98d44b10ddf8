package main

import (
	"cmp"
	"slices"

	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/logfile"
	"github.com/tokenpace/tokenpace/internal/pipeline"
	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/replay"
)

// replayedChange is a line of --verdicts.
type replayedChange struct {
	drift.Change
	Instance   string `json:"instance,omitempty"`
	Upstream   string `json:"upstream,omitempty"`
	BaselineID string `json:"baseline_id,omitempty"`
}

func (c *replayedChange) origin() logfile.Origin {
	return logfile.Origin{Instance: c.Instance, Upstream: c.Upstream, BaselineID: c.BaselineID}
}

// replayers replays each origin on its own.
type replayers struct {
	config pipeline.Config
	// onRecord gets each record at its end, with its phases replaced.
	onRecord func(*record.Record)
	byOrigin map[logfile.Origin]*replay.Replayer
	changes  []replayedChange
}

// add starts a request. Records must come in order of start.
func (f *replayers) add(rec *record.Record) {
	origin := logfile.OriginOf(rec)
	r := f.byOrigin[origin]
	if r == nil {
		r = replay.New(pipeline.New(f.config))
		r.OnRecord = f.onRecord
		r.OnChange = func(change drift.Change) {
			change.Time = change.Time.UTC()
			f.changes = append(f.changes, replayedChange{change, origin.Instance, origin.Upstream, origin.BaselineID})
		}
		f.byOrigin[origin] = r
	}
	r.Add(rec)
}

// finish ends the requests still in flight, and returns every change of state in order of time.
func (f *replayers) finish() []replayedChange {
	for _, r := range f.byOrigin {
		r.Finish()
	}
	slices.SortStableFunc(f.changes, func(a, b replayedChange) int {
		return cmp.Or(a.Time.Compare(b.Time), a.origin().Compare(b.origin()), cmp.Compare(a.Model, b.Model))
	})
	return f.changes
}
