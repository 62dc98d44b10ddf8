package report

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/ui"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// maxTroubles bounds the findings about incidents that a report opens with, besides each model's worst.
const maxTroubles = 3

// Finding is one of the statements that a report opens with.
type Finding struct {
	// State is that of the episodes that it tells of, or healthy where there are none.
	State verdict.State `json:"state,omitempty"`
	Text  string        `json:"text"`

	// It is about one of these, or neither.
	trouble    *trouble
	comparison *Comparison
	// slower says that it tells of a rollout that made the pace worse.
	slower bool
}

func (r *Report) findings() []Finding {
	var found []Finding
	left := 0
	for _, t := range r.troubles() {
		if len(found) < maxTroubles || t.worst {
			found = append(found, r.troubleFinding(&t))
		} else {
			left += len(t.incidents)
		}
	}
	if left > 0 {
		found = append(found, Finding{Text: fmt.Sprintf("The list below has %s besides.", ui.Plural(left, "incident"))})
	}
	found = append(found, r.unmeasuredFindings()...)
	ofFleet := r.fleetFindings()
	// A slower version must not stand below an all-clear.
	if found == nil && !slices.ContainsFunc(ofFleet, func(f Finding) bool { return f.slower }) {
		found = append(found, r.calmFinding())
	}
	found = append(found, ofFleet...)
	switch f, clear := r.comparisonFinding(); {
	case isLabel(r.By):
		found = append(found, r.labelFinding())
	case r.IsFleet():
	case clear && (r.byAsked || len(r.Rollouts) == 0):
		found = slices.Insert(found, 0, f)
	case r.byAsked || len(r.Rollouts) == 0:
		found = append(found, f)
	}
	if r.By != ByBaselineID && !r.IsFleet() && r.holdsSeveralSetups() {
		found = append(found, Finding{Text: "These figures merge more than one baseline id; --by baseline_id compares them."})
	}
	return slices.DeleteFunc(found, func(f Finding) bool { return f.Text == "" })
}

func (r *Report) holdsSeveralSetups() bool {
	return slices.ContainsFunc(r.Groups, func(g *Group) bool {
		servers := r.serversOf(g)
		return slices.ContainsFunc(servers, func(s *Server) bool { return s.BaselineID != servers[0].BaselineID })
	})
}

// timeIn is the time in which at least one of the episodes went on. They must be in order of start.
func timeIn(episodes []Episode) (total time.Duration) {
	var until time.Time
	for _, e := range episodes {
		if e.From.After(until) {
			until = e.From
		}
		if e.To.After(until) {
			total, until = total+e.To.Sub(until), e.To
		}
	}
	return total
}

// unmeasuredFindings tells of the groups in which no request succeeded, and which no episode tells of.
func (r *Report) unmeasuredFindings() (found []Finding) {
	for _, g := range r.Groups {
		if len(g.refusals) == 0 || g.Outcomes[request.OK] > 0 || len(r.episodesOf(g)) > 0 || len(found) == maxTroubles {
			continue
		}
		var counts []string
		denied := false
		for _, status := range slices.Sorted(maps.Keys(g.refusals)) {
			counts = append(counts, fmt.Sprintf("%s × %d %s", ui.Count(g.refusals[status]), status, http.StatusText(status)))
			denied = denied || (&request.Record{Outcome: request.Rejected, Status: status}).Denied()
		}
		text := fmt.Sprintf("Nothing was measured of %s: no request succeeded, and the server refused %s.", g.Key, ui.List(counts))
		if denied {
			text += " " + episode.Advice(&verdict.Finding{State: verdict.Failing, Cause: verdict.Rejected}, episode.Probes)
		}
		// A made-up name among good ones is its client's mistake.
		if g.Probe || !slices.ContainsFunc(r.Groups, func(other *Group) bool { return other.Outcomes[request.OK] > 0 }) {
			found = append(found, Finding{State: verdict.Failing, Text: text})
		}
	}
	return found
}

func (r *Report) calmFinding() Finding {
	judged := slices.DeleteFunc(slices.Clone(r.Servers), func(s *Server) bool { return s.NotJudged != "" })
	var requests, failed int64
	for _, g := range r.Groups {
		requests, failed = requests+g.Requests, failed+g.failed()
	}
	failures := ""
	if failed > 0 {
		failures = fmt.Sprintf(" %s of %s failed.", ui.Count(failed), ui.Plural(requests, "request"))
	}
	if len(judged) == 0 {
		text := "Nothing could be judged"
		if len(r.Servers) > 0 {
			busiest := slices.MaxFunc(r.Servers, func(a, b *Server) int { return cmp.Compare(a.requests, b.requests) })
			text += " of " + r.name(busiest.at()) + ": " + busiest.NotJudged
		}
		return Finding{Text: text + "." + failures}
	}
	pace := "its own usual pace"
	if r.limits.PinnedTPOT > 0 {
		pace = "the promised pace"
	}
	text := fmt.Sprintf("No episode: each of the %d that could be judged stayed near %s.", len(judged), pace)
	if s := judged[0]; len(judged) == 1 && s.UsualPace != nil {
		text = fmt.Sprintf("No episode: %s had no lasting slowdown from %s of %s a token.", r.name(s.at()), pace, ui.Seconds(*s.UsualPace))
	} else if len(judged) == 1 {
		text = fmt.Sprintf("No episode: %s stayed near %s.", r.name(s.at()), pace)
	}
	return Finding{State: verdict.Healthy, Text: text + failures}
}

// NotJudged says, of each server whose pace could not be judged, why.
func (r *Report) NotJudged() (reasons []string) {
	left := 0
	for _, s := range r.Servers {
		if s.NotJudged != "" && len(reasons) == maxListed {
			left++
		} else if s.NotJudged != "" {
			reasons = append(reasons, "The pace of "+r.name(s.at())+" was not judged: "+s.NotJudged+".")
		}
	}
	if left > 0 {
		reasons = append(reasons, fmt.Sprintf("Nor was that of %d more, which --json lists.", left))
	}
	return reasons
}

// Notes gives each note on the servers once, with those that it is about.
func (r *Report) Notes() (notes []string) {
	about := map[string][]string{}
	for _, s := range r.Servers {
		if s.Note != "" {
			about[s.Note] = append(about[s.Note], r.name(s.at()))
		}
	}
	for note, names := range about {
		notes = append(notes, firstFew(names, 3)+": "+note)
	}
	slices.Sort(notes)
	return notes
}

// NoEpisodes is said in place of an empty list of episodes; empty if nothing was judged.
func (r *Report) NoEpisodes() string {
	switch {
	case len(r.Episodes) > 0 || !slices.ContainsFunc(r.Servers, func(s *Server) bool { return s.NotJudged == "" }):
		return ""
	case r.limits.PinnedTPOT > 0:
		return "None found."
	}
	return "None found. A slowdown that lasts through all of the time would pass for the usual pace; --baseline.tpot states a promised one."
}

// roughSpan rounds away the small units of a long time.
func roughSpan(d time.Duration) string {
	if d > 2*day {
		d = d.Round(time.Hour)
	} else if d > 10*time.Minute {
		d = d.Round(time.Minute)
	}
	return ui.Span(d)
}

func firstFew(items []string, limit int) string {
	if len(items) > limit {
		return fmt.Sprintf("%s, and %d more", strings.Join(items[:limit], ", "), len(items)-limit)
	}
	return strings.Join(items, ", ")
}
