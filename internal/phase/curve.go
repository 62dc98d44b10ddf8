package phase

import (
	"math"

	"github.com/tokenpace/tokenpace/internal/stat"
)

// Prefill is the time that a prompt of some uncached tokens took. Weight is how many prompts it stands for.
type Prefill struct{ Tokens, Seconds, Weight float64 }

// Curve is the time that a prompt takes when nothing is in its way: a fixed cost, a cost for each
// token, and attention's cost for each token squared. The estimator fits it to the latest prompts,
// and the verdict to those of its baseline. Its zero value knows nothing, and gives 0.
type Curve struct {
	// None is negative. Tokens are in units of large.
	fixed, linear, square float64
	// small and large are prompts near both ends of those that it was fitted to.
	small, large float64
}

// FitCurve is a robust regression: it aims at the least median of the relative errors.
func FitCurve(prefills []Prefill) Curve {
	// Fewer prompts than these bear out no slope, or no bend. The fit has settled after the rounds.
	const forSlope, forBend, rounds = 3, 13, 8
	if len(prefills) == 0 {
		return Curve{}
	}
	tokens := make([]float64, len(prefills))
	seconds := make([]float64, len(prefills))
	prompts := 0.0
	for i, p := range prefills {
		tokens[i], seconds[i] = p.Tokens, p.Seconds
		prompts += p.Weight
	}
	c := Curve{fixed: stat.Median(seconds), small: stat.Quantile(tokens, 0.1), large: stat.Quantile(tokens, 0.9)}
	if c.sizesVary() && prompts >= forSlope {
		for range rounds {
			c.improve(prefills, prompts >= forBend)
		}
	}
	return c
}

// Known says whether the curve rests on any prompt.
func (c *Curve) Known() bool { return c.large > 0 }

func (c *Curve) sizesVary() bool { return c.large > 1.2*c.small }

// Overhead is the part of the time that is known not to grow with the prompt.
func (c *Curve) Overhead() float64 {
	if !c.sizesVary() {
		return 0
	}
	return c.fixed
}

// Seconds is the time of a prompt.
func (c *Curve) Seconds(tokens float64) float64 {
	if !c.Known() {
		return 0
	}
	// The terms hold this far past the prompts seen.
	reach := 1.0
	if c.sizesVary() {
		reach = 2
	}
	x := min(tokens/c.large, reach)
	seconds := c.fixed + x*(c.linear+x*c.square)
	if times := tokens / c.large / reach; times > 1 {
		// Further on, at least a quarter of the time grows faster than the prompt, as attention does.
		growing := max(seconds-c.Overhead(), seconds/4)
		seconds += growing * (times*math.Sqrt(times) - 1)
	}
	return seconds
}

// improve is one round of reweighted least squares.
func (c *Curve) improve(prefills []Prefill, bent bool) {
	// A relative error below this earns a prompt no more weight.
	const closeEnough = 0.03
	var x [5]float64  // weighted sums of the powers of tokens
	var xy [3]float64 // and of those times seconds
	for _, p := range prefills {
		fitted := c.Seconds(p.Tokens)
		weight := p.Weight / (fitted * max(closeEnough*fitted, math.Abs(p.Seconds-fitted)))
		for power := range x {
			x[power] += weight
			if power < len(xy) {
				xy[power] += weight * p.Seconds
			}
			weight *= p.Tokens / c.large
		}
	}
	if bent {
		// Eliminating the constant leaves two equations.
		a := x[2] - x[1]*x[1]/x[0]
		b := x[3] - x[1]*x[2]/x[0]
		d := x[4] - x[2]*x[2]/x[0]
		linear, square := solve(a, b, d, xy[1]-x[1]*xy[0]/x[0], xy[2]-x[2]*xy[0]/x[0])
		fixed := (xy[0] - linear*x[1] - square*x[2]) / x[0]
		if fixed > 0 && linear > 0 && square > 0 {
			c.fixed, c.linear, c.square = fixed, linear, square
			return
		}
	}
	fixed, linear := solve(x[0], x[1], x[2], xy[0], xy[1])
	switch {
	case !(linear > 0):
		fixed, linear = xy[0]/x[0], 0
	case !(fixed > 0):
		fixed, linear = 0, xy[1]/x[2]
	}
	c.fixed, c.linear, c.square = fixed, linear, 0
}

// solve gives u and v with a·u + b·v = p and b·u + c·v = q, or zeros if they are not determined.
func solve(a, b, c, p, q float64) (u, v float64) {
	determinant := a*c - b*b
	if !(determinant > 1e-9*a*c) {
		return 0, 0
	}
	return (p*c - q*b) / determinant, (a*q - b*p) / determinant
}
