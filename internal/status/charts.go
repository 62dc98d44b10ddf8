package status

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/chart"
	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/human"
	"github.com/tokenpace/tokenpace/internal/record"
)

type look struct{ name, colour string }

func partLooks() [partCount]look {
	return [partCount]look{
		partTransit: {"transit", "transit"}, partModelLoad: {"model load", "model_load"}, partQueue: {"queue", "queue"},
		partPrefill: {"prefill", "prefill"}, partHeld: {"held", "held"}, partUnsplit: {"not split", "unsplit"},
	}
}

// panel is a chart under its heading.
type panel struct {
	ID, Title, Note string
	chart.Chart
}

// timeline draws one history against the clock of the reader's zone.
type timeline struct {
	history
	episodes []episode.Episode
	now      time.Time
	rest     func()
}

// figure is one series of a timeline. Its value in a bin is NaN or 0 where there is none.
type figure struct {
	look
	kind  chart.Kind
	value func(*bin) float64
}

// plot draws figures, of which bars stack, and has a stop at each bin that holds any.
func (t timeline) plot(c chart.Chart, format func(float64) string, figures ...figure) chart.Chart {
	t.frame(&c)
	c.Series = make([]chart.Series, len(figures))
	for i, f := range figures {
		c.Series[i] = chart.Series{Name: f.name, Kind: f.kind, Colour: f.colour}
	}
	step := t.step().Seconds()
	c.Stops = make([]chart.Stop, 0, len(t.bins))
	for i := range t.bins {
		t.rest()
		b := &t.bins[i]
		stop, below := chart.Stop{X: chart.Unix(b.start) + step/2, Title: t.title(b)}, 0.0
		for j, f := range figures {
			value, points := f.value(b), c.Series[j].Points
			if !(value > 0) {
				continue
			}
			p := chart.Point{X: stop.X, Y: value, AfterGap: len(points) > 0 && stop.X-points[len(points)-1].X > 1.5*step}
			if f.kind == chart.Bars {
				p.Width, p.Low, p.Y = 0.84*step, below, below+value
				below += value
			}
			if points == nil {
				c.Series[j].Points = make([]chart.Point, 0, len(t.bins)-i)
			}
			c.Series[j].Points = append(c.Series[j].Points, p)
			stop.Rows = append(stop.Rows, chart.StopRow{Colour: f.colour, Name: f.name, Value: format(value)})
		}
		if len(stop.Rows) > 1 && below > 0 {
			stop.Rows = append(stop.Rows, chart.StopRow{Name: "in all", Value: format(below)})
		}
		if len(stop.Rows) > 0 {
			c.Stops = append(c.Stops, stop)
		}
	}
	return c
}

func (t timeline) frame(c *chart.Chart) {
	from := t.now.Add(-time.Minute)
	if len(t.bins) > 0 && t.bins[0].start.Before(from) {
		from = t.bins[0].start.In(t.now.Location())
	}
	end := t.now.Truncate(t.step()).Add(t.step())
	c.X, c.Rest = chart.Clock(from, end), t.rest
	for _, e := range slices.Backward(t.episodes) {
		if e.Ongoing {
			e.To = end
		}
		if e.To.After(from) {
			c.Bands = append(c.Bands, chart.Band{From: chart.Unix(e.From), To: chart.Unix(e.To), State: string(e.State)})
		}
	}
}

// stateAt is the state of the episode that a bin lies in, if any.
func (t timeline) stateAt(b *bin) drift.State {
	middle := b.start.Add(t.step() / 2)
	for i := range t.episodes {
		if e := &t.episodes[i]; !middle.Before(e.From) && (e.Ongoing || middle.Before(e.To)) {
			return e.State
		}
	}
	return ""
}

func (t timeline) title(b *bin) string {
	clock := b.start.In(t.now.Location()).Format(time.TimeOnly)
	if state := t.stateAt(b); state != "" {
		return clock + " · " + string(state)
	}
	return clock
}

func (t timeline) pace() panel {
	return panel{"pace", "Pace", "Time per token, and what this server has shown at the same load.", t.plot(
		chart.Chart{Label: "Observed and expected time per token", Empty: "No pace has been measured yet."}, human.Seconds,
		figure{look{"observed", "observed"}, chart.Line, func(b *bin) float64 { return b.pace.value() }},
		figure{look{"expected at this load", "expected"}, chart.Dashed, func(b *bin) float64 { return b.expected.value() }},
	)}
}

func (t timeline) ttft() panel {
	var figures []figure
	for part, l := range partLooks() {
		figures = append(figures, figure{l, chart.Bars, func(b *bin) float64 { return b.ttft[part] / b.timed }})
	}
	return panel{"ttft", "Time to first token", "The mean by phase, drawn where each request ended.", t.plot(
		chart.Chart{Label: "Mean time to first token, by phase", Empty: "No streamed reply has ended yet."}, human.Seconds, figures...,
	)}
}

