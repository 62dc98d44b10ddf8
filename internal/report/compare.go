package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/tokenpace/tokenpace/internal/stat"
	"github.com/tokenpace/tokenpace/internal/ui"
)

// unlikeRate is the ratio of request rates from which a difference may be the load's doing.
const unlikeRate = 1.25

// compareParts gives each part of a group its share of the load, and holds it against another.
func (r *Report) compareParts() {
	for rest := r.Groups; len(rest) > 0; {
		count := 1
		for count < len(rest) && rest[count].whole() == rest[0].whole() {
			count++
		}
		if count > 1 {
			r.compare(rest[:count])
		}
		rest = rest[count:]
	}
}

// compare holds each set-up against the one before it, and any other part against the middle one by pace.
func (r *Report) compare(parts []*Group) {
	var seconds float64
	for _, g := range parts {
		seconds += g.Load.Seconds
	}
	for _, g := range parts {
		g.Load.Share = new(g.Load.Seconds / cmp.Or(seconds, 1))
	}
	measured := slices.DeleteFunc(slices.Clone(parts), func(g *Group) bool { return g.Duration == nil })
	byPace := slices.SortedStableFunc(slices.Values(measured), func(a, b *Group) int {
		return cmp.Compare(cmp.Or(a.TPOT, a.Duration).P50, cmp.Or(b.TPOT, b.Duration).P50)
	})
	for i, g := range measured {
		reference := byPace[(len(byPace)-1)/2]
		if r.By == ByBaselineID {
			reference = measured[max(i-1, 0)]
		}
		if g != reference {
			r.Comparisons = append(r.Comparisons, Comparison{
				Key: g.Key, Reference: reference.Key, part: g, reference: reference,
				TPOT: g.TPOT.Less(reference.TPOT), TTFT: g.TTFT.Less(reference.TTFT), Duration: g.Duration.Less(reference.Duration),
			})
		}
	}
}

// contrast is one figure of a comparison.
type contrast struct {
	name            string
	part, reference *stat.Spread
	*stat.Difference
}

// contrasts gives the figures that both parts have. Durations differ with the replies' lengths, so they only stand in.
func (c *Comparison) contrasts() []contrast {
	all := []contrast{{"TPOT", c.part.TPOT, c.reference.TPOT, c.TPOT}, {"TTFT", c.part.TTFT, c.reference.TTFT, c.TTFT}}
	if c.TPOT == nil {
		all = append(all, contrast{"Duration", c.part.Duration, c.reference.Duration, c.Duration})
	}
	return slices.DeleteFunc(all, func(c contrast) bool { return c.Difference == nil })
}

// clear says whether the interval leaves out 0.
func (c contrast) clear() bool { return c.Interval != nil && c.Interval[0]*c.Interval[1] > 0 }

func (c contrast) change() string {
	const manyTimes = 3
	if c.Ratio >= manyTimes {
		return signed(c.Seconds) + " (" + ui.Number(c.Ratio) + " times)"
	}
	return fmt.Sprintf("%s (%+d%%)", signed(c.Seconds), int(math.Round(100*(c.Ratio-1))))
}

func (c contrast) interval() string {
	if c.Interval == nil {
		return "too short to tell"
	}
	return signed(c.Interval[0]) + " to " + signed(c.Interval[1])
}

func signed(seconds float64) string {
	if seconds < 0 {
		return "-" + ui.Seconds(-seconds)
	}
	return "+" + ui.Seconds(seconds)
}

// comparisonFinding words the widest difference in the first figure that the parts have.
func (r *Report) comparisonFinding() (f Finding, clear bool) {
	var widest *Comparison
	var figure contrast
	for i := range r.Comparisons {
		c := &r.Comparisons[i]
		if all := c.contrasts(); len(all) > 0 && (widest == nil || math.Abs(math.Log(all[0].Ratio)) > math.Abs(math.Log(figure.Ratio))) {
			widest, figure = c, all[0]
		}
	}
	if widest == nil {
		return Finding{}, false
	}
	how := fmt.Sprintf("%.0f%% slower", 100*(figure.Ratio-1))
	if figure.Ratio < 1 {
		how = fmt.Sprintf("%.0f%% faster", 100*(1-figure.Ratio))
	}
	unit := map[string]string{"TPOT": "a token", "TTFT": "to the first token", "Duration": "a request"}[figure.name]
	f = Finding{comparison: widest, Text: fmt.Sprintf("With %s %s, %s was %s than with %s: %s %s, against %s. The difference is %s",
		r.By, widest.part.part(), widest.whole(),
		how, widest.reference.part(), ui.Seconds(figure.part.P50), unit, ui.Seconds(figure.reference.P50), signed(figure.Seconds))}
	switch {
	case figure.Interval == nil:
		f.Text += ", but the logs are too short to rule out chance."
	case !figure.clear():
		f.Text += ", which may be chance: its 95% interval is " + figure.interval() + "."
	default:
		f.Text += ", with a 95% interval of " + figure.interval() + "."
	}
	if a, b := widest.part.rate(), widest.reference.rate(); figure.clear() && max(a, b) > unlikeRate*min(a, b) {
		f.Text += fmt.Sprintf(" The load differed too: %s requests a second, against %s.", ui.Number(a), ui.Number(b))
	}
	return f, figure.clear() && math.Abs(math.Log(figure.Ratio)) > math.Log(r.limits.UnexplainedRatio)/2
}

// rate is in requests a second, outside the gaps.
func (g *Group) rate() float64 { return float64(g.Requests) / max(g.covered, 1) }

// labelFinding words who made the load and who was hurt: in the longest episode, or else over all of the time.
func (r *Report) labelFinding() Finding {
	if len(r.Episodes) > 0 {
		if e := slices.MaxFunc(r.Episodes, func(a, b Episode) int { return cmp.Compare(a.Hurt, b.Hurt) }); len(e.Labels) > 0 {
			return Finding{Text: "In the episode of " + e.When(r.zone) + ", " + r.shares(e.Labels)}
		}
	}
	busiest := slices.MaxFunc(r.Groups, func(a, b *Group) int { return cmp.Compare(a.Load.Seconds, b.Load.Seconds) })
	var shares []LabelShare
	for _, g := range r.Groups {
		if g.whole() == busiest.whole() && g.Load.Share != nil {
			shares = append(shares, LabelShare{g.Label, *g.Load.Share, g.Requests, g.Goodput.Counted - g.Goodput.Good})
		}
	}
	if len(shares) == 0 {
		return Finding{}
	}
	return Finding{Text: "For " + busiest.whole().String() + ", " + r.shares(shares)}
}

func (r *Report) shares(shares []LabelShare) string {
	const named = 4
	most := slices.MaxFunc(shares, func(a, b LabelShare) int { return cmp.Compare(a.Share, b.Share) })
	text := fmt.Sprintf("%s %s made %s of the load.", r.By, most.Label, ui.Percent(most.Share))
	hurt := slices.DeleteFunc(slices.Clone(shares), func(s LabelShare) bool { return s.Hurt == 0 })
	if len(hurt) == 0 {
		return text + " No request was hurt."
	}
	slices.SortStableFunc(hurt, func(a, b LabelShare) int { return cmp.Compare(b.Hurt, a.Hurt) })
	var parts []string
	for _, s := range hurt {
		parts = append(parts, fmt.Sprintf("%s (%s of %s)", s.Label, ui.Count(s.Hurt), ui.Plural(s.Requests, "request")))
	}
	return text + " Hurt: " + firstFew(parts, named) + "."
}
