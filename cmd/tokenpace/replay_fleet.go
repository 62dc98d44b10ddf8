package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/requestlog"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// replayedChange is a line of --verdicts.
type replayedChange struct {
	verdict.Change
	Instance   string `json:"instance,omitempty"`
	Upstream   string `json:"upstream,omitempty"`
	BaselineID string `json:"baseline_id,omitempty"`
}

func (c *replayedChange) origin() requestlog.Origin {
	return requestlog.Origin{Instance: c.Instance, Upstream: c.Upstream, BaselineID: c.BaselineID}
}

// replayers replays each origin on its own.
type replayers struct {
	config verdict.PipelineConfig
	// onRecord gets each record at its end, with its phases replaced.
	onRecord func(*request.Record)
	byOrigin map[requestlog.Origin]*requestlog.Replayer
	changes  []replayedChange
}

// add starts a request. Records must come in order of start.
func (f *replayers) add(rec *request.Record) {
	origin := requestlog.OriginOf(rec)
	r := f.byOrigin[origin]
	if r == nil {
		r = requestlog.NewReplayer(verdict.NewPipeline(f.config))
		r.OnRecord = f.onRecord
		r.OnChange = func(change verdict.Change) {
			change.Time = change.Time.UTC()
			change.Evidence = episode.Evidence(&change.Finding, episode.Traffic, time.UTC)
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
