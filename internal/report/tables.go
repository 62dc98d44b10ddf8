package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/human"
	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/spread"
)

// The tables and sentences here are shared by the text and the HTML report.

func stamp(t time.Time) string { return t.Format(time.DateTime) }

func cells(s *spread.Spread, format func(float64) string) (p50, p90, p99 string) {
	if s == nil {
		return human.Missing, human.Missing, human.Missing
	}
	return format(s.P50), format(s.P90), format(s.P99)
}

// filled leaves out the columns in which nothing was observed.
func filled(table human.Table) human.Table {
	for i := len(table.Columns) - 1; i > 0; i-- {
		if slices.ContainsFunc(table.Rows, func(row []string) bool { return row[i] != human.Missing }) {
			continue
		}
		table.Columns = slices.Delete(table.Columns, i, i+1)
		for j, row := range table.Rows {
			table.Rows[j] = slices.Delete(row, i, i+1)
		}
	}
	return table
}

// only gives a cell where it applies.
func only(applies bool, cell string) string {
	if applies {
		return cell
	}
	return human.Missing
}

// Span says what the report covers.
func (r *Report) Span() string {
	var requests int64
	for _, g := range r.Groups {
		requests += g.Requests
	}
	subject := human.Plural(requests, "request")
	if requests == 0 {
		subject = "Metrics"
	}
	return fmt.Sprintf("%s from %s to %s (%s). Times are in %s.",
		subject, stamp(r.From), stamp(r.To), roughSpan(r.To.Sub(r.From)), r.TimeZone)
}

func (r *Report) episodesOf(g *Group) []Episode {
	return slices.DeleteFunc(slices.Clone(r.Episodes), func(e Episode) bool { return !g.holds(e.at()) })
}

func (r *Report) serversOf(g *Group) []*Server {
	return slices.DeleteFunc(slices.Clone(r.Servers), func(s *Server) bool { return !g.holds(s.at()) })
}

// Overview has a row for each group, those that were longest in trouble first.
func (r *Report) Overview() human.Table {
	table := human.NewTable("<Model and server", "Requests", "Failed", "TTFT p50", "TTFT p99", "TPOT p50", "TPOT p99", "Tokens/s", "Duration p50", "Steadiness", "Goodput", "In episodes")
	trouble := map[*Group]time.Duration{}
	for _, g := range r.Groups {
		trouble[g] = timeIn(r.episodesOf(g))
	}
	for _, g := range slices.SortedStableFunc(slices.Values(r.Groups), func(a, b *Group) int { return cmp.Compare(trouble[b], trouble[a]) }) {
		ttft50, _, ttft99 := cells(g.TTFT, human.Seconds)
		tpot50, _, tpot99 := cells(g.TPOT, human.Seconds)
		speed, _, _ := cells(g.Speed, human.Number)
		duration, _, _ := cells(g.Duration, human.Seconds)
		troubled := only(slices.ContainsFunc(r.serversOf(g), func(s *Server) bool { return s.NotJudged == "" }), "none")
		if trouble[g] > 0 {
			troubled = roughSpan(trouble[g])
		}
		table.Add(g.String(), requestCount(g.Requests, g.TPOT), only(g.Load != nil, human.Percent(float64(g.failed())/float64(max(g.Requests, 1)))),
			ttft50, ttft99, tpot50, tpot99, speed, only(g.TPOT == nil, duration),
			human.Maybe(g.Stability, human.Ratio), human.Maybe(g.Goodput.Ratio, human.Percent), troubled)
	}
	return filled(table)
}

// ComparisonTable has a row for each figure of each comparison.
func (r *Report) ComparisonTable() human.Table {
	table := human.NewTable("<Model and server", "<Figure", "Median", "Against", "Its median", "Difference", "95% interval")
	for i := range r.Comparisons {
		c := &r.Comparisons[i]
		for _, figure := range c.contrasts() {
			table.Add(c.String(), figure.name, human.Seconds(figure.part.P50), c.Reference.part(), human.Seconds(figure.reference.P50), figure.change(), figure.interval())
		}
	}
	return table
}

// LoadTable has a row for each group that shares its load with others.
func (r *Report) LoadTable() human.Table {
	table := human.NewTable("<Model and server", "Share of load", "Requests", "Input tokens", "Output tokens", "Missed objectives")
	for _, g := range r.Groups {
		if load := g.Load; load != nil && load.Share != nil && r.By != ByBaselineID {
			missed := g.Goodput.Counted - g.Goodput.Good
			table.Add(g.String(), human.Percent(*load.Share), human.Count(g.Requests), human.Count(load.InputTokens), human.Count(load.OutputTokens),
				fmt.Sprintf("%s (%s)", human.Count(missed), human.Percent(float64(missed)/float64(max(g.Goodput.Counted, 1)))))
		}
	}
	return table
}

