package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/engine"
	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/promquery"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// keepBaselines is how long an audit remembers the baselines of a replica that has gone.
const keepBaselines = 24 * time.Hour

// Step is what one model of one replica did between two scrapes. A figure that the engine does not give is 0.
type Step struct {
	Instance, Model string
	From, To        time.Time
	// The pace is DecodeSeconds over Tokens.
	DecodeSeconds, Tokens float64
	// These are increases.
	Requests, TTFTSeconds, TTFTCount, QueueSeconds, QueueCount float64
	// These are means.
	Running, Waiting float64
}

// Audited is what history shows of one model of one replica.
type Audited struct {
	Instance, Model, Engine string
	// Status is that at its last scrape.
	Status   verdict.Status
	Episodes []episode.Episode
	// Note is what to know of its verdicts, such as why it has no pace.
	Note string
}

// AuditOptions say what to audit.
type AuditOptions struct {
	From, To time.Time
	Detector verdict.Config
	// Zone is that of the times in sentences; nil for UTC.
	Zone *time.Location
	// Model, if set, is the only one.
	Model string
	// OnStep, if set, gets each step, in order of time for each replica.
	OnStep func(Step)
	// OnProgress, if set, gets the share of the time that has been read.
	OnProgress func(share float64)
}

// Audit judges stored history, in order of instance and model.
func Audit(ctx context.Context, client *promquery.Client, o AuditOptions) (replicas []Audited, warnings []string, err error) {
	a := &audit{AuditOptions: o, present: map[string]*auditedReplica{}, results: map[[2]string]*Audited{}, others: map[string]bool{}}
	a.fleet = New(Config{Detector: o.Detector, OnInterval: a.noteInterval})
	a.Zone = cmp.Or(o.Zone, time.UTC)
	cursor := client.NewCursor()
	if err := cursor.Read(ctx, o.From, o.To, a.observe, o.OnProgress); err != nil {
		return nil, nil, err
	}
	for _, r := range a.present {
		a.close(r, o.To.Sub(r.seen) <= promquery.Patience(r.interval))
	}
	switch {
	case len(a.results) == 0 && len(a.others) > 0:
		return nil, nil, fmt.Errorf("no engine serves the model %q; there are: %s", o.Model, strings.Join(slices.Sorted(maps.Keys(a.others)), ", "))
	case len(a.results) == 0:
		return nil, nil, cursor.NothingFound(o.From.In(a.Zone), o.To.In(a.Zone))
	}
	for _, result := range a.results {
		replicas = append(replicas, *result)
	}
	slices.SortFunc(replicas, func(a, b Audited) int {
		return cmp.Or(strings.Compare(a.Instance, b.Instance), strings.Compare(a.Model, b.Model))
	})
	return replicas, cursor.TakeWarnings(), nil
}

type audit struct {
	AuditOptions
	fleet   *Fleet
	present map[string]*auditedReplica
	results map[[2]string]*Audited
	// others are the models that AuditOptions.Model left out.
	others  map[string]bool
	sweptAt time.Time
}

type auditedReplica struct {
	*Replica
	tracker  episode.Tracker
	seen     time.Time
	interval time.Duration
}

func (a *audit) observe(scrape *engine.Scrape) {
	scrape.At = scrape.At.In(a.Zone)
	scrape.Readings = slices.DeleteFunc(scrape.Readings, func(r engine.Reading) bool {
		if a.Model != "" && r.Model != a.Model {
			a.others[r.Model] = true
			return true
		}
		return false
	})
	if len(scrape.Readings) == 0 {
		return
	}
	a.sweep(scrape.At)
	r := a.replica(scrape.Instance)
	// Whatever a model has shown is noted before it leaves.
	if r.isGone(scrape.At) || slices.ContainsFunc(r.models, func(m *model) bool { return !scrape.Has(m.name) }) {
		a.close(r, false)
	}
	if !r.seen.IsZero() {
		r.interval = scrape.At.Sub(r.seen)
	}
	r.seen = scrape.At
	r.Observe(scrape)
}

// isGone says whether a replica has been silent for longer than a restart takes.
func (r *auditedReplica) isGone(now time.Time) bool {
	const restart = 5 * time.Minute
	return len(r.models) > 0 && now.Sub(r.seen) > max(restart, promquery.Patience(r.interval))
}

func (a *audit) sweep(now time.Time) {
	if now.Sub(a.sweptAt) < time.Minute {
		return
	}
	a.sweptAt = now
	for instance, r := range a.present {
		if r.isGone(now) {
			a.close(r, false)
		}
		if now.Sub(r.seen) > keepBaselines {
			delete(a.present, instance)
		}
	}
}

func (a *audit) replica(instance string) *auditedReplica {
	if r := a.present[instance]; r != nil {
		return r
	}
	r := &auditedReplica{Replica: a.fleet.Replica(instance, a.From)}
	r.Hush()
	r.tracker = episode.Tracker{Instance: instance, Source: episode.Engine, OnEnd: a.addEpisode}
	a.present[instance] = r
	return r
}

func (a *audit) noteInterval(f *verdict.Finding, in *engine.Interval) {
	tracker, counts := &a.present[f.Instance].tracker, &in.Census.Models[0]
	tracker.AddRequests(in.To, f.Model, int64(in.Requests))
	tracker.Observe(in.To, f)
	if a.OnStep != nil {
		a.OnStep(Step{
			Instance: f.Instance, Model: f.Model, From: in.From, To: in.To, DecodeSeconds: counts.DecodeSeconds, Tokens: counts.DecodeTokens,
			Requests: in.Requests, TTFTSeconds: in.TTFTSeconds, TTFTCount: in.TTFTCount,
			QueueSeconds: counts.QueueSeconds, QueueCount: counts.Started, Running: in.Running, Waiting: in.Waiting,
		})
	}
}

func (a *audit) result(instance, model string) *Audited {
	key := [2]string{instance, model}
	if a.results[key] == nil {
		a.results[key] = &Audited{Instance: instance, Model: model}
	}
	return a.results[key]
}

func (a *audit) addEpisode(e episode.Episode) {
	result := a.result(e.Instance, e.Model)
	result.Episodes = append(result.Episodes, e)
}

// close notes a replica's last status and retires it. Its open episodes end, unless it was there to the end of the history.
func (a *audit) close(r *auditedReplica, toTheEnd bool) {
	health := r.Health()
	for _, status := range r.statuses() {
		result := a.result(status.Instance, status.Model)
		result.Status, result.Engine, result.Note = status, health.Engine, health.Detail
	}
	if toTheEnd {
		for _, e := range r.tracker.Ongoing() {
			a.addEpisode(e)
		}
	} else {
		r.tracker.Keep(func(string) bool { return false })
	}
	r.Retire()
}
