package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/human"
	"github.com/tokenpace/tokenpace/internal/record"
)

// The tables and sentences here are shared by the text and the HTML report.

func (k Key) String() string {
	name := human.Name(k.Model)
	if k.Upstream != "" {
		name += " on " + k.Upstream
	}
	if k.Probe {
		name += " (probes)"
	}
	return name
}

func stamp(t time.Time) string { return t.Format(time.DateTime) }

func cells(s *Spread, format func(float64) string) (p50, p90, p99 string) {
	if s == nil {
		return human.Missing, human.Missing, human.Missing
	}
	return format(s.P50), format(s.P90), format(s.P99)
}

func interval(s *Spread, format func(float64) string) string {
	if s == nil || s.P50Interval == nil {
		return human.Missing
	}
	return format(s.P50Interval[0]) + " to " + format(s.P50Interval[1])
}

// Span says what the report covers.
func (r *Report) Span() string {
	var requests int64
	for _, g := range r.Groups {
		requests += g.Requests
	}
	return fmt.Sprintf("%s from %s to %s (%s). Times are in %s.",
		human.Plural(requests, "request"), stamp(r.From), stamp(r.To), human.Span(r.To.Sub(r.From)), r.TimeZone)
}

// Overview has a row for each group.
func (r *Report) Overview() human.Table {
	table := human.NewTable("<Model and upstream", "Requests", "TTFT p50", "p99", "TPOT p50", "p99", "Tokens/s", "Goodput", "Slow minutes")
	for _, g := range r.Groups {
		ttft50, _, ttft99 := cells(g.TTFT, human.Seconds)
		tpot50, _, tpot99 := cells(g.TPOT, human.Seconds)
		speed, _, _ := cells(g.Speed, human.Number)
		table.Add(g.String(), human.Count(g.Requests), ttft50, ttft99, tpot50, tpot99, speed,
			human.Maybe(g.Goodput.Ratio, human.Percent), human.Count(g.Slow.Slower)+" of "+human.Count(g.Slow.Measured))
	}
	return table
}

// EpisodeTable has a row for each episode.
func (r *Report) EpisodeTable() human.Table {
	table := human.NewTable("<From", "Lasted", "<State", "<Model and upstream", "<Evidence at the start")
	for _, e := range r.Episodes {
		lasted, where := human.Span(e.Length()), Key{Model: e.Model, Upstream: e.Upstream}.String()
		if e.Ongoing {
			lasted += " or more"
		}
		if e.Instance != "" {
			where += ", seen by " + e.Instance
		}
		table.Add(stamp(e.From), lasted, string(e.State), where, e.Evidence)
	}
	return table
}

// Facts are a group's counts, as pairs of a name and a sentence.
func (r *Report) Facts(g *Group) [][2]string {
	var outcomes []string
	for _, outcome := range record.Outcomes() {
		if n := g.Outcomes[outcome]; n > 0 {
			outcomes = append(outcomes, human.Count(n)+" "+string(outcome))
		}
	}
	facts := [][2]string{{"Requests", strings.Join(outcomes, ", ")}}
	add := func(name, format string, args ...any) {
		facts = append(facts, [2]string{name, fmt.Sprintf(format, args...)})
	}
	if good := g.Goodput; good.Ratio != nil {
		add("Goodput", "%s: %s of %s met TTFT ≤ %s and TPOT ≤ %s (%s a second)", human.Percent(*good.Ratio), human.Count(good.Good),
			human.Count(good.Counted), human.Seconds(r.TTFTObjective), human.Seconds(r.TPOTObjective), human.Maybe(good.PerSecond, human.Number))
	}
	if g.Slow.Measured > 0 {
		add("Slow minutes", "%s of %s measured were slower than %s a token", human.Count(g.Slow.Slower), human.Count(g.Slow.Measured), human.Seconds(r.PromisedPace))
	}
	if c := g.Coverage; c.Gaps > 0 {
		add("Coverage", "%s of more than %s with no request, %s in all", human.Plural(c.Gaps, "gap"), human.Span(minGap), human.Span(record.Span(c.GapSeconds)))
	} else {
		add("Coverage", "no gap of more than %s", human.Span(minGap))
	}
	if len(g.PhaseSources) > 0 {
		add("Phases", "%s from the server, %s estimated", human.Count(g.PhaseSources[record.PhasesFromServer]), human.Count(g.PhaseSources[record.PhasesEstimated]))
	}
	if n := g.TokenSources[record.TokensFromEvents]; n > 0 {
		add("Tokens", "%s had no usage, so their events were counted as tokens", human.Plural(n, "request"))
	}
	return facts
}