// Capacities has a sentence for each server of which something is known, the fullest first.
func (r *Report) Capacities() (sentences []string) {
	fuller := func(a, b *Server) int { return cmp.Compare(record.Value(b.Utilization), record.Value(a.Utilization)) }
	for _, s := range slices.SortedStableFunc(slices.Values(r.Servers), fuller) {
		if s.capacity != "" {
			sentences = append(sentences, r.name(s.at())+" "+s.capacity+".")
		}
	}
	return sentences
}

// episodeView is an episode as both forms of the report show it.
type episodeView struct {
	*Episode
	Times, Lasted, Cause, Where, Shares string
	Requests                            human.Table
}

func (r *Report) episodeViews() (views []episodeView) {
	for i := range r.Episodes {
		e := &r.Episodes[i]
		end := e.To.Format(time.TimeOnly)
		if e.To.Format(time.DateOnly) != e.From.Format(time.DateOnly) {
			end = stamp(e.To)
		}
		v := episodeView{Episode: e, Times: stamp(e.From) + " to " + end + e.To.Format(" MST"), Lasted: roughSpan(e.Length()), Cause: episode.CauseName(e.Cause), Where: r.name(e.at())}
		if e.Ongoing {
			v.Lasted += " or more"
		}
		if len(e.Labels) > 0 {
			v.Shares = "Here " + r.shares(e.Labels)
		}
		v.Requests = human.NewTable("<Start", "<Ended", "TTFT", "TPOT", "Duration", "<Request id")
		for _, x := range e.Examples[:min(len(e.Examples), quotedRequests)] {
			v.Requests.Add(stamp(x.Start), only(x.Outcome != record.OK, x.String()), only(x.TTFT > 0, human.Seconds(x.TTFT)),
				only(x.TPOT > 0, human.Seconds(x.TPOT)), only(x.TPOT == 0, human.Seconds(x.Duration)), cmp.Or(x.RequestID, human.Missing))
		}
		v.Requests = filled(v.Requests)
		views = append(views, v)
	}
	return views
}

// quotedRequests is how many of an episode's examples are shown. The JSON has all.
const quotedRequests = 3

// Advice gives each move once, after the cause that calls for it.
func (r *Report) Advice() (moves [][2]string) {
	for _, e := range r.Episodes {
		if move := [2]string{episode.CauseName(e.Cause), e.Advice}; !slices.Contains(moves, move) {
			moves = append(moves, move)
		}
	}
	return moves
}

// Facts are a group's counts, as pairs of a name and a sentence.
func (r *Report) Facts(g *Group) (facts [][2]string) {
	add := func(name, format string, args ...any) {
		facts = append(facts, [2]string{name, fmt.Sprintf(format, args...)})
	}
	add("Measured", "%s", r.Measured(g))
	var outcomes []string
	for _, outcome := range record.Outcomes() {
		if n := g.Outcomes[outcome]; n > 0 {
			outcomes = append(outcomes, human.Count(n)+" "+string(outcome))
		}
	}
	add("Requests", "%s", cmp.Or(strings.Join(outcomes, ", "), requestCount(g.Requests, g.TPOT)))
	if len(g.Failures) > 0 {
		add("Failures", "%s", (&episode.Episode{Failures: g.Failures}).FailureList())
	}
	if good := g.Goodput; good.Ratio != nil {
		add("Goodput", "%s: %s of %s met TTFT ≤ %s and TPOT ≤ %s (%s a second)", human.Percent(*good.Ratio), human.Count(good.Good),
			human.Count(good.Counted), human.Seconds(r.TTFTObjective), human.Seconds(r.TPOTObjective), human.Maybe(good.PerSecond, human.Number))
	}
	if g.Stability != nil {
		add("Steadiness", "%s from the fastest hour of the day to the slowest", human.Ratio(*g.Stability))
	}
	if g.Slow.Slower > 0 {
		add("Slow minutes", "%s of %s measured were slower than %s", human.Count(g.Slow.Slower), human.Count(g.Slow.Measured), r.Promise())
	}
	if c := g.Coverage; c.Gaps > 0 {
		add("Coverage", "%s of more than %s with no data, %s in all", human.Plural(c.Gaps, "gap"), human.Span(g.gap), roughSpan(record.Span(c.GapSeconds)))
	} else {
		add("Coverage", "no gap of more than %s", human.Span(g.gap))
	}
	if len(g.PhaseSources) > 0 {
		add("Phases", "%s from the server, %s estimated", human.Count(g.PhaseSources[record.PhasesFromServer]), human.Count(g.PhaseSources[record.PhasesEstimated]))
	}
	if n := g.TPOTSources[record.TPOTFromServer]; n > 0 {
		add("TPOT", "%s from the server's own times, %s timed here", human.Count(n), human.Count(g.TPOTSources[record.TPOTFromWire]))
	}
	if n := g.TokenSources[record.TokensFromEvents]; n > 0 {
		add("Tokens", "%s had no usage, so their events were counted as tokens", human.Plural(n, "request"))
	}
	return facts
}

