package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/stat"
	"github.com/tokenpace/tokenpace/internal/ui"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

const (
	// maxSharingScale is the most groups whose charts share a scale. More are seldom alike.
	maxSharingScale = 4
	// minHoursCharted is the fewest hours of the day that make a chart.
	minHoursCharted = 3

	paceLabel     = "Time per output token"
	waitLabel     = "Time to first token"
	durationLabel = "Duration of a request"
	outcomesLabel = "Requests by outcome"
	loadLabel     = "Requests in the engine"
)

// figure is one thing that charts can show, and where to find it.
type figure struct {
	label, name string
	inPeriod    func(*period) *stat.Spread
	inHour      func(*Hour) *stat.Spread
}

// figures gives those that a group has. Durations stand in where replies were not streamed.
func (g *Group) figures() (all []figure) {
	if g.TPOT != nil {
		all = append(all, figure{
			paceLabel, "TPOT", func(p *period) *stat.Spread { return p.tpot }, func(h *Hour) *stat.Spread { return h.TPOT },
		})
	}
	if g.TTFT != nil {
		all = append(all, figure{
			waitLabel, "TTFT", func(p *period) *stat.Spread { return p.ttft }, func(h *Hour) *stat.Spread { return h.TTFT },
		})
	}
	if g.Duration != nil && (g.TTFT == nil || g.TTFT.Count < g.Duration.Count/2) {
		all = append(all, figure{
			durationLabel, "Duration", func(p *period) *stat.Spread { return p.duration }, func(h *Hour) *stat.Spread { return h.Duration },
		})
	}
	return all
}

// charts draws what a group has, and no empty box.
func (r *Report) charts(g *Group) (charts []ui.Panel) {
	steps := "In steps of " + ui.Span(r.step) + "."
	for _, f := range g.figures() {
		c := r.overTime(f.label, g)
		c.Series = append(c.Series,
			r.line(g, ui.Series{Name: "p90", Kind: ui.Dashed, Colour: "tail"}, func(p *period) (float64, bool) {
				return quantile(f.inPeriod(p), 90)
			}),
			r.line(g, ui.Series{Name: "p50", Kind: ui.Line, Colour: "observed"}, func(p *period) (float64, bool) {
				return quantile(f.inPeriod(p), 50)
			}),
		)
		charts = append(charts, ui.Panel{Chart: c, Note: steps})
	}
	if c, ok := r.accountChart(g); ok && !g.Probe {
		charts = append(charts, ui.Panel{Chart: c, Note: "The pace less the usual pace, in parts that sum to it. " + steps})
	}
	if len(g.Hours) >= minHoursCharted && !g.pooled {
		for _, f := range g.figures() {
			charts = append(charts, ui.Panel{Chart: r.byHour(f, g), Note: "The median over all days, with its 95% interval."})
		}
	}
	switch {
	case g.Load == nil:
		return append(charts, ui.Panel{Chart: r.engineLoad(g), Note: "Means for one replica. " + steps})
	case g.Probe && g.Outcomes[request.OK] == g.Requests && len(charts) > 0:
		return charts // an even block would tell nothing
	}
	return append(charts, ui.Panel{Chart: r.outcomes(g), Note: steps})
}

func quantile(s *stat.Spread, percent int) (value float64, ok bool) {
	switch {
	case s == nil:
		return 0, false
	case percent == 50:
		return s.P50, true
	}
	return s.P90, true
}

// overTime starts a chart with a group's episodes and gaps.
func (r *Report) overTime(label string, g *Group) ui.Chart {
	c := r.withLimit(ui.Chart{Label: label, X: ui.ClockAxis(r.From.Truncate(r.step), r.To.Truncate(r.step).Add(r.step))}, label, g)
	for _, gap := range g.Coverage.Longest {
		if gap.Length() > r.step {
			c.Bands = append(c.Bands, ui.Band{From: ui.Unix(gap.From), To: ui.Unix(gap.To), State: "gap", Label: "no data"})
		}
	}
	band := func(from, to time.Time, state verdict.State) {
		c.Bands = append(c.Bands, ui.Band{From: ui.Unix(from), To: ui.Unix(to), State: string(state)})
	}
	if !g.pooled {
		for _, e := range r.episodesOf(g) {
			band(e.From, e.To, e.State)
		}
		return c
	}
	for _, in := range r.Incidents {
		if in.Model == g.Model {
			band(in.From, in.To, in.State)
		}
	}
	return c
}

// withLimit adds the line that a figure is held to.
func (r *Report) withLimit(c ui.Chart, label string, g *Group) ui.Chart {
	name := "objective"
	switch servers := r.serversOf(g); {
	case label == waitLabel:
		c.Limit = r.TTFTObjective
	case label != paceLabel:
	case r.limits.PinnedTPOT > 0:
		c.Limit, name = r.PromisedPace, "promised"
	case len(servers) == 1 && servers[0].Method == ByHindsight && servers[0].UsualPace != nil:
		// It runs through the figures, where a label would hide them, so the legend names it.
		usual := *servers[0].UsualPace
		c.Series = append(c.Series, ui.Series{
			Name: "usual: " + ui.Seconds(usual), Kind: ui.Dashed, Colour: "unsplit", Points: []ui.Point{
				{X: c.X.Min, Y: usual}, {X: c.X.Max, Y: usual},
			},
		})
	default:
		c.Limit = r.TPOTObjective
	}
	c.LimitName = name + ": " + ui.Seconds(c.Limit)
	return c
}

