package profile

import "math"

const (
	// Before any evidence, a term of its usual size may make costShare of a figure, and a point is off by noise.
	// Both are standard deviations.
	costShare, noise = 0.15, 0.05
	// independentPoints bounds those that a cost is taken to rest on, since they overlap.
	independentPoints = 1000
	// The unknowns are each term's cost, and then the ratio.
	ratioPlace, unknowns = termCount, termCount + 1
)

// estimate is the result of a fit.
type estimate struct {
	logRatio float64
	// unknownCosts is the variance in it from costs that the points do not show, since their terms hardly varied.
	unknownCosts float64
}

// fit explains each figure as that of its stratum plus a cost for each term, all times the ratio on the other side.
// So the ratio comes from the loads that both have met, and what their requests differ by in size is taken out.
func fit(strata []*stratum) (e estimate) {
	const rounds = 4 // of Gauss-Newton
	for range rounds {
		var eq equations
		for _, s := range strata {
			eq.addStratum(s, math.Exp(e.logRatio))
		}
		prior := eq.addPrior()
		// With the sides swapped, the solution says what each row adds to the ratio.
		influence := solve(transposed(eq.left), [unknowns]float64{ratioPlace: 1})
		change := 0.0
		e.unknownCosts = 0
		for i := range unknowns {
			change += influence[i] * eq.right[i]
			unknown := influence[i] * prior[i]
			e.unknownCosts += unknown * unknown
		}
		e.logRatio += math.Log(max(1+change, 0.1))
	}
	return e
}

// equations are those of a regression with instruments. Errors are relative.
type equations struct {
	left  [unknowns][unknowns]float64
	right [unknowns]float64
	// sizes sums each term's square, over that of the figure, by weight.
	sizes          Terms
	weight, points float64
}

func (eq *equations) addStratum(s *stratum, ratio float64) {
	reference, other := &s[0], &s[1]
	weight := reference.weight + other.weight
	level := (reference.seconds + other.seconds/ratio) / weight
	eq.addScatter(reference, 1, level)
	eq.addScatter(other, ratio, level)
	if reference.weight == 0 || other.weight == 0 {
		return
	}
	var apart [unknowns]float64
	for i := range termCount {
		apart[i] = (other.terms[i]/other.weight - reference.terms[i]/reference.weight) / level
	}
	otherLevel := other.seconds / other.weight / ratio
	apart[ratioPlace] = otherLevel / level
	slower := (otherLevel - reference.seconds/reference.weight) / level
	shared := reference.weight * other.weight / weight
	instruments := apart
	instruments[ratioPlace] = 1
	for i := range unknowns {
		eq.right[i] += shared * instruments[i] * slower
		for j := range unknowns {
			eq.left[i][j] += shared * instruments[i] * apart[j]
		}
	}
}

// addScatter adds what the differences within a cell show of the costs.
func (eq *equations) addScatter(c *cell, ratio, level float64) {
	if c.weight == 0 {
		return
	}
	eq.weight += c.weight
	eq.points += c.points
	for i := range termCount {
		eq.sizes[i] += c.terms[i] * c.terms[i] / (c.weight * level * level)
		if c.instruments[i] == 0 {
			continue
		}
		// An instrument is brought to the size of its term.
		scale, mean := c.terms[i]/c.instruments[i]/(level*level), c.instruments[i]/c.weight
		eq.right[i] += scale * (c.bySeconds[i] - mean*c.seconds) / ratio
		for j := range termCount {
			eq.left[i][j] += scale * (c.byTerms[i][j] - mean*c.terms[j])
		}
	}
}

// addPrior draws each cost towards 0. It gives what a cost of one standard deviation would have added to each row.
func (eq *equations) addPrior() (pull [unknowns]float64) {
	pointWeight := eq.weight / min(eq.points, independentPoints)
	for i, size := range eq.sizes {
		if size == 0 {
			eq.left[i][i] = 1
			continue
		}
		deviation := costShare / math.Sqrt(size/eq.weight)
		precision := pointWeight * noise * noise / (deviation * deviation)
		eq.left[i][i] += precision
		pull[i] = precision * deviation
	}
	return pull
}

func transposed(a [unknowns][unknowns]float64) (t [unknowns][unknowns]float64) {
	for i := range a {
		for j := range a {
			t[j][i] = a[i][j]
		}
	}
	return t
}

// solve gives x in a·x = b, by Gauss-Jordan elimination. The prior keeps the diagonal from 0.
func solve(a [unknowns][unknowns]float64, b [unknowns]float64) [unknowns]float64 {
	for i := range a {
		for row := range a {
			if row == i {
				continue
			}
			share := a[row][i] / a[i][i]
			b[row] -= share * b[i]
			for column := range a {
				a[row][column] -= share * a[i][column]
			}
		}
	}
	for i := range b {
		b[i] /= a[i][i]
	}
	return b
}
