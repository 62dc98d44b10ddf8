package phase

const (
	// heavyRatio is how much longer than a decode step a step with prefill in it shows as.
	heavyRatio = 1.25
	// chunkRatio bounds how much longer a full chunk takes than the one before, as attention grows.
	chunkRatio = 1.45
	// smallestBudget is below the tokens per step of any engine that splits prompts.
	smallestBudget = 32
)

// witnessed finds the prefill among the steps that other streams showed. Its
// last step gave the first token. Any before that used the engine's whole
// budget, and the first of them may have been shared with the previous prompt.
func (q *inquiry) witnessed() float64 {
	steps, shared := 1, false
	if q.first.decoded && q.head() {
		steps, shared = q.chunks()
	}
	seconds := q.began(steps - 1)
	switch {
	case shared:
	case steps == q.steps && steps == historySteps:
		// The prompt has more chunks than are remembered.
		seconds *= max(1, q.tokens/(float64(steps)*q.budget()))
	case q.head() && steps < q.steps && !q.history[steps].watched:
		return q.beganUnwatched(steps)
	default:
		q.noteArrival(steps)
		if q.first.firstTokens == 1 {
			q.model.curve.learn(sample{q.tokens, seconds})
		}
	}
	if q.head() && q.tokens > 0 {
		q.model.perStep.add(q.tokens / float64(steps))
	}
	if q.server.plansAhead.above(0.7) && q.hadArrived(steps) && q.history[steps].watched {
		return q.began(steps)
	}
	return seconds
}

// budget is the most tokens that a step is known to take.
func (q *inquiry) budget() float64 { return max(smallestBudget, q.model.perStep.quantile(0.92)) }

// chunks counts the steps of the prefill.
func (q *inquiry) chunks() (steps int, shared bool) {
	light, usual := q.levels()
	budget := q.budget()
	for steps = 1; q.hadArrived(steps) && q.history[steps].watched; steps++ {
		step, length := q.history[steps], q.length(steps)
		tooShort := length < max(q.length(steps-1), usual)/chunkRatio
		heavy := length > heavyRatio*light
		room := float64(steps) * budget // tokens that fit into the later steps

		if step.firstToken {
			if shared = q.sharedStep(steps, tooShort, room); shared {
				steps++
			}
			return steps, shared
		}
		switch {
		case tooShort && (length < 2*light || q.tokens < room):
			return steps, false
		case !heavy && q.tokens <= room:
			return steps, false
		case q.tokens > 0 && q.tokens < room*0.5:
			return steps, false // another's work: a reply that is not streamed, or a hidden tenant
		}
		if heavy {
			q.model.fullStep.add(length)
		}
	}
	return steps, false
}

// sharedStep says whether the prefill began in a step that finished the previous prompt.
func (q *inquiry) sharedStep(step int, tooShort bool, room float64) bool {
	if q.began(step) > q.wait-q.server.overhead() {
		return false
	}
	if !q.history[step].freed {
		// No slot came free, so the request could start before, if there was budget left.
		return !tooShort
	}
	full := q.model.fullStep.quantile(0.1)
	return !tooShort && (q.tokens > 1.1*room || full > 0 && q.length(step) > 0.93*full)
}

// levels gives the length of a short step, and the usual one of those that gave a first token.
func (q *inquiry) levels() (light, usual float64) {
	var all, first [historySteps]float64
	watched, prefilling := all[:0], first[:0]
	for _, step := range q.history[:q.steps] {
		if step.watched {
			watched = append(watched, float64(step.length))
			if step.firstToken {
				prefilling = append(prefilling, float64(step.length))
			}
		}
	}
	return quantile(watched, 0.2), quantile(prefilling, 0.5)
}

// noteArrival learns from how soon a request with nobody ahead of it was started.
func (q *inquiry) noteArrival(steps int) {
	if q.ahead > 0 || steps+1 >= q.steps || !q.history[steps].watched || q.history[steps].freed ||
		q.length(steps-1) < chunkRatio*q.length(steps) {
		return
	}
	// A boundary this long after t0 was not missed by a slow front end.
	const ample = 0.005
	switch {
	case !q.hadArrived(steps):
		if q.wait-q.began(steps-1) > ample {
			q.server.plansAhead.vote(false)
		}
	case q.wait-q.began(steps) > ample:
		q.server.plansAhead.vote(!q.hadArrived(steps + 1))
	}
	if q.server.plansAhead.above(0.7) {
		steps++
	}
	const longestFrontEnd = 0.1
	if missed := q.wait - q.began(steps); missed < longestFrontEnd {
		q.server.frontEnd.add(missed)
		q.server.frontEnd.add(q.wait - q.began(steps-1))
	}
}
