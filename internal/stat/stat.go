// Package stat holds the estimators: means, quantiles, and a piecewise linear curve.
package stat

import (
	"math"
	"slices"
)

// EWMA is a weighted mean whose old terms fade exponentially. Its zero value has no terms.
type EWMA struct{ Sum, Weight float64 }

// Add adds a term and fades nothing.
func (m *EWMA) Add(value, weight float64) {
	m.Sum += value * weight
	m.Weight += weight
}

// Merge adds the terms of another mean.
func (m *EWMA) Merge(other EWMA) {
	m.Sum += other.Sum
	m.Weight += other.Weight
}

// Fade multiplies the weight of every term so far.
func (m *EWMA) Fade(keep float64) {
	m.Sum *= keep
	m.Weight *= keep
}

// Update adds a term to a mean of about the last n terms.
func (m *EWMA) Update(value, weight, n float64) {
	m.Fade(1 - 1/n)
	m.Add(value, weight)
}

// Count adds a yes as 1 and a no as 0, so that the mean is the share of yeses.
func (m *EWMA) Count(yes bool, weight float64) {
	if yes {
		m.Sum += weight
	}
	m.Weight += weight
}

// Vote counts a yes or a no among about the last n.
func (m *EWMA) Vote(yes bool, n float64) {
	m.Fade(1 - 1/n)
	m.Count(yes, 1)
}

// Or gives the mean, or fallback if it has no terms.
func (m EWMA) Or(fallback float64) float64 {
	if m.Weight <= 0 {
		return fallback
	}
	return m.Sum / m.Weight
}

// Knot is a point of a Line, with the weight of the evidence for it.
type Knot struct{ X, Y, Weight float64 }

// Line is piecewise linear. Its knots are in order of X.
type Line []Knot

// At interpolates between the knots, and is flat beyond them. There must be a knot.
func (l Line) At(x float64) float64 {
	if x <= l[0].X {
		return l[0].Y
	}
	for i := 1; i < len(l); i++ {
		if a, b := l[i-1], l[i]; x < b.X {
			return a.Y + (b.Y-a.Y)*(x-a.X)/(b.X-a.X)
		}
	}
	return l.Last().Y
}

// Last is the knot with the greatest X.
func (l Line) Last() Knot { return l[len(l)-1] }

// Isotonic replaces the line by its isotonic regression: the nearest one that
// never falls. It pools adjacent violators.
func (l Line) Isotonic() {
	type pool struct {
		EWMA
		from int
	}
	var pools []pool
	for i, k := range l {
		next := pool{EWMA{k.Y * k.Weight, k.Weight}, i}
		for len(pools) > 0 && pools[len(pools)-1].Or(0) > next.Or(0) {
			previous := pools[len(pools)-1]
			next.Merge(previous.EWMA)
			next.from = previous.from
			pools = pools[:len(pools)-1]
		}
		pools = append(pools, next)
	}
	end := len(l)
	for i := len(pools) - 1; i >= 0; i-- {
		for j := pools[i].from; j < end; j++ {
			l[j].Y = pools[i].Or(0)
		}
		end = pools[i].from
	}
}

// Clamp bounds a value.
func Clamp(value, low, high float64) float64 { return min(max(value, low), high) }

// Quantile interpolates between the values. It is 0 if there are none.
func Quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	values = slices.Clone(values)
	slices.Sort(values)
	whole, part := math.Modf(q * float64(len(values)-1))
	below := values[int(whole)]
	above := values[min(int(whole)+1, len(values)-1)]
	return below + part*(above-below)
}

// Median is the Quantile at one half.
func Median(values []float64) float64 { return Quantile(values, 0.5) }
