package status

import (
	"fmt"
	"time"

	"github.com/tokenpace/tokenpace/internal/chart"
	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/human"
)

type partLook struct{ name, colour string }

func partLooks() [partCount]partLook {
	return [partCount]partLook{
		partTransit: {"transit", "transit"}, partModelLoad: {"model load", "load"}, partQueue: {"queue", "queue"},
		partPrefill: {"prefill", "prefill"}, partUnsplit: {"not split", "unsplit"},
	}
}

// timeline draws one history against the clock of the reader's zone.
type timeline struct {
	history
	now time.Time
}

func (t timeline) frame(label, empty string) chart.Chart {
	from := t.now.Add(-time.Minute)
	if len(t.bins) > 0 && t.bins[0].start.Before(from) {
		from = t.bins[0].start.In(t.now.Location())
	}
	c := chart.Chart{Label: label, Empty: empty, X: chart.Clock(from, t.now.Truncate(t.step).Add(t.step))}
	for _, b := range t.bins {
		if b.state != drift.Saturated && b.state != drift.Contended {
			continue
		}
		band := chart.Band{From: chart.Unix(b.start), To: chart.Unix(b.start.Add(t.step)), State: string(b.state)}
		if last := len(c.Bands) - 1; last >= 0 && c.Bands[last].To == band.From && c.Bands[last].State == band.State {
			c.Bands[last].To = band.To
		} else {
			c.Bands = append(c.Bands, band)
		}
	}
	return c
}

func (t timeline) middle(b bin) float64 { return chart.Unix(b.start.Add(t.step / 2)) }

func (t timeline) clock(b bin) string { return b.start.In(t.now.Location()).Format(time.TimeOnly) }

func (t timeline) line(pick func(bin) mean) (points []chart.Point) {
	var previous time.Time
	for _, b := range t.bins {
		if m := pick(b); m.count > 0 {
			points = append(points, chart.Point{X: t.middle(b), Y: m.value(), AfterGap: b.start.Sub(previous) > t.step})
			previous = b.start
		}
	}
	return points
}

func (t timeline) pace() chart.Chart {
	c := t.frame("Observed and expected time per token", "No pace yet. It is measured from streamed replies.")
	c.Series = []chart.Series{
		{Name: "observed", Kind: chart.Line, Colour: "observed", Points: t.line(func(b bin) mean { return b.pace })},
		{Name: "expected at this load", Kind: chart.Dashed, Colour: "expected", Points: t.line(func(b bin) mean { return b.expected })},
	}
	return c
}

func (t timeline) ttft() chart.Chart {
	c := t.frame("Mean time to first token, by phase", "No streamed reply has ended yet.")
	below := make([]float64, len(t.bins))
	for part, look := range partLooks() {
		series := chart.Series{Name: look.name, Kind: chart.Bars, Colour: look.colour}
		for i, b := range t.bins {
			if m := b.ttft[part]; m.sum > 0 {
				series.Points = append(series.Points, chart.Point{
					X: t.middle(b), Width: 0.84 * t.step.Seconds(), Low: below[i], Y: below[i] + m.value(),
					Tip: fmt.Sprintf("%s: %s %s, the mean of %s", t.clock(b), look.name, human.Seconds(m.value()), human.Plural(int(m.count), "request")),
				})
				below[i] += m.value()
			}
		}
		c.Series = append(c.Series, series)
	}
	return c
}

func (t timeline) curve(status *drift.Status) chart.Chart {
	usual := chart.Series{Name: "observed", Kind: chart.Dots, Colour: "observed"}
	contended := chart.Series{Name: "while contended", Kind: chart.Dots, Colour: "contended"}
	learned := chart.Series{Name: "learned", Kind: chart.Dashed, Colour: "expected"}
	top := 0.0
	point := func(streams, pace float64, what string) chart.Point {
		top = max(top, streams)
		return chart.Point{X: streams, Y: pace, Tip: fmt.Sprintf("%s: %s at %s streams", what, human.Seconds(pace), human.Number(streams))}
	}
	for _, b := range t.bins {
		series := &usual
		if b.state == drift.Contended {
			series = &contended
		}
		if b.streams.count > 0 {
			series.Points = append(series.Points, point(b.streams.value(), b.pace.value(), t.clock(b)+", "+string(b.state)))
		}
	}
	for _, p := range status.Curve {
		learned.Points = append(learned.Points, point(p.Streams, p.Pace, "learned"))
	}
	return chart.Chart{
		Label: "Time per token against concurrency", Empty: "The curve is learned from streamed replies.",
		X: chart.Counts(top, "streams decoding"), Series: []chart.Series{usual, contended, learned},
	}
}

func hoursChart(status *drift.Status) chart.Chart {
	series := chart.Series{Name: "pace", Kind: chart.Bars, Colour: "observed"}
	for hour, pace := range status.Hours {
		if pace != nil {
			series.Points = append(series.Points, chart.Point{X: float64(hour) + 0.5, Width: 0.8, Y: *pace, Tip: fmt.Sprintf("%02d:00 UTC: %s", hour, human.Seconds(*pace))})
		}
	}
	return chart.Chart{
		Label: "Time per token by hour of the day", Empty: "Each hour appears once it has had enough traffic.",
		X: chart.HoursOfDay("UTC"), Series: []chart.Series{series},
	}
}
