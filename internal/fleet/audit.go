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
	"github.com/tokenpace/tokenpace/internal/node"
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
	// PaceChange is that of the window up to To; nil if it is not known.
	PaceChange *verdict.PaceChange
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

// History is what an audit has found.
type History struct {
	// Replicas are in order of instance and model.
	Replicas []Audited
	Outlook
	Warnings []string
}

// Audit judges stored history.
func Audit(ctx context.Context, client *promquery.Client, o AuditOptions) (*History, error) {
	a := &audit{
		AuditOptions: o, trackers: map[subject]*episode.Tracker{}, results: map[subject]*Audited{}, others: map[string]bool{},
	}
	a.Zone = cmp.Or(o.Zone, time.UTC)
	a.roster = New(Config{Detector: o.Detector, OnInterval: a.noteInterval, OnRetire: a.noteRetired}).NewRoster(keepBaselines)
	a.roster.OnArrive = func(r *Replica) bool {
		r.Hush() // nobody takes its changes
		return true
	}
	cursor := client.NewCursor()
	a.cursor = cursor
	if err := cursor.Read(ctx, o.From, o.To, a.observe, o.OnProgress); err != nil {
		return nil, err
	}
	history := &History{Outlook: a.finish()}
	switch {
	case len(a.results) == 0 && len(a.others) > 0:
		return nil, fmt.Errorf("no engine serves the model %q; there are: %s",
			o.Model, strings.Join(slices.Sorted(maps.Keys(a.others)), ", "))
	case len(a.results) == 0:
		return nil, cursor.NothingFound(o.From.In(a.Zone), o.To.In(a.Zone))
	}
	history.Warnings = append(cursor.TakeWarnings(), a.showHardware(ctx, client)...)
	for _, result := range a.results {
		history.Replicas = append(history.Replicas, *result)
	}
	slices.SortFunc(history.Replicas, func(a, b Audited) int {
		return cmp.Or(strings.Compare(a.Instance, b.Instance), strings.Compare(a.Model, b.Model))
	})
	return history, ctx.Err()
}

// subject names a model on a replica.
type subject struct{ instance, model string }

type audit struct {
	AuditOptions
	roster *Roster
	cursor *promquery.Cursor
	// contended has the episodes for which the hardware is worth a look.
	contended []contendedEpisode
	// trackers has one for each subject that is there.
	trackers map[subject]*episode.Tracker
	results  map[subject]*Audited
	// others are the models that AuditOptions.Model left out.
	others              map[string]bool
	sweptAt, lastScrape time.Time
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
	if scrape.At.Sub(a.sweptAt) >= time.Minute {
		a.sweptAt = scrape.At
		a.roster.Sweep(scrape.At, nil)
	}
	a.lastScrape = scrape.At
	a.roster.Enter(scrape).Observe(scrape)
}

func (a *audit) noteInterval(f *verdict.Finding, in *engine.Interval) {
	key, counts := subject{f.Instance, f.Model}, &in.Census.Models[0]
	if a.trackers[key] == nil {
		a.trackers[key] = &episode.Tracker{Instance: f.Instance, Source: episode.Engine, OnEnd: a.addEpisode}
	}
	a.trackers[key].AddRequests(in.To, f.Model, int64(in.Requests))
	a.trackers[key].Observe(in.To, f)
	if a.OnStep != nil {
		a.OnStep(Step{
			Instance: f.Instance, Model: f.Model, From: in.From, To: in.To,
			DecodeSeconds: counts.DecodeSeconds, Tokens: counts.DecodeTokens,
			Requests: in.Requests, TTFTSeconds: in.TTFTSeconds, TTFTCount: in.TTFTCount,
			QueueSeconds: counts.QueueSeconds, QueueCount: counts.Started, Running: in.Running, Waiting: in.Waiting,
			PaceChange: f.PaceChange,
		})
	}
}

func (a *audit) result(instance, model string) *Audited {
	key := subject{instance, model}
	if a.results[key] == nil {
		a.results[key] = &Audited{Instance: instance, Model: model}
	}
	return a.results[key]
}

func (a *audit) addEpisode(e episode.Episode) {
	result := a.result(e.Instance, e.Model)
	if e.State == verdict.Contended {
		a.contended = append(a.contended, contendedEpisode{result, len(result.Episodes), a.cursor.TargetOf(e.Instance)})
	}
	result.Episodes = append(result.Episodes, e)
}

// contendedEpisode is one of a result's episodes, and where its replica ran.
type contendedEpisode struct {
	result *Audited
	place  int
	target promquery.Target
}

func (c contendedEpisode) episode() *episode.Episode { return &c.result.Episodes[c.place] }

// showHardware adds to the longest contended episodes what the metrics of their GPUs and CPUs show.
func (a *audit) showHardware(ctx context.Context, client *promquery.Client) (warnings []string) {
	const most = 100 // each takes up to ten queries
	slices.SortStableFunc(a.contended, func(x, y contendedEpisode) int { return cmp.Compare(y.episode().Length(), x.episode().Length()) })
	if len(a.contended) > most {
		warnings = append(warnings,
			fmt.Sprintf("the hardware was looked at for the %d longest of %d contended episodes", most, len(a.contended)))
	}
	var err error
	for _, c := range a.contended[:min(len(a.contended), most)] {
		e := c.episode()
		var evidence node.Evidence
		if err == nil {
			evidence, err = client.Hardware(ctx, c.target, e.From, e.To)
		}
		e.Hardware = evidence.Clause(e.Cause == verdict.Stalled)
		if err != nil {
			e.Hardware = node.Unread
		}
		e.Word(episode.Engine)
	}
	if err != nil {
		warnings = append(warnings, node.Unread+": "+err.Error())
	}
	return warnings
}

// noteRetired keeps a model's last status. An episode that is open is lost with it.
func (a *audit) noteRetired(status *verdict.Status, health *engine.Health) {
	result := a.result(status.Instance, status.Model)
	result.Status = *status
	result.Engine = health.Engine
	result.Note = health.Detail
	key := subject{status.Instance, status.Model}
	if t := a.trackers[key]; t != nil {
		t.Keep(func(string) bool { return false })
		delete(a.trackers, key)
	}
}

// finish leaves the episodes open of the replicas that are there to the end of the history.
func (a *audit) finish() Outlook {
	// The range may run on past all the data.
	a.roster.Sweep(a.lastScrape, nil)
	outlook := a.roster.fleet.Outlook()
	a.roster.Sweep(a.To, nil)
	for _, t := range a.trackers {
		for _, e := range t.Ongoing() {
			a.addEpisode(e)
		}
	}
	clear(a.trackers)
	for r := range a.roster.Replicas {
		r.Retire()
	}
	return outlook
}