// Promise names the pace that slow minutes are held to.
func (r *Report) Promise() string {
	if r.limits.PinnedTPOT > 0 {
		return "the promised " + human.Seconds(r.PromisedPace) + " a token"
	}
	return "the objective of " + human.Seconds(r.PromisedPace) + " a token"
}

// Percentiles has a row for each figure that was observed.
func (g *Group) Percentiles() human.Table {
	table := human.NewTable("<", "p50", "p90", "p99", "Samples", "p50, 95% interval")
	add := func(name string, s *spread.Spread, format func(float64) string) {
		if s == nil {
			return
		}
		interval := human.Missing
		if in := s.P50Interval; in != nil {
			interval = format(in[0]) + " to " + format(in[1])
		}
		p50, p90, p99 := cells(s, format)
		table.Add(name, p50, p90, p99, human.Count(s.Count), interval)
	}
	add("TTFT", g.TTFT, human.Seconds)
	add("  transit", g.Transit, human.Seconds)
	add("  model load", g.ModelLoad, human.Seconds)
	add("  queue", g.Queue, human.Seconds)
	add("  prefill", g.Prefill, human.Seconds)
	add("  held", g.Held, human.Seconds)
	add("Decode", g.Decode, human.Seconds)
	add("Duration", g.Duration, human.Seconds)
	add("TPOT", g.TPOT, human.Seconds)
	add("  as tokens/s", g.Speed, human.Number)
	add("ITL with first token", g.ITLWithFirstToken, human.Seconds)
	return filled(table)
}

// HourTable has a row for each hour of the day that had a request.
func (g *Group) HourTable() human.Table {
	table := human.NewTable("<Hour", "Requests", "Failed", "TTFT p50", "TTFT p90", "TPOT p50", "TPOT p90", "Duration p50", "Duration p90", "Goodput")
	for _, h := range g.Hours {
		ttft50, ttft90, _ := cells(h.TTFT, human.Seconds)
		tpot50, tpot90, _ := cells(h.TPOT, human.Seconds)
		duration50, duration90, _ := cells(h.Duration, human.Seconds)
		table.Add(fmt.Sprintf("%02d:00", h.Hour), requestCount(h.Requests, h.TPOT), only(len(g.Failures) > 0, human.Count(h.Failed)), ttft50, ttft90, tpot50, tpot90,
			only(g.TTFT == nil, duration50), only(g.TTFT == nil, duration90), human.Maybe(h.Goodput.Ratio, human.Percent))
	}
	return filled(table)
}

// SlowTable has a row for each of the longest runs of slow minutes.
func (g *Group) SlowTable() human.Table {
	table := human.NewTable("<From", "Minutes", "Requests", "Pace", "<Request id")
	for _, s := range g.Slow.Longest {
		table.Add(stamp(s.From), human.Count(s.Minutes), human.Count(s.Requests), human.Seconds(s.Pace), cmp.Or(s.Example.RequestID, human.Missing))
	}
	return filled(table)
}

// GapTable has a row for each of the longest gaps in coverage.
func (g *Group) GapTable() human.Table {
	table := human.NewTable("<From", "<To", "Lasted")
	for _, gap := range g.Coverage.Longest {
		table.Add(stamp(gap.From), stamp(gap.To), roughSpan(gap.Length()))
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
	return filled(table)
}

// requestCount gives no figure for an engine that decodes but counts no requests, such as llama.cpp.
func requestCount(requests int64, pace *spread.Spread) string {
	if requests == 0 && pace != nil {
		return human.Missing
	}
	return human.Count(requests)
}
