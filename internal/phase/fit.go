package phase

import "math"

// sample is the prefill time of a prompt.
type sample struct{ tokens, seconds float64 }

// fit is a robust regression of seconds on tokens over the latest samples:
// a fixed cost, a cost per token, and attention's cost per token squared.
type fit struct {
	samples [2 * windowSize]sample
	added   int
	fitted  int // samples added when the rest was computed

	terms        [3]float64 // none negative; tokens are in units of large
	small, large float64    // prompts near both ends of those seen
	// scatter is the median error, as a share of the fitted time.
	scatter float64
}

func (f *fit) add(s sample) {
	f.samples[f.added%len(f.samples)] = s
	f.added++
}

func (f *fit) seconds(tokens float64) float64 {
	f.refresh()
	return f.at(tokens)
}

func (f *fit) at(tokens float64) float64 {
	x := tokens / f.large
	// Far past the prompts seen, only proportion is safe.
	const reach = 2
	beyond := max(1, x/reach)
	x /= beyond
	return beyond * (f.terms[0] + x*(f.terms[1]+x*f.terms[2]))
}

// tight says whether most samples lie near the fit.
func (f *fit) tight() bool {
	f.refresh()
	return f.scatter < 0.15
}

// lowerHalf keeps the samples that are below the fit, or just above it.
func (f *fit) lowerHalf() (lower fit) {
	for _, s := range f.samples[:min(f.added, len(f.samples))] {
		if s.seconds < 1.1*f.seconds(s.tokens) {
			lower.add(s)
		}
	}
	return lower
}

// refresh fits again once an eighth of the samples are new.
func (f *fit) refresh() {
	samples := f.samples[:min(f.added, len(f.samples))]
	if f.added-f.fitted <= len(samples)/8 {
		return
	}
	f.fitted = f.added
	var scratch [len(f.samples)]float64
	over := func(q float64, value func(sample) float64) float64 {
		for i, s := range samples {
			scratch[i] = value(s)
		}
		return quantile(scratch[:len(samples)], q)
	}
	tokens := func(s sample) float64 { return s.tokens }
	f.small, f.large = over(0.1, tokens), over(0.9, tokens)
	f.terms = [3]float64{over(0.5, func(s sample) float64 { return s.seconds })}

	const samplesPerTerm, rounds = 4, 8
	if f.large > 1.2*f.small && len(samples) > 2 {
		for range rounds {
			f.improve(samples, len(samples) > 3*samplesPerTerm)
		}
	}
	f.scatter = over(0.5, func(s sample) float64 { return math.Abs(s.seconds/f.at(s.tokens) - 1) })
}

// improve is one round of reweighted least squares towards the median of relative error.
func (f *fit) improve(samples []sample, curved bool) {
	const closeEnough = 0.03
	var x [5]float64  // weighted sums of the powers of tokens
	var xy [3]float64 // and of those times seconds
	for _, s := range samples {
		fitted := f.at(s.tokens)
		weight := 1 / (fitted * max(closeEnough*fitted, math.Abs(s.seconds-fitted)))
		for power := range x {
			x[power] += weight
			if power < len(xy) {
				xy[power] += weight * s.seconds
			}
			weight *= s.tokens / f.large
		}
	}
	if curved {
		// Eliminating the constant leaves two equations.
		a, b, c := x[2]-x[1]*x[1]/x[0], x[3]-x[1]*x[2]/x[0], x[4]-x[2]*x[2]/x[0]
		linear, square := solve(a, b, c, xy[1]-x[1]*xy[0]/x[0], xy[2]-x[2]*xy[0]/x[0])
		if fixed := (xy[0] - linear*x[1] - square*x[2]) / x[0]; fixed > 0 && linear > 0 && square > 0 {
			f.terms = [3]float64{fixed, linear, square}
			return
		}
	}
	switch fixed, linear := solve(x[0], x[1], x[2], xy[0], xy[1]); {
	case !(linear > 0):
		f.terms = [3]float64{xy[0] / x[0]}
	case !(fixed > 0):
		f.terms = [3]float64{0, xy[1] / x[2]}
	default:
		f.terms = [3]float64{fixed, linear}
	}
}

// solve gives u and v with a·u + b·v = p and b·u + c·v = q, or zeros if they are not determined.
func solve(a, b, c, p, q float64) (u, v float64) {
	determinant := a*c - b*b
	if !(determinant > 1e-9*a*c) {
		return 0, 0
	}
	return (p*c - q*b) / determinant, (a*q - b*p) / determinant
}
