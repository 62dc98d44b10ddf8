package phase

// Seconds that a server takes to parse and tokenize a request.
const usualFrontEnd, longestFrontEnd = 0.015, 0.1

// scheduler learns when an engine picks a step's prompts: as the step begins, or
// a step ahead, as vLLM's asynchronous scheduler does. Their prefill counts from then.
//
// Either way a request takes a while to reach the scheduler, and is picked at the
// next boundary. A slow front end costs a fixed time and planning ahead costs a
// step, so steps of unequal length tell them apart.
type scheduler struct {
	// direct and ahead bound the front end's time under each of the two habits.
	direct, ahead frontEnd
	// refillsLate: did a slot that came free in a queue stay empty for one step?
	refillsLate poll
}

func (s *scheduler) plansAhead() bool {
	if s.refillsLate.votes.Weight > fewestSamples {
		return s.refillsLate.above(0.5)
	}
	const margin = 0.003 // seconds of misfit that jitter explains
	return s.ahead.bounds.len() >= 2*fewestSamples && s.ahead.misfit+margin < s.direct.misfit
}

// frontEnd is the time that a request takes to reach the scheduler, beyond the known transit.
func (s *scheduler) frontEnd() float64 {
	if s.plansAhead() {
		return s.ahead.seconds
	}
	return s.direct.seconds
}

// frontEnd is the time that best fits between the boundaries that requests missed and those that they caught.
type frontEnd struct {
	bounds  window // missed and caught in turn, in seconds from t0
	seconds float64
	// misfit is how far the bounds are broken, in all. A time beyond
	// usualFrontEnd counts as broken once, which decides where all steps are alike.
	misfit float64
}

func (f *frontEnd) add(missed, caught float64) {
	f.bounds.add(missed)
	f.bounds.add(caught)
	// The median of all bounds is the value that breaks them least.
	f.seconds = max(0, f.bounds.quantile(0.5))
	f.misfit = max(0, f.seconds-usualFrontEnd)
	for i := 0; i < f.bounds.len(); i += 2 {
		f.misfit += max(0, f.bounds.values[i]-f.seconds, f.seconds-f.bounds.values[i+1])
	}
}

// noteStart learns from what came before the first of a prefill's steps.
func (q *inquiry) noteStart(steps int) {
	if !q.head() || steps+1 >= q.steps || !q.history[steps].watched {
		return
	}
	s := &q.server.scheduler
	before := q.history[steps]
	earlier := q.history[steps+1]
	standsOut := q.length(steps-1) >= chunkRatio*q.length(steps)
	if q.ahead > fewWaiting {
		// It had waited long, and no other prompt was in its way.
		if q.hadArrived(steps+2) && standsOut && !before.firstToken && before.freed != earlier.freed && before.crowded {
			s.refillsLate.vote(earlier.freed)
		}
		return
	}
	// It may have waited for a slot, or for room in another prompt's step.
	if before.freed || before.firstToken && float64(before.size)+q.tokens > q.budget() || !before.firstToken && !standsOut {
		return
	}
	since := func(step int) float64 { return q.wait - q.began(step) }
	if since(steps+1) < longestFrontEnd {
		s.direct.add(since(steps), since(steps-1))
		s.ahead.add(since(steps+1), since(steps))
	}
}
