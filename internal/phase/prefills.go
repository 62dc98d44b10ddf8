package phase

const (
	// fewestSamples make a curve.
	fewestSamples = 3
	// waitedRatio is how far above the curve a time must be to have a wait in it.
	waitedRatio = 1.6
	// nearRatio is the same for a request that had others ahead of it.
	nearRatio = 1.3
)

// prefills chooses the times that the estimator's Curve is fitted to. It follows the server as it is now.
type prefills struct {
	trusted latest
	// trial holds the latest unbroken run of times that trusted does not explain, of
	// requests with nobody ahead. They are waits behind load that we cannot see,
	// unless their size explains them: then the server has changed.
	trial latest
	// crowd holds all times until there is a curve, as nobody may ever be alone.
	crowd latest
}

// seconds is not ok until there is a curve, or for a prompt of unknown size.
func (p *prefills) seconds(tokens float64) (seconds float64, ok bool) {
	if p.trusted.added < fewestSamples || tokens <= 0 {
		return 0, false
	}
	return p.trusted.seconds(tokens), true
}

// erratic says that requests with nobody ahead took times that their size does not explain.
func (p *prefills) erratic() bool { return p.trial.added >= 2*fewestSamples && !p.trial.tight() }

// learn takes a time that is known to be prefill alone.
func (p *prefills) learn(tokens, seconds float64) {
	if tokens > 0 && seconds > 0 {
		p.trusted.add(tokens, seconds)
		p.trial.added, p.trial.fitted = 0, 0
	}
}

// consider takes a time that may hold a wait: one behind visible requests if
// crowded, and otherwise only one behind load that we cannot see.
func (p *prefills) consider(tokens, seconds float64, crowded bool) {
	if tokens <= 0 || seconds <= 0 {
		return
	}
	expected, known := p.seconds(tokens)
	if known && seconds < waitedRatio*expected {
		if !crowded || seconds < nearRatio*expected {
			p.learn(tokens, seconds)
		}
		return
	}
	if !known {
		p.crowd.add(tokens, seconds)
		p.tryQuickest(&p.crowd)
	}
	if crowded {
		return
	}
	p.trial.add(tokens, seconds)
	if known {
		p.tryQuickest(&p.trial)
	} else if p.trial.added >= fewestSamples && p.trial.tight() {
		*p = prefills{trusted: p.trial}
	}
}

// tryQuickest adopts the quickest of some times if they grow with the size of
// the prompt, which a queue does not.
func (p *prefills) tryQuickest(times *latest) {
	const every, rounds, enough = 4, 2, 8
	if times.added%every != 0 {
		return
	}
	quickest := *times
	for range rounds {
		quickest = quickest.lowerHalf()
		if quickest.added < enough {
			return
		}
		if quickest.tight() && quickest.growsWithSize() {
			*p = prefills{trusted: quickest}
			return
		}
	}
}