func (r *Report) line(g *Group, s ui.Series, value func(*period) (float64, bool)) ui.Series {
	var previous time.Time
	for i := range g.timeline {
		p := &g.timeline[i]
		if y, ok := value(p); ok {
			s.Points = append(s.Points, ui.Point{
				X: ui.Unix(p.start.Add(r.step / 2)), Y: y, AfterGap: p.start.Sub(previous) > max(r.step, g.gap),
			})
			previous = p.start
		}
	}
	return s
}

func (r *Report) byHour(f figure, g *Group) ui.Chart {
	c := r.withLimit(ui.Chart{Label: f.name + " by hour of the day", X: ui.HoursOfDay(r.TimeZone)}, f.label, g)
	series := ui.Series{Name: "p50", Kind: ui.Dots, Colour: "observed"}
	for _, h := range g.Hours {
		if s := f.inHour(&h); s != nil {
			p := ui.Point{
				X: float64(h.Hour) + 0.5, Y: s.P50,
				Tip: fmt.Sprintf("%02d:00: %s, from %s", h.Hour, ui.Seconds(s.P50), ui.Plural(s.Count, "sample")),
			}
			if s.P50Interval != nil {
				p.Low, p.High = s.P50Interval[0], s.P50Interval[1]
			}
			series.Points = append(series.Points, p)
		}
	}
	c.Series = append(c.Series, series)
	return c
}

func (r *Report) outcomes(g *Group) ui.Chart {
	c := r.overTime(outcomesLabel, g)
	c.Unit = ui.UnitCount
	stacks := make([]ui.Stack, len(g.timeline))
	for _, outcome := range request.Outcomes() {
		series := ui.Series{Name: string(outcome), Kind: ui.Bars, Colour: string(outcome)}
		for i, p := range g.timeline {
			if count := float64(p.outcomes[outcome]); count > 0 {
				series.Points = append(series.Points, stacks[i].Add(ui.Unix(p.start.Add(r.step/2)), r.step.Seconds(), count))
			}
		}
		if len(series.Points) > 0 {
			c.Series = append(c.Series, series)
		}
	}
	return c
}

func (r *Report) engineLoad(g *Group) ui.Chart {
	c := r.overTime(loadLabel, g)
	c.Unit = ui.UnitRate
	c.Series = []ui.Series{
		r.line(g, ui.Series{Name: "running", Kind: ui.Line, Colour: "decoding"}, func(p *period) (float64, bool) {
			return p.running / p.seconds, p.seconds > 0
		}),
		r.line(g, ui.Series{Name: "waiting", Kind: ui.Line, Colour: "waiting"}, func(p *period) (float64, bool) {
			return p.waiting / p.seconds, p.seconds > 0
		}),
	}
	if servers := r.serversOf(g); len(servers) == 1 && servers[0].Capacity != nil {
		c.Limit = *servers[0].Capacity
		c.LimitName = fmt.Sprintf("capacity: %.0f", *servers[0].Capacity)
	}
	return c
}

// shareScales gives like charts of a few groups one scale.
func shareScales(sections []section) {
	if len(sections) > maxSharingScale {
		return
	}
	tops := map[string]float64{}
	for _, s := range sections {
		for _, c := range s.Charts {
			tops[c.Label] = max(tops[c.Label], c.Highest())
		}
	}
	for _, s := range sections {
		for i := range s.Charts {
			s.Charts[i].Top = tops[s.Charts[i].Label]
		}
	}
}

// leadChart picks the group and the chart that show the first finding best.
func (r *Report) leadChart() (*Group, ui.Panel) {
	first := r.Findings[0]
	if c := first.comparison; c != nil {
		return c.part, r.comparisonChart(c)
	}
	groups := r.shown()
	if t := first.trouble; t != nil {
		at := t.at(r)
		if own := slices.DeleteFunc(slices.Clone(groups), func(g *Group) bool { return !g.holds(at) }); len(own) > 0 {
			groups = own
		}
	}
	g := slices.MaxFunc(groups, func(a, b *Group) int { return cmp.Compare(a.Requests, b.Requests) })
	wanted := paceLabel
	if t := first.trouble; t != nil && t.whole.State == verdict.Failing {
		wanted = outcomesLabel
	} else if t != nil && t.whole.IsFeltAsWait() {
		wanted = waitLabel
	}
	charts := r.charts(g)
	return g, charts[max(slices.IndexFunc(charts, func(c ui.Panel) bool { return c.Label == wanted }), 0)]
}

func (r *Report) comparisonChart(c *Comparison) ui.Panel {
	name := c.contrasts()[0].name
	figures := slices.Concat(c.part.figures(), c.reference.figures())
	f := figures[max(slices.IndexFunc(figures, func(f figure) bool { return f.name == name }), 0)]
	median := func(p *period) (float64, bool) { return quantile(f.inPeriod(p), 50) }
	both := r.overTime(f.label, c.part)
	both.Limit, both.Series = 0, []ui.Series{
		r.line(c.reference, ui.Series{Name: r.partOf(c.Reference), Kind: ui.Line, Colour: "unsplit"}, median),
		r.line(c.part, ui.Series{Name: r.partOf(c.Key), Kind: ui.Line, Colour: "observed"}, median),
	}
	return ui.Panel{Chart: both, Note: "Medians, in steps of " + ui.Span(r.step) + "."}
}
