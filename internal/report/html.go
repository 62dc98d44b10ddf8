package report

import (
	"embed"
	"fmt"
	"html/template"
	"io"
	"time"

	"github.com/tokenpace/tokenpace/internal/chart"
	"github.com/tokenpace/tokenpace/internal/human"
)

//go:embed page.html page.css
var pageFiles embed.FS

// maxSharingScale is the most groups whose charts share a scale. More are seldom alike.
const maxSharingScale = 4

type page struct {
	*Report
	Version, Promised string
	Style             template.CSS
	Sections          []section
}

type section struct {
	*Group
	Charts []titledChart
}

type titledChart struct {
	chart.Chart
	Note string
}

// WriteHTML writes one page that needs no script and loads nothing.
func (r *Report) WriteHTML(w io.Writer, version string) error {
	layout, err := template.ParseFS(pageFiles, "page.html")
	if err != nil {
		return err
	}
	style, err := pageFiles.ReadFile("page.css")
	if err != nil {
		return err
	}
	p := page{Report: r, Version: version, Promised: human.Seconds(r.PromisedPace), Style: template.CSS(chart.Style + string(style))}
	for _, g := range r.Groups {
		p.Sections = append(p.Sections, section{g, r.charts(g)})
	}
	if len(p.Sections) <= maxSharingScale {
		shareScales(p.Sections)
	}
	return layout.Execute(w, p)
}

func shareScales(sections []section) {
	for i := range sections[0].Charts {
		top := 0.0
		for _, s := range sections {
			top = max(top, s.Charts[i].Highest())
		}
		for _, s := range sections {
			s.Charts[i].Top = top
		}
	}
}

func (r *Report) charts(g *Group) []titledChart {
	overTime := "In steps of " + human.Span(r.step) + "."
	const byHour = "The median over all days, with its 95% interval."
	limit := "promised: "
	if r.PromisedPace == r.TPOTObjective {
		limit = "objective: "
	}
	tpot := chart.Chart{Limit: r.PromisedPace, LimitName: limit + human.Seconds(r.PromisedPace), Empty: "No request has a TPOT."}
	ttft := chart.Chart{Limit: r.TTFTObjective, LimitName: "objective: " + human.Seconds(r.TTFTObjective), Empty: "No request has a TTFT."}
	return []titledChart{
		{r.overTime(tpot, "Time per output token", g, func(p period) *Spread { return p.tpot }), overTime},
		{r.overTime(ttft, "Time to first token", g, func(p period) *Spread { return p.ttft }), overTime},
		{r.byHour(tpot, "TPOT by hour of the day", g, func(h Hour) *Spread { return h.TPOT }), byHour},
		{r.byHour(ttft, "TTFT by hour of the day", g, func(h Hour) *Spread { return h.TTFT }), byHour},
	}
}

func (r *Report) overTime(c chart.Chart, label string, g *Group, pick func(period) *Spread) chart.Chart {
	c.Label, c.X = label, chart.Clock(r.From.Truncate(r.step), r.To.Truncate(r.step).Add(r.step))
	median := chart.Series{Name: "p50", Kind: chart.Line, Colour: "observed"}
	tail := chart.Series{Name: "p90", Kind: chart.Dashed, Colour: "tail"}
	var previous time.Time
	for _, p := range g.timeline {
		if s := pick(p); s != nil {
			x, afterGap := chart.Unix(p.start.Add(r.step/2)), p.start.Sub(previous) > max(r.step, minGap)
			median.Points = append(median.Points, chart.Point{X: x, Y: s.P50, AfterGap: afterGap})
			tail.Points = append(tail.Points, chart.Point{X: x, Y: s.P90, AfterGap: afterGap})
			previous = p.start
		}
	}
	c.Series = []chart.Series{tail, median}
	band := func(i Interval, state string) {
		c.Bands = append(c.Bands, chart.Band{From: chart.Unix(i.From), To: chart.Unix(i.To), State: state})
	}
	for _, gap := range g.Coverage.Longest {
		if gap.Length() > r.step {
			band(gap, "gap")
		}
	}
	for _, e := range r.Episodes {
		if e.Model == g.Model && e.Upstream == g.Upstream {
			band(e.Interval, string(e.State))
		}
	}
	return c
}

func (r *Report) byHour(c chart.Chart, label string, g *Group, pick func(Hour) *Spread) chart.Chart {
	c.Label, c.X = label, chart.HoursOfDay(r.TimeZone)
	series := chart.Series{Name: "p50", Kind: chart.Dots, Colour: "observed"}
	for _, h := range g.Hours {
		if s := pick(h); s != nil {
			p := chart.Point{X: float64(h.Hour) + 0.5, Y: s.P50, Tip: fmt.Sprintf("%02d:00: %s, from %s", h.Hour, human.Seconds(s.P50), human.Plural(s.Count, "request"))}
			if s.P50Interval != nil {
				p.Low, p.High = s.P50Interval[0], s.P50Interval[1]
			}
			series.Points = append(series.Points, p)
		}
	}
	c.Series = []chart.Series{series}
	return c
}
