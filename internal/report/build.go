package report

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/requestlog"
	"github.com/tokenpace/tokenpace/internal/ui"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// maxPeriods bounds the points of a chart over time.
const maxPeriods = 200

// The values of Options.By that are not the name of a label.
const (
	ByInstance   = "instance"
	ByBaselineID = "baseline_id"
	// ByUpstream compares addresses, and splits no further, even where replicas share an address.
	ByUpstream = "upstream"
)

// Options say what to report.
type Options struct {
	Detector verdict.Config
	// FixedWindow keeps the detector's window. Otherwise it follows the data.
	FixedWindow bool
	Zone        *time.Location
	// Model, Upstream (a host, with or without its port), Since and Until, where set, keep only
	// their requests. The others still count as load, and towards the usual pace.
	Model, Upstream string
	Since, Until    time.Time
	// By splits each group. Without it, sidecars that each call their own server by one loopback address are split by instance.
	By                string
	ITLWithFirstToken bool
	// GroupsOnly saves the time of judging.
	GroupsOnly bool
}

func (o *Options) keepsServer(model, upstream string) bool {
	rest, sameStart := strings.CutPrefix(upstream, o.Upstream)
	sameUpstream := sameStart && (rest == "" || rest[0] == ':')
	return (o.Model == "" || o.Model == model) && (o.Upstream == "" || sameUpstream)
}

func (o *Options) keepsTime(start time.Time) bool {
	return !start.Before(o.Since) && (o.Until.IsZero() || start.Before(o.Until))
}

func (o *Options) keeps(rec *request.Record) bool {
	return o.keepsServer(rec.Model, rec.Upstream) && o.keepsTime(rec.Start.Time)
}

func isLabel(by string) bool {
	return by != "" && by != ByInstance && by != ByBaselineID && by != ByUpstream
}

// Build reads the logs and sums them up.
func Build(ctx context.Context, source requestlog.Source, options Options) (*Report, error) {
	survey := newSurvey(&options)
	sorted, err := source.Sort(ctx, survey.keep)
	if err != nil {
		return nil, err
	}
	defer sorted.Close()
	if err := survey.check(); err != nil {
		return nil, err
	}
	r := newReport(&options, survey.kept.Interval)
	groups := survey.groups(r)
	var judges judges
	if !options.GroupsOnly {
		judges = survey.judges(r.step)
	}
	err = judges.run(ctx, sorted, "judging", func(e *entry) {
		if options.keeps(&e.Record) {
			groups.add(e)
		}
	})
	if err != nil {
		return nil, err
	}
	r.Input = sorted.Summary
	for _, t := range groups.tallies {
		r.Groups = append(r.Groups, t.finish())
	}
	if groups.pools != nil {
		r.setPools(groups.pools)
	}
	if again := judges.startOver(judges.replicas(survey.models)); len(again) > 0 {
		if err := again.run(ctx, sorted, "judging again", func(*entry) {}); err != nil {
			return nil, err
		}
	}
	replicas := judges.replicas(survey.models)
	r.Outlook = outlookOf(replicas, judges.leastWindow())
	groups.setProfiles(survey, replicas)
	var unjudged int64
	for _, j := range judges {
		unjudged += j.conclude(r, survey.models)
	}
	if unjudged > 0 {
		r.Warnings = append(r.Warnings, requestlog.UnjudgedWarning(unjudged))
	}
	if survey.uncounted > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf(
			"the logs have more than %d combinations of model, server and label, which is the limit; "+
				"%d requests to the rest have no verdict",
			maxCensus, survey.uncounted))
	}
	if err := r.gatherEvidence(ctx, sorted, &options, groups); err != nil {
		return nil, err
	}
	r.finish()
	return r, nil
}

