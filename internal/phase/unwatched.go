package phase

import (
	"slices"

	"github.com/tokenpace/tokenpace/internal/stat"
)

// unwatched finds a prefill that no stream saw token by token. The boundaries
// that still show are first and last tokens. A request starts when it arrives,
// when another frees a slot, or when the prompts before it are done, and the
// curve chooses among those moments.
func (q *inquiry) unwatched() (seconds float64, ok bool) {
	prefills, tokens := &q.model.prefills, q.groupTokens()
	expected, _ := prefills.seconds(tokens)
	steps := 1
	for q.head() && q.reaches(steps) && !q.history[steps].watched && q.since(steps) < expected/nearRatio &&
		q.since(steps+1)/expected < expected/q.since(steps) {
		steps++
	}
	seconds = q.since(steps)
	if q.head() {
		// The sample owes nothing to the curve, whose errors would feed on themselves.
		prefills.consider(tokens, q.since(1), false)
	}
	expected, known := prefills.seconds(tokens)
	switch {
	case !known && !q.plausible(seconds):
		return 0, false
	case known && seconds > q.longestUnhindered(expected):
		return expected, true // it waited for something that we cannot see
	}
	return q.withEarlierSteps(steps, seconds), true
}

// longestUnhindered is the most that a prefill can pass the curve by with no wait
// in it: more where times scatter, as when the server shares its processor.
func (q *inquiry) longestUnhindered(expected float64) float64 {
	const perScatter, mostRatio, steps = 6, 3, 4
	return expected*min(waitedRatio+perScatter*q.model.prefills.trusted.scatter, mostRatio) + steps*q.pace
}

// withEarlierSteps adds the steps that a prefill shared with the prompts before it.
func (q *inquiry) withEarlierSteps(steps int, seconds float64) float64 {
	full := q.fullStep()
	if !q.head() && full > 0 && seconds > 1.7*full {
		// The others of a group took one step of those that its oldest did.
		if q.mayPlanAhead() {
			return 2 * full
		}
		return full
	}
	if !q.reaches(steps) {
		return seconds
	}
	before, length := q.history[steps], q.since(steps+1)-q.since(steps)
	filled := before.firstToken && full > 0 && length > 0.85*full
	switch {
	case filled && q.head() && q.mayPlanAhead():
		// It had the rest of that step's budget, and was planned in the step before.
		return seconds + min(length, full) + q.stepBefore(steps+1, full)
	case !q.head() && !q.mayPlanAhead():
		return seconds
	case filled:
		return seconds + min(length, full)
	case q.followsPrompt(steps):
		usual, _ := q.model.prefills.seconds(float64(before.size))
		if length > usual/4 {
			return seconds + min(length, 2*usual)
		}
	case q.mayPlanAhead() && q.reaches(steps+1) && q.history[steps+1].freed && length < 1.3*q.pace:
		return seconds + length // it was planned when the earlier slot came free
	}
	return seconds
}

// stepBefore is the length of a full step that ran while the request was waiting, or else 0.
func (q *inquiry) stepBefore(step int, full float64) float64 {
	if !q.reaches(step) || q.history[step].freed && q.history[step].crowded && !q.history[step].firstToken {
		return 0
	}
	return min(q.since(step+1)-q.since(step), full)
}

// since is the time from the start of the latest steps, or from the request's arrival if that is later.
func (q *inquiry) since(steps int) float64 {
	if q.hadArrived(steps - 1) {
		return q.lasted(steps)
	}
	seconds := q.sinceArrival()
	if q.busy {
		seconds = max(seconds-q.pace/2, seconds*2/3) // the step under way has to end first
	}
	if steps > 1 {
		return max(seconds, q.lasted(steps-1))
	}
	return seconds
}

// reaches says whether the request had arrived by the end of a step.
func (q *inquiry) reaches(step int) bool { return step < q.steps && q.hadArrived(step-1) }

// followsPrompt says whether the request was waiting, and not for a slot, when a step finished another prompt.
func (q *inquiry) followsPrompt(step int) bool {
	return q.reaches(step) && q.history[step].firstToken && !q.history[step].freed
}

// fullStep is the length of a step that uses the whole budget, from first
// tokens that followed each other closely. It is 0 if there were too few.
func (q *inquiry) fullStep() float64 {
	var buffer [historySteps]float64
	lengths := buffer[:0]
	for i := 0; q.hadArrived(i) && i+1 < q.steps; i++ {
		if q.history[i].firstToken && q.history[i+1].firstToken {
			lengths = append(lengths, q.length(i))
		}
	}
	if len(lengths) < fewestSamples {
		return 0
	}
	// Those far above the median are several steps.
	limit := 1.5 * stat.Quantile(lengths, 0.5)
	lengths = slices.DeleteFunc(lengths, func(length float64) bool { return length > limit })
	full := stat.Quantile(lengths, 0.75)
	// Full steps are alike. Waits for slots that we cannot see are not.
	if stat.Quantile(lengths, 0.25) < 0.8*full {
		return 0
	}
	return full
}

// mayPlanAhead takes it that the scheduler plans ahead, as those of vLLM, SGLang
// and TensorRT-LLM do, unless watched steps have shown otherwise.
func (q *inquiry) mayPlanAhead() bool { return !q.server.watched || q.server.scheduler.plansAhead() }

// beganUnwatched serves a prefill whose last steps were watched. The step before
// them gave the witness its own first token, and may have held a piece of this prompt.
func (q *inquiry) beganUnwatched(steps int) float64 {
	own := q.lasted(steps)
	if !q.followsPrompt(steps) || q.model.fullStep.len() == 0 {
		return own
	}
	full := q.model.fullStep.quantile(0.5)
	if before := q.since(steps+1) - own; before > 0.85*full {
		return own + min(before, full)
	}
	return own
}

// plausible says whether a time can be all prefill, before there is a curve to ask.
// Prompt tokens are computed side by side, so each is far cheaper than a decode step.
func (q *inquiry) plausible(seconds float64) bool {
	const tokensPerStep, fixedSteps = 4, 4
	// A long wait while others pile up looks like a queue from before we were watching.
	const longWait = 1.0
	piledUp := q.behind > fewWaiting && seconds > longWait
	if !q.hadArrived(0) && (q.distant || piledUp || q.model.prefills.erratic()) {
		return false
	}
	return seconds < q.pace*(fixedSteps+q.groupTokens()/tokensPerStep)
}
