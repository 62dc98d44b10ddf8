package phase

const (
	// heavyRatio is how much longer than a decode step a step with prefill in it shows as.
	heavyRatio = 1.25
	// chunkRatio bounds how much longer a full chunk takes than the one before, as attention grows.
	chunkRatio = 1.45
	// smallestBudget is the fewest tokens per step that an engine which splits prompts is given.
	smallestBudget = 128
)

// witnessed finds the prefill among the steps that other streams showed. Its
// last step gave the first token. Any before that used the engine's whole
// budget, and the first of them may have been shared with the previous prompt.
func (q *inquiry) witnessed() float64 {
	steps, shared := 1, false
	if q.first.decoded && q.head() {
		steps, shared = q.chunks()
	}
	seconds := q.lasted(steps)
	switch {
	case shared:
	case steps == q.steps && q.hadArrived(steps-1):
		// The prompt has more chunks than a history holds.
		return max(seconds, q.t1-q.runStart)
	case q.head() && steps < q.steps && !q.history[steps].watched:
		return q.beganUnwatched(steps)
	default:
		q.noteStart(steps)
		if q.first.firstTokens == 1 && seconds > heavyRatio*q.server.restingPace {
			q.model.prefills.learn(q.tokens, seconds)
		}
	}
	// A prompt that was far quicker than its size was cached, whatever the server says.
	if expected, _ := q.model.prefills.seconds(q.tokens); q.head() && q.tokens > 0 && seconds > 0.7*expected {
		q.model.perStep.add(q.tokens / float64(steps))
	}
	if q.server.scheduler.plansAhead() && q.hadArrived(steps) && q.history[steps].watched {
		return q.lasted(steps + 1)
	}
	return seconds
}

// budget is the most tokens that a step is known to take.
func (q *inquiry) budget() float64 {
	budget := q.model.perStep.quantile(0.92)
	if q.model.split.len() >= fewestSamples {
		// A cache that the server does not report makes steps seem to take more.
		budget = min(budget, q.model.split.quantile(0.25))
	}
	return max(smallestBudget, budget)
}

// chunks counts the steps of the prefill.
func (q *inquiry) chunks() (steps int, shared bool) {
	l, budget := q.levels, q.budget()
	expected, _ := q.model.prefills.seconds(q.tokens)
	for steps = 1; q.hadArrived(steps) && q.history[steps].watched; steps++ {
		step, length := q.history[steps], q.length(steps)
		// The last chunk may be small, so the one before it is also held to the usual step.
		tooShort := length < q.length(steps-1)/chunkRatio || steps == 1 && length < l.usual/chunkRatio
		heavy := length > heavyRatio*l.short
		room := float64(steps) * budget // tokens that fit into the later steps

		if step.firstToken {
			shared = q.sharedStep(steps, l) && (!tooShort || heavy && q.tokens > 1.5*room)
			if shared {
				steps++
			}
			return steps, shared
		}
		if steps == 1 && heavy && !tooShort && !step.freed && q.tokens > 0 {
			q.model.split.add(q.tokens)
		}
		unexplained := q.lasted(steps) < expected/2 // by the later steps alone
		switch {
		case unexplained && heavy && length > 2*q.length(steps-1):
		case tooShort && (length < 2*l.short || q.tokens < room):
			return steps, false
		case !heavy && q.tokens <= room:
			return steps, false
		case !heavy && step.freed && step.crowded && length < 0.85*min(q.length(steps-1), l.usual):
			return steps, false // a decode step, at whose end it got its slot
		case q.fits(room, step) && !unexplained:
			return steps, false // another's work: a reply that is not streamed, or a hidden tenant
		}
		q.model.fullStep.add(length)
	}
	return steps, false
}

// fits says whether the prompt surely had no need of a step, given the room in those after it.
func (q *inquiry) fits(room float64, step pastStep) bool {
	switch {
	case q.tokens == 0:
		return false
	case step.freed && step.crowded: // it is likely to have waited for that slot
		return q.tokens <= room && q.model.fullStep.len() < fewestSamples || q.tokens < 0.6*room
	case q.counted:
		return q.tokens < 0.8*room
	default:
		return q.tokens < 0.5*room
	}
}

// sharedStep says whether the prefill began in a step that finished the
// previous prompt. It did if the request could run then, and so filled the step.
func (q *inquiry) sharedStep(step int, l levels) bool {
	if q.began(step) > q.wait-q.server.scheduler.frontEnd() {
		return false
	}
	// The shares of a full step's length that count as full: in general, and
	// where the request may instead have waited for a slot that came free.
	const loose, strict = 0.75, 0.93
	freed, length := q.history[step].freed, q.length(step)
	forSlot := freed && q.history[step].crowded
	if q.model.fullStep.len() >= fewestSamples {
		full := q.model.fullStep.quantile(0.25)
		// A lack of slots would have left some recent steps with no prompt in them.
		forSlot = forSlot && l.short < loose*full
		return length > strict*full || !forSlot && length > loose*full
	}
	// No prompt has been seen in chunks. An engine that never splits one leaves steps part empty.
	leavesRoom, filled := &q.model.leavesRoom, length > loose*l.long
	if !freed {
		leavesRoom.vote(!filled)
	}
	return filled && !leavesRoom.above(0.3) && (!forSlot || leavesRoom.votes.Weight > fewestSamples)
}