func newReport(options *Options, span Interval) *Report {
	limits := options.Detector.Limits
	r := &Report{
		TimeZone:      options.Zone.String(),
		TTFTObjective: limits.Objective.TTFT.Seconds(), TPOTObjective: limits.Objective.TPOT.Seconds(),
		PromisedPace: cmp.Or(limits.PinnedTPOT, limits.Objective.TPOT).Seconds(),
		Groups:       []*Group{}, Servers: []*Server{}, Episodes: []Episode{}, Incidents: []episode.Incident{}, byAsked: options.By != "",
		zone: options.Zone, limits: limits, step: periodFor(span.Length()),
	}
	r.setSpan(span)
	return r
}

func (r *Report) setSpan(span Interval) {
	r.From, r.To = span.From.In(r.zone), span.To.In(r.zone)
	if r.zone == time.Local {
		// The reader of a report may be somewhere else.
		r.TimeZone = r.From.Format("the local zone, UTC-07:00 at the start")
	}
}

func (r *Report) setPools(tallies map[Key]*tally) {
	for _, t := range tallies {
		t.group.pooled = true
		r.pools = append(r.pools, t.finish())
	}
	slices.SortFunc(r.pools, func(a, b *Group) int { return ui.CompareNames(a.Model, b.Model) })
}

// finish orders and words what has been gathered.
func (r *Report) finish() {
	slices.SortFunc(r.Groups, func(a, b *Group) int {
		if r.By == ByBaselineID {
			return cmp.Or(a.whole().compare(b.whole()), a.From.Compare(b.From), a.compare(b.Key))
		}
		return a.compare(b.Key)
	})
	slices.SortFunc(r.Servers, func(a, b *Server) int { return a.at().compare(b.at()) })
	instances := map[string]string{}
	for _, s := range r.Servers {
		other, seen := instances[s.Upstream]
		r.severalInstances = r.severalInstances || seen && other != s.Instance
		instances[s.Upstream] = s.Instance
	}
	slices.SortFunc(r.Episodes, func(a, b Episode) int {
		return cmp.Or(a.From.Compare(b.From), a.at().compare(b.at()), cmp.Compare(a.State, b.State))
	})
	for i := range r.Episodes {
		e := &r.Episodes[i]
		e.Episode = e.In(r.zone)
		e.Word(e.Source)
	}
	r.joinIncidents()
	for i := range r.Rollouts {
		r.Rollouts[i].At = r.Rollouts[i].At.In(r.zone)
	}
	for i := range r.Sizings {
		r.Sizings[i].BusiestHour = r.Sizings[i].BusiestHour.In(r.zone)
	}
	for i := range r.Stallers {
		r.Stallers[i].Start = r.Stallers[i].Start.In(r.zone)
	}
	if (r.By != "" || r.byAsked) && r.Prometheus == "" {
		r.compareParts()
	}
	r.Findings = r.findings()
}

// addEpisode adds the part of a server's episode that lies in the time asked for.
func (r *Report) addEpisode(e Episode, s *Server, options *Options) {
	if e.To.Before(options.Since) || e.To.Equal(options.Since) || !options.Until.IsZero() && !e.From.Before(options.Until) {
		return
	}
	if e.From.Before(options.Since) {
		e.From = options.Since
	}
	if !options.Until.IsZero() && e.To.After(options.Until) {
		e.To, e.Ongoing, e.EndedBy = options.Until, true, ""
	}
	e.Instance = s.Instance
	e.Upstream = s.Upstream
	e.BaselineID = s.BaselineID
	if usual := request.Value(s.UsualPace); usual > 0 && e.Pace > 0 {
		e.DriftRatio = new(e.Pace / usual)
	}
	r.Episodes = append(r.Episodes, e)
}

func (at modelAt) compare(other modelAt) int {
	return cmp.Or(cmp.Compare(at.model, other.model), at.Compare(other.Origin))
}

func periodFor(span time.Duration) time.Duration {
	for _, seconds := range []time.Duration{2, 5, 15, 60, 300, 900, 1800, 3600, 7200, 21600} {
		if span < maxPeriods*seconds*time.Second {
			return seconds * time.Second
		}
	}
	return (span/maxPeriods/day + 1) * day
}
