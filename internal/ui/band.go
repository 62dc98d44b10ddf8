package ui

import (
	"cmp"
	"slices"
	"unicode/utf8"
)

// Band is a stretch of the X axis in one state.
type Band struct {
	From, To float64
	State    string // a class in Style
	Label    string // State, if empty
}

func (b Band) name() string { return cmp.Or(b.Label, b.State) }

// A chart's width is not known here, so labels are placed for the narrowest
// plot, and more are added that Style shows only in a wide one.
const (
	narrowPlot  = 200 // pixels
	widePlot    = 440
	letterWidth = 7.5
	// minNamedBand is in percent of the width.
	minNamedBand = 3
)

// bandLabel is a band's name, centred at a place in percent.
type bandLabel struct {
	Band
	at       float64
	wideOnly bool
}

// reach is how far the label goes to either side, in percent of a plot.
func (l bandLabel) reach(plot float64) float64 {
	return 50 * letterWidth * float64(utf8.RuneCountInString(l.name())+1) / plot
}

func (c *canvas) bands(bands []Band) {
	for _, band := range bands {
		from := c.x.percent(band.From)
		c.print(`<rect class="band %s" x="%.2f%%" width="%.2f%%" height="100%%">`, band.State, from, max(c.x.percent(band.To)-from, 0.2))
		c.close("rect", band.name())
	}
	for _, label := range placeLabels(bands, c.x) {
		class := label.State
		if label.wideOnly {
			class += " wide-only"
		}
		c.print(`<text class="band-name %s" x="%.2f%%" y="-6" text-anchor="middle">%s</text>`, class, label.at, label.name())
	}
}

// placeLabels names the widest bands first, and leaves out a name that would touch another. The legend has them all.
func placeLabels(bands []Band, x Axis) (placed []bandLabel) {
	width := func(b Band) float64 { return x.percent(b.To) - x.percent(b.From) }
	left := slices.SortedStableFunc(slices.Values(bands), func(a, b Band) int { return cmp.Compare(width(b), width(a)) })
	for _, plot := range []float64{narrowPlot, widePlot} {
		left = slices.DeleteFunc(left, func(band Band) bool {
			label := bandLabel{Band: band, wideOnly: plot == widePlot}
			reach := label.reach(plot)
			// A label may stand a little into the margin, which keeps it above its band.
			const margin = 6
			label.at = min(max(x.percent(band.From)+width(band)/2, reach-margin), 100+margin-reach)
			touches := func(other bandLabel) bool { return max(other.at-label.at, label.at-other.at) < reach+other.reach(plot) }
			adrift := label.at < x.percent(band.From) || label.at > x.percent(band.To)
			if width(band) < minNamedBand || adrift || slices.ContainsFunc(placed, touches) {
				return false
			}
			placed = append(placed, label)
			return true
		})
	}
	return placed
}