// Percentiles has a row for each figure that was observed.
func (g *Group) Percentiles() human.Table {
	table := human.NewTable("<", "p50", "p90", "p99", "Samples", "p50, 95% interval")
	add := func(name string, s *Spread, format func(float64) string) {
		if s != nil {
			p50, p90, p99 := cells(s, format)
			table.Add(name, p50, p90, p99, human.Count(s.Count), interval(s, format))
		}
	}
	add("TTFT", g.TTFT, human.Seconds)
	add("  transit", g.Transit, human.Seconds)
	add("  model load", g.ModelLoad, human.Seconds)
	add("  queue", g.Queue, human.Seconds)
	add("  prefill", g.Prefill, human.Seconds)
	add("Decode", g.Decode, human.Seconds)
	add("Duration", g.Duration, human.Seconds)
	add("TPOT", g.TPOT, human.Seconds)
	add("  as tokens/s", g.Speed, human.Number)
	add("ITL with first token", g.ITLWithFirstToken, human.Seconds)
	return table
}

// HourTable has a row for each hour of the day that had a request.
func (g *Group) HourTable() human.Table {
	table := human.NewTable("<Hour", "Requests", "TTFT p50", "p90", "TPOT p50", "p90", "Tokens/s", "Goodput")
	for _, h := range g.Hours {
		ttft50, ttft90, _ := cells(h.TTFT, human.Seconds)
		tpot50, tpot90, _ := cells(h.TPOT, human.Seconds)
		speed, _, _ := cells(h.TPOT.Inverse(), human.Number)
		table.Add(fmt.Sprintf("%02d:00", h.Hour), human.Count(h.Requests), ttft50, ttft90, tpot50, tpot90, speed, human.Maybe(h.Goodput.Ratio, human.Percent))
	}
	return table
}

// SlowTable has a row for each of the longest runs of slow minutes.
func (g *Group) SlowTable() human.Table {
	table := human.NewTable("<From", "Minutes", "Requests", "Pace", "<Slowest request")
	for _, s := range g.Slow.Longest {
		table.Add(stamp(s.From), human.Count(s.Minutes), human.Count(s.Requests), human.Seconds(s.Pace), cmp.Or(s.Example.RequestID, stamp(s.Example.Start)))
	}
	return table
}

// GapTable has a row for each of the longest gaps in coverage.
func (g *Group) GapTable() human.Table {
	table := human.NewTable("<From", "<To", "Lasted")
	for _, gap := range g.Coverage.Longest {
		table.Add(stamp(gap.From), stamp(gap.To), human.Span(gap.Length()))
	}
	return table
}

// ExampleTable has a row for each of the slowest requests.
func (g *Group) ExampleTable() human.Table {
	table := human.NewTable("<Start", "TTFT", "TPOT", "<Request id")
	examples := slices.Clone(g.SlowestTPOT)
	for _, e := range g.SlowestTTFT {
		if !slices.Contains(examples, e) {
			examples = append(examples, e)
		}
	}
	for _, e := range examples {
		table.Add(stamp(e.Start), human.Maybe(e.TTFT, human.Seconds), human.Maybe(e.TPOT, human.Seconds), cmp.Or(e.RequestID, human.Missing))
	}
	return table
}