func (t timeline) inFlight(source episode.Source) panel {
	note, running := "Waiting ones have had no output yet. Unstreamed ones show none until their end.", "decoding"
	if source == episode.Engine {
		note, running = "What the engine runs, and what waits in its queue.", "running"
	}
	return panel{"in-flight", "Requests in flight", note, t.plot(
		chart.Chart{Label: "Requests in flight, by stage", Unit: chart.Count, Empty: "None has been seen in flight."}, human.Mean,
		figure{look{running, "decoding"}, chart.Bars, func(b *bin) float64 { return b.decoding.value() }},
		figure{look{"unstreamed", "unstreamed"}, chart.Bars, func(b *bin) float64 { return b.unstreamed.value() }},
		figure{look{"waiting", "waiting"}, chart.Bars, func(b *bin) float64 { return b.waiting.value() }},
	)}
}

func (t timeline) outcomes() panel {
	var figures []figure
	for i, outcome := range record.Outcomes() {
		figures = append(figures, figure{look{string(outcome), string(outcome)}, chart.Bars, func(b *bin) float64 { return b.ended[i] }})
	}
	return panel{"outcomes", "Outcomes", "The requests that ended in each " + human.Span(t.step()) + ".", t.plot(
		chart.Chart{Label: "Requests ended, by outcome", Unit: chart.Count, Empty: "No request has ended yet."}, human.Mean, figures...,
	)}
}

func (t timeline) curve(status *drift.Status) panel {
	c := chart.Chart{Label: "Time per token against concurrency", Empty: "The curve is learned along with the pace.", Rest: t.rest, Series: []chart.Series{
		{Name: "observed", Kind: chart.Dots, Colour: "observed"},
		{Name: "while contended", Kind: chart.Dots, Colour: "contended"},
		{Name: "learned", Kind: chart.Dashed, Colour: "expected"},
	}}
	usual, contended, learned := &c.Series[0], &c.Series[1], &c.Series[2]
	top := 0.0
	add := func(series *chart.Series, streams, pace float64, title string) {
		t.rest()
		top = max(top, streams)
		series.Points = append(series.Points, chart.Point{X: streams, Y: pace})
		c.Stops = append(c.Stops, chart.Stop{X: streams, Y: pace, Title: title, Rows: []chart.StopRow{
			{Colour: series.Colour, Name: "at " + human.Mean(streams) + " streams", Value: human.Seconds(pace)},
		}})
	}
	for i := range t.bins {
		b, series := &t.bins[i], usual
		if t.stateAt(b) == drift.Contended {
			series = contended
		}
		if b.streams.count > 0 {
			add(series, b.streams.value(), b.pace.value(), t.title(b))
		}
	}
	for _, p := range status.Curve {
		add(learned, p.Streams, p.Pace, "learned")
	}
	c.X = chart.Counts(top, "streams running")
	note := "A server that is all yours stays near its curve."
	if status.Headroom != nil {
		note += " It meets the TPOT objective up to about " + human.Mean(*status.Headroom) + " streams."
	}
	return panel{"curve", "Pace against concurrency", note, c}
}

// hours moves the detector's hours, which are those of UTC, to the reader's clock.
func (t timeline) hours(status *drift.Status) panel {
	c := chart.Chart{Label: "Time per token by hour of the day", Empty: "Each hour appears once it has had enough traffic.", X: chart.HoursOfDay(zoneName(t.now))}
	series := chart.Series{Name: "pace", Kind: chart.Bars, Colour: "observed"}
	_, east := t.now.Zone()
	for hour, pace := range status.Hours {
		if pace == nil {
			continue
		}
		from := math.Mod(float64(hour+24)+float64(east)/3600, 24)
		x := math.Mod(from+0.5, 24)
		series.Points = append(series.Points, chart.Point{X: x, Width: 0.8, Y: *pace})
		c.Stops = append(c.Stops, chart.Stop{
			X: x, Title: fmt.Sprintf("the hour from %02d:%02d", int(from), int(math.Round(from*60))%60),
			Rows: []chart.StopRow{{Colour: series.Colour, Name: series.Name, Value: human.Seconds(*pace)}},
		})
	}
	c.Series = []chart.Series{series}
	note := "A shared server slows down at its busy hours."
	if status.Stability != nil {
		note = "The slowest hour takes " + human.Ratio(*status.Stability) + " as long as the fastest."
	}
	return panel{"hours", "Pace by hour of the day", note, c}
}

// zoneName names the zone of an instant by its abbreviation or, failing that, its offset.
func zoneName(t time.Time) string {
	if name, _ := t.Zone(); name != "" && name[0] != '+' && name[0] != '-' {
		return name
	}
	return t.Format("UTC-07:00")
}
