package report

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/labels"
	"github.com/tokenpace/tokenpace/internal/logfile"
	"github.com/tokenpace/tokenpace/internal/pipeline"
	"github.com/tokenpace/tokenpace/internal/record"
)

const (
	// maxGroups bounds memory. The least used of any more are reported together, as labels.Other.
	maxGroups = 64
	// maxCensus bounds the names that are counted to choose those groups.
	maxCensus = 20000
	// maxPeriods bounds the points of a chart over time.
	maxPeriods = 100
)

// Options say what to report.
type Options struct {
	Detector drift.Config
	Zone     *time.Location
	// Model and Upstream (a host, with or without its port), where set, keep only their requests. The others still count as load.
	Model, Upstream   string
	ITLWithFirstToken bool
	// SkipEpisodes saves the time of a replay.
	SkipEpisodes bool
}

// Build reads the logs and sums them up.
func Build(ctx context.Context, source logfile.Source, options Options) (*Report, error) {
	limits := options.Detector.Limits
	b := &builder{Options: options, census: map[Key]*int64{}, lastSeen: map[modelAt]time.Time{}, report: &Report{
		TimeZone:      options.Zone.String(),
		TTFTObjective: limits.Objective.TTFT.Seconds(), TPOTObjective: limits.Objective.TPOT.Seconds(),
		PromisedPace: cmp.Or(limits.PinnedTPOT, limits.Objective.TPOT).Seconds(),
	}}
	config := pipeline.DefaultConfig()
	config.Drift, config.VerdictsOnly = options.Detector, true
	b.judge = newJudge(config)
	sorted, err := source.Sort(ctx, b.survey)
	if err != nil {
		return nil, err
	}
	defer sorted.Close()
	err = sorted.Each(ctx, "replaying", b.add)
	b.report.Input = sorted.Summary
	verdicts := b.judge.finish()
	if err != nil {
		return nil, err
	}
	for _, t := range b.tallies {
		b.report.Groups = append(b.report.Groups, t.finish())
	}
	slices.SortFunc(b.report.Groups, func(a, b *Group) int { return a.compare(b.Key) })
	b.report.Episodes = b.episodes(verdicts)
	return b.report, nil
}

type modelAt struct {
	logfile.Origin
	model string
}

type builder struct {
	Options
	report *Report
	// census counts ok requests by group. passedOver holds a few of the groups that were filtered out.
	census     map[Key]*int64
	passedOver []Key
	tallies    map[Key]*tally
	judge      *judge
	lastSeen   map[modelAt]time.Time
}

func (k Key) compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Model, other.Model), cmp.Compare(k.Upstream, other.Upstream), cmp.Compare(k.String(), other.String()))
}

func (o Options) keeps(model, upstream string) bool {
	rest, sameStart := strings.CutPrefix(upstream, o.Upstream)
	sameUpstream := sameStart && (rest == "" || rest[0] == ':')
	return (o.Model == "" || o.Model == model) && (o.Upstream == "" || sameUpstream)
}

// survey sees each record before they are sorted, to find the span of time and the groups.
func (b *builder) survey(buffer []byte, rec *record.Record, _ string) []byte {
	key := Key{rec.Model, rec.Upstream, rec.Probe}
	if !b.keeps(rec.Model, rec.Upstream) {
		if len(b.passedOver) < maxListed && !slices.Contains(b.passedOver, key) {
			b.passedOver = append(b.passedOver, key)
		}
		return appendCompact(buffer, rec)
	}
	if r := b.report; len(b.census) == 0 || rec.Start.Before(r.From) {
		r.From = rec.Start.In(b.Zone)
	}
	if end := rec.End(); end.After(b.report.To) {
		b.report.To = end.In(b.Zone)
	}
	// Names that never succeed get only half the room, so that they cannot keep a real one out.
	count, ok := b.census[key], rec.Outcome == record.OK
	if count == nil && (len(b.census) < maxCensus/2 || (ok && len(b.census) < maxCensus)) {
		count = new(int64)
		// The names are pieces of a line of the log, which may be long.
		b.census[Key{strings.Clone(key.Model), strings.Clone(key.Upstream), key.Probe}] = count
	}
	if count != nil && ok {
		*count++
	}
	return appendCompact(buffer, rec)
}

func (b *builder) begin() error {
	if len(b.census) == 0 {
		return fmt.Errorf("no record has that model and upstream; the logs hold %s", ListKeys(b.passedOver))
	}
	if b.Zone == time.Local {
		// The reader of a report may be somewhere else.
		b.report.TimeZone = b.report.From.Format("the local zone, UTC-07:00 at the start")
	}
	b.report.step = periodFor(b.report.To.Sub(b.report.From))
	keys := slices.SortedFunc(maps.Keys(b.census), func(x, y Key) int { return cmp.Or(cmp.Compare(*b.census[y], *b.census[x]), x.compare(y)) })
	b.tallies = map[Key]*tally{}
	for _, key := range keys[:min(len(keys), maxGroups)] {
		b.tallies[key] = newTally(key, b.Options, b.report)
	}
	return nil
}

func (b *builder) add(compact []byte) error {
	if b.tallies == nil {
		if err := b.begin(); err != nil {
			return err
		}
	}
	rec := expandCompact(compact)
	if b.keeps(rec.Model, rec.Upstream) {
		key := Key{rec.Model, rec.Upstream, rec.Probe}
		t := b.tallies[key]
		if t != nil {
			b.see(rec)
		} else if key = (Key{Model: labels.Other, Probe: rec.Probe}); b.tallies[key] == nil {
			b.tallies[key] = newTally(key, b.Options, b.report)
		}
		cmp.Or(t, b.tallies[key]).add(rec)
	}
	if !b.SkipEpisodes {
		b.judge.add(rec)
	}
	return nil
}

func (b *builder) see(rec *record.Record) {
	at := modelAt{logfile.OriginOf(rec), rec.Model}
	if end := rec.End(); end.After(b.lastSeen[at]) {
		b.lastSeen[at] = end
	}
}

func (b *builder) episodes(verdicts []Verdict) []Episode {
	episodes := []Episode{}
	open := map[modelAt]int{}
	for _, v := range verdicts {
		at, now := modelAt{v.Origin, v.Model}, v.Time.In(b.Zone)
		if i, ok := open[at]; ok {
			episodes[i].To, episodes[i].Ongoing = now, false
			delete(open, at)
		}
		if (v.State != drift.Saturated && v.State != drift.Contended) || !b.keeps(v.Model, v.Upstream) {
			continue
		}
		end := now
		if last := b.lastSeen[at]; last.After(now) {
			end = last.In(b.Zone)
		}
		open[at] = len(episodes)
		episodes = append(episodes, Episode{
			Interval: Interval{now, end}, Origin: v.Origin, Model: v.Model, State: v.State, Ongoing: true,
			DriftRatio: v.DriftRatio, UnexplainedRatio: v.UnexplainedRatio, Evidence: v.Evidence,
		})
	}
	return episodes
}

func periodFor(span time.Duration) time.Duration {
	for _, seconds := range []time.Duration{1, 5, 15, 60, 300, 900, 1800, 3600, 7200, 21600} {
		if span < maxPeriods*seconds*time.Second {
			return seconds * time.Second
		}
	}
	const day = 24 * time.Hour
	return (span/maxPeriods/day + 1) * day
}

// ListKeys names groups in a message.
func ListKeys(keys []Key) string {
	var names []string
	for _, key := range keys {
		names = append(names, key.String())
	}
	return strings.Join(names, ", ")
}
