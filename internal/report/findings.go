package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/ui"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// maxTroubles bounds the findings about episodes that a report opens with.
const maxTroubles = 3

// Finding is one of the statements that a report opens with.
type Finding struct {
	// State is that of the episodes that it tells of, or healthy where there are none.
	State verdict.State `json:"state,omitempty"`
	Text  string        `json:"text"`

	// It is about one of these, or neither.
	episode    *Episode
	comparison *Comparison
}

func (r *Report) findings() []Finding {
	troubles := r.troubles()
	var found []Finding
	for _, episodes := range troubles[:min(len(troubles), maxTroubles)] {
		found = append(found, r.troubleFinding(episodes))
	}
	if len(troubles) > maxTroubles {
		others := len(slices.Concat(troubles[maxTroubles:]...))
		found = append(found, Finding{Text: fmt.Sprintf("The list below has %s besides.", ui.Plural(others, "episode"))})
	}
	if len(troubles) == 0 {
		found = append(found, r.calmFinding())
	}
	if isLabel(r.By) {
		found = append(found, r.labelFinding())
	} else if f, clear := r.comparisonFinding(); clear {
		found = slices.Insert(found, 0, f)
	} else {
		found = append(found, f)
	}
	if r.By != ByBaselineID && r.holdsSeveralSetups() {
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

// troubles gathers the episodes of one server and cause, those that lasted longest first.
func (r *Report) troubles() (troubles [][]Episode) {
	type trouble struct {
		modelAt
		verdict.Cause
	}
	places := map[trouble]int{}
	for _, e := range r.Episodes {
		place, known := places[trouble{e.at(), e.Cause}]
		if !known {
			place, troubles = len(troubles), append(troubles, nil)
			places[trouble{e.at(), e.Cause}] = place
		}
		troubles[place] = append(troubles[place], e)
	}
	slices.SortStableFunc(troubles, func(a, b []Episode) int { return cmp.Compare(timeIn(b), timeIn(a)) })
	return troubles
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

func (r *Report) troubleFinding(episodes []Episode) Finding {
	all := together(episodes)
	what, why := "slowed down", ""
	switch {
	case all.State == verdict.Failing:
		what = "was failing"
	case all.State == verdict.Saturated && all.Cause.IsDearer():
		what = "was overloaded by dearer requests (" + episode.CauseName(all.Cause) + ")"
	case all.State == verdict.Degraded:
		what = "was degraded (" + episode.CauseName(all.Cause) + ")"
	case all.State == verdict.Saturated:
		what = "was overloaded by your own traffic"
	case all.Cause == verdict.BelowPromise || all.Cause == verdict.SlowerThanPeers:
		what = "was " + episode.CauseName(all.Cause)
	case all.Cause == verdict.SlowDecode && !all.Partial:
		why = " Your own load does not explain it."
	}
	when := "in one episode, " + all.When(r.zone)
	if len(episodes) > 1 {
		when = fmt.Sprintf("in %d episodes, %s in all%s", len(episodes), roughSpan(timeIn(episodes)), dailyHours(episodes))
	} else if all.Ongoing {
		when = all.When(r.zone) + ", and still at the end"
	}
	return Finding{State: all.State, Text: fmt.Sprintf("%s %s %s. %s%s", r.name(all.at()), what, when, all.Summary, why), episode: &all}
}

// together tells episodes as one: the one whose slowdown is the median over their time, with the peaks and the requests of all.
func together(episodes []Episode) Episode {
	var all Episode
	left := timeIn(episodes) / 2
	for _, all = range slices.SortedStableFunc(slices.Values(episodes), func(a, b Episode) int {
		return cmp.Or(cmp.Compare(a.SlowdownRatio, b.SlowdownRatio), cmp.Compare(a.Wait, b.Wait))
	}) {
		left -= all.Length()
		if left < 0 {
			break
		}
	}
	all.Requests, all.Hurt, all.Failures = 0, 0, nil
	for _, e := range episodes {
		all.PeakRatio = max(all.PeakRatio, e.PeakRatio)
		all.PeakQueued = max(all.PeakQueued, e.PeakQueued)
		all.Silence = max(all.Silence, e.Silence)
		all.Requests, all.Hurt = all.Requests+e.Requests, all.Hurt+e.Hurt
		for _, f := range e.Failures {
			if i := slices.IndexFunc(all.Failures, func(known episode.Failure) bool { return known.Ending == f.Ending }); i >= 0 {
				all.Failures[i].Requests += f.Requests
			} else {
				all.Failures = append(all.Failures, f)
			}
		}
	}
	all.Word(all.source)
	return all
}

// dailyHours words the time of day that most of the episodes share, if they do.
func dailyHours(episodes []Episode) string {
	const near, mostOf = time.Hour, 0.6
	sameClock := func(a, b time.Time) bool {
		apart := time.Duration(a.Hour()-b.Hour())*time.Hour + time.Duration(a.Minute()-b.Minute())*time.Minute
		return min(apart.Abs(), day-apart.Abs()) <= near
	}
	typical := slices.SortedFunc(slices.Values(episodes), func(a, b Episode) int {
		return cmp.Compare(a.Length(), b.Length())
	})[len(episodes)/2]
	days, last := 0, time.Time{}
	for _, e := range episodes {
		if e.From.Sub(last) > day/2 && e.Length() < day && sameClock(e.From, typical.From) && sameClock(e.To, typical.To) {
			days, last = days+1, e.From
		}
	}
	if days < 2 || float64(days) < mostOf*float64(len(episodes)) {
		return ""
	}
	rounding := time.Minute
	if typical.Length() > near {
		rounding = 5 * time.Minute
	}
	return fmt.Sprintf(", from about %s to %s on %d days",
		typical.From.Round(rounding).Format("15:04"), ui.Clock(typical.To.Round(rounding)), days)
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
