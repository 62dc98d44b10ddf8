package sim

import "math"

// tokensIn draws the number of tokens that one stream gains in a run of steps.
func (e *engine) tokensIn(steps int) float64 {
	if e.cfg.Draft == 0 {
		return float64(steps)
	}
	if steps == 1 {
		accepted := 0
		for accepted < e.cfg.Draft && e.random.Float64() < e.cfg.Accept {
			accepted++
		}
		return float64(1 + accepted)
	}
	n := float64(steps)
	mean, variance := e.acceptance()
	return min(max(n, n*(1+mean)+math.Sqrt(n*variance)*e.random.NormFloat64()), n*float64(1+e.cfg.Draft))
}

func (e *engine) meanTokensPerStep() float64 {
	mean, _ := e.acceptance()
	return 1 + mean
}

// acceptance describes the number of draft tokens that one step accepts.
func (e *engine) acceptance() (mean, variance float64) {
	atLeast, square := 1.0, 0.0
	for k := 1; k <= e.cfg.Draft; k++ {
		atLeast *= e.cfg.Accept
		mean += atLeast
		square += float64(2*k-1) * atLeast
	}
	return mean, max(0, square-mean*mean)
}
