package phase

// fewWaiting is the most streams that wait together by chance, with no lasting queue.
const fewWaiting = 2

// inquiry finds the prefill of one request. Its times count back from the first token.
type inquiry struct {
	*Request
	server *server
	model  *model
	// history holds the request's past steps, and zeros after them.
	history [historySteps]pastStep
	steps   int

	wait    float64 // TTFT less transit: the most that prefill can be
	tokens  float64 // to compute; 0 if unknown
	doubt   float64 // how far wait may be off
	distant bool    // the server is across a wide network, so likely shared with others
	counted bool    // tokens come from usage, not from bytes
}

func (q *inquiry) prefill() (seconds float64, ok bool) {
	if !q.sighted {
		return q.unsighted()
	}
	q.mendLateFirstToken()
	q.noteFelt()
	q.rough = (q.history[0].watched || q.ahead > 0) && (!q.server.oneEngine() || q.unfelt() || q.server.prefillsElsewhere())
	switch {
	case !q.server.oneEngine() || q.unfelt():
		return q.fromCurve()
	case q.history[0].watched && q.began(0) < q.wait:
		seconds, ok = q.witnessed(), true
	default:
		seconds, ok = q.besideSilence()
		if !ok {
			seconds, ok = q.unwatched()
		}
	}
	if ok && seconds < min(q.pace, q.wait)/4 {
		return q.fromCurve() // far less than a step: the boundary was another engine's
	}
	return seconds, ok
}

func (q *inquiry) began(step int) float64  { return float64(q.history[step].began) }
func (q *inquiry) length(step int) float64 { return float64(q.history[step].length) }

// lasted is the length of the latest steps together.
func (q *inquiry) lasted(steps int) float64 { return q.began(steps-1) - q.began(0) + q.length(0) }

// hadArrived says whether the request was at the server when a step began.
func (q *inquiry) hadArrived(step int) bool {
	// Step steps-1 is as far as memory goes, or stands for the time before any output.
	return step < q.steps && step < q.firstNumber-1 && q.began(step) < q.wait
}

// head says whether the request is the oldest of those whose first tokens came
// together. An engine serves prompts in order, so only that one can have begun earlier.
func (q *inquiry) head() bool { return q.t0 <= q.first.oldest }

// groupTokens is the size of all the prompts that ended in the last step.
func (q *inquiry) groupTokens() float64 { return q.tokens + max(0, q.first.size-q.size) }

// sinceArrival is the prefill of a request that an idle engine took at once.
func (q *inquiry) sinceArrival() float64 {
	return max(q.wait-q.server.scheduler.frontEnd(), q.wait*2/3)
}

// mendLateFirstToken joins a few short steps to a long one before them: the
// first token came from that one, and was slower on its way than the others.
func (q *inquiry) mendLateFirstToken() {
	const mostSteps, jitter = 4, 0.003
	for i := 1; i <= mostSteps && q.hadArrived(i) && q.history[i].watched && !q.history[i].firstToken; i++ {
		late, length := q.began(i-1), q.length(i)
		if late < 0.7*q.pace && late < length/2 || late < jitter && late < length/6 {
			q.steps = copy(q.history[:], q.history[i:q.steps])
			q.firstNumber -= i
			q.first.decoded = true
			return
		}
	}
}

func (q *inquiry) noteFelt() {
	if q.history[0].watched {
		q.server.remote.vote(q.unfelt())
		q.server.felt.vote(max(q.length(0), q.length(1)) > heavyRatio*q.pace)
	}
}

// unfelt says that the request waited for several steps, for no slot that we saw,
// and that neither it nor other prompts slow the streams: they are prefilled elsewhere.
func (q *inquiry) unfelt() bool {
	return q.history[0].watched && q.ahead <= fewWaiting && q.hadArrived(2) && !q.history[1].freed && !q.server.felt.above(0.3) &&
		max(q.length(0), q.length(1)) < heavyRatio*q.server.restingPace
}

// fromCurve serves where other streams say nothing of this one's engine.
func (q *inquiry) fromCurve() (seconds float64, ok bool) {
	own := q.wait
	if q.history[0].watched || q.ahead > 0 {
		own = max(q.wait-q.pace/2, q.wait*2/3) // the step under way has to end first
	}
	q.model.prefills.consider(q.tokens, own, q.ahead > 0)
	expected, ok := q.model.prefills.seconds(q.tokens)
	if own < nearRatio*expected || own < waitedRatio*expected && q.ahead == 0 {
		return own, ok
	}
	return expected, ok
}
