package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/fleet"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/ui"
)

// The tables and sentences here tell of each model over its replicas.

// mostApart is the most groups that get a section each, where some are replicas of one model.
const mostApart = 4

// poolKey names all of a model's replicas.
func poolKey(model string) Key { return Key{Model: model} }

// shown gives the groups that have a row and a section: a pool for each model of a fleet, or else all.
func (r *Report) shown() []*Group {
	if r.pools == nil {
		return r.Groups
	}
	probes := slices.DeleteFunc(slices.Clone(r.Groups), func(g *Group) bool { return !g.Probe })
	return append(slices.Clone(r.pools), probes...)
}

// IsFleet says whether the report goes by models, and not by their replicas.
func (r *Report) IsFleet() bool { return r.pools != nil }

// holds says whether a group has, or may have, requests of a model at an origin.
func (g *Group) holds(at modelAt) bool { return g.pooled && g.Model == at.model || g.Key.holds(at) }

func (r *Report) joinIncidents() {
	windows := map[modelAt]time.Duration{}
	for _, s := range r.Servers {
		windows[s.at()] = request.Span(s.Window)
	}
	byKind := map[episode.Kind][]episode.Incident{}
	for i := range r.Episodes {
		e := &r.Episodes[i]
		byKind[e.Kind()] = episode.Join(byKind[e.Kind()], &e.Episode, episode.TouchWindows*cmp.Or(windows[e.at()], time.Minute))
	}
	for _, incidents := range byKind {
		r.Incidents = append(r.Incidents, incidents...)
	}
	for i := range r.Incidents {
		r.Incidents[i].Word(r.zone)
	}
	slices.SortFunc(r.Incidents, func(a, b episode.Incident) int {
		return cmp.Or(a.From.Compare(b.From), cmp.Compare(a.Model, b.Model), cmp.Compare(a.Upstream, b.Upstream),
			cmp.Compare(a.State, b.State), cmp.Compare(a.Cause, b.Cause))
	})
}

// troubleView is the incidents of one kind, told once.
type troubleView struct {
	episode.Episode
	Name, Cause, When, Replicas string
	Times                       ui.Table
}

func (r *Report) troubleViews() (views []troubleView) {
	const namedReplicas = 6
	for _, t := range r.troubles() {
		v := troubleView{Episode: t.whole, Name: ui.Name(t.whole.Model), Cause: episode.CauseName(t.whole.Cause)}
		v.When = ui.Sentence(r.when(&t))
		v.Times = ui.NewTable("<From", "Lasted", "Replicas", "Requests", "<Request id")
		var names []string
		for _, in := range t.incidents {
			names = append(names, in.Instances...)
		}
		slices.SortFunc(names, ui.CompareNames)
		v.Replicas = ui.Sentence("on " + firstFew(slices.Compact(names), namedReplicas))
		longest := slices.Clone(t.incidents)
		slices.SortStableFunc(longest, func(a, b episode.Incident) int { return cmp.Compare(b.Length(), a.Length()) })
		longest = longest[:min(len(longest), maxListed)]
		slices.SortFunc(longest, func(a, b episode.Incident) int { return a.From.Compare(b.From) })
		for _, in := range longest {
			id := ui.Missing
			if examples := in.Lead.Examples; len(examples) > 0 {
				id = cmp.Or(examples[0].RequestID, id)
			}
			if len(t.incidents) > 1 || id != ui.Missing {
				v.Times.Add(stamp(in.From), roughSpan(in.Length()), ui.Count(in.Replicas), ui.Count(in.Requests), id)
			}
		}
		v.Times = filled(v.Times)
		views = append(views, v)
	}
	return views
}

// RolloutLines has a sentence for each of the latest rollouts.
func (r *Report) RolloutLines() (lines []string) {
	const most = 30
	if left := len(r.Rollouts) - most; left > 0 {
		lines = append(lines, fmt.Sprintf("--json also has %s before these.", ui.Plural(left, "rollout")))
	}
	for i := max(len(r.Rollouts)-most, 0); i < len(r.Rollouts); i++ {
		lines = append(lines, r.Rollouts[i].Headline(r.zone)+". "+r.Rollouts[i].Summary)
	}
	return lines
}

// SizingLines has a sentence for each model, the shortest of replicas first. It is empty where one server is all that was seen.
func (r *Report) SizingLines() (lines []string) {
	for _, s := range r.sizings() {
		lines = append(lines, ui.Name(s.Model)+": "+s.Summary)
	}
	return lines
}

func (r *Report) sizings() []fleet.Sizing {
	sizings := slices.DeleteFunc(slices.Clone(r.Sizings), func(s fleet.Sizing) bool {
		return r.Prometheus == "" && s.Replicas <= 1 && s.Needed <= 1
	})
	slices.SortStableFunc(sizings, func(a, b fleet.Sizing) int { return cmp.Compare(b.Short(), a.Short()) })
	return sizings
}

// fleetFindings tells of the models that have too few replicas, and of the rollouts that changed the pace. The worst come first.
func (r *Report) fleetFindings() (found []Finding) {
	const most = 3
	for _, s := range r.sizings() {
		if s.Short() > 0 && s.Replicas > 0 && len(found) < most {
			found = append(found, Finding{Text: ui.Name(s.Model) + ": " + s.Summary})
		}
	}
	changed := slices.DeleteFunc(slices.Clone(r.Rollouts), func(rollout fleet.Rollout) bool {
		return r.By == ByBaselineID || !fleet.IsClear(&rollout.Comparison)
	})
	slices.SortStableFunc(changed, func(a, b fleet.Rollout) int { return cmp.Compare(b.Slowdown, a.Slowdown) })
	for _, rollout := range changed[:min(len(changed), most)] {
		found = append(found, Finding{Text: rollout.Headline(r.zone) + ". " + rollout.Summary, slower: rollout.Slowdown > 1})
	}
	return found
}

// ReplicaTable has a row for each of the replicas of a pool that were longest in trouble.
func (r *Report) ReplicaTable(pool *Group) ui.Table {
	const most = 6
	replicas := slices.DeleteFunc(slices.Clone(r.Groups), func(g *Group) bool { return !pool.pooled || g.Model != pool.Model || g.Probe })
	table := r.overview(replicas, "<Replica", func(g *Group) string { return cmp.Or(g.Instance, g.Upstream) })
	if left := len(table.Rows) - most; left > 1 {
		table.Rows = table.Rows[:most]
		table.Add(append([]string{fmt.Sprintf("and %d more", left)}, make([]string, len(table.Columns)-1)...)...)
	}
	return table
}
