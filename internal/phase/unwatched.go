package phase

import "math"

// unwatched finds a prefill that no stream saw token by token. The boundaries
// that still show are first and last tokens. A request starts when it arrives,
// when another frees a slot, or when the prompts before it are done, and the
// curve chooses among those moments.
func (q *inquiry) unwatched() (seconds float64, ok bool) {
	curve, tokens := &q.model.curve, q.groupTokens()
	arrival := q.sinceArrival()
	if q.history[0].watched || q.busy {
		arrival = max(arrival-q.pace/2, arrival*2/3)
	}
	latest, steps := arrival, 0
	if q.hadArrived(0) {
		latest, steps = q.began(0), 1
	}
	expected, known := curve.seconds(tokens)
	if known && q.head() {
		for ; steps > 0 && latest < expected/1.3; steps++ {
			earlier, more := arrival, q.hadArrived(steps)
			if more {
				earlier = q.began(steps)
			}
			if earlier/expected > expected/latest {
				break
			}
			latest = max(latest, earlier)
			if !more {
				steps = 0
				break
			}
		}
	}
	if q.head() {
		curve.consider(sample{tokens, latest}, false)
	}
	if !known {
		expected, known = curve.seconds(tokens)
	}
	switch {
	case !known && !q.plausible(latest):
		return 0, false
	case known && latest > 2*expected:
		return expected, true
	}
	// The previous group's step.
	if steps > 0 && q.history[steps].firstToken && q.head() {
		before, _ := curve.seconds(float64(q.history[steps].size))
		start := q.sinceArrival()
		if q.hadArrived(steps) {
			start = q.began(steps)
		}
		if !q.history[steps].freed && start > latest+before/2 {
			return math.Min(start, latest+2*before), true
		}
	}
	return latest, true
}

// beganUnwatched serves a prefill whose last steps were watched, with none before them.
func (q *inquiry) beganUnwatched(steps int) float64 {
	own := q.began(steps - 1)
	start := q.sinceArrival()
	if q.hadArrived(steps) {
		start = q.began(steps)
	}
	if q.history[steps].freed || start-own < 0.8*q.length(steps) && q.hadArrived(steps) || start-own < q.length(steps-1)/chunkRatio {
		return own
	}
	if expected, ok := q.model.curve.seconds(float64(q.history[steps].size)); ok && start-own > 1.3*expected {
		return own
	}
	if full := q.model.fullStep.quantile(0.5); full > 0 && start-own > 0.85*full {
		return own + min(start-own, full)
	}
	return own
}

// plausible says whether a time can be all prefill, before there is a curve to ask.
// Prompt tokens are computed side by side, so each is far cheaper than a decode step.
func (q *inquiry) plausible(seconds float64) bool {
	const tokensPerStep, fixedSteps, fewWaiting = 4, 4, 2
	return (q.behind <= fewWaiting || q.hadArrived(0)) && seconds < q.pace*(fixedSteps+q.groupTokens()/tokensPerStep)
}
