package phase

const (
	// fewestSamples make a curve.
	fewestSamples = 3
	// waitedRatio is how far above the curve a time must be to have a wait in it.
	waitedRatio = 1.6
	// nearRatio is the same for a request that had others ahead of it.
	nearRatio = 1.3
)

// curve is the time that a prompt of some size takes when nothing is in its way.
type curve struct {
	trusted fit
	// trial holds the latest unbroken run of times that trusted does not explain, of
	// requests with nobody ahead. They are waits behind load that we cannot see,
	// unless their size explains them: then the server has changed.
	trial fit
	// crowd holds all times until there is a curve, as nobody may ever be alone.
	crowd fit
}

// seconds is not ok until there is a curve, or for a prompt of unknown size.
func (c *curve) seconds(tokens float64) (seconds float64, ok bool) {
	if c.trusted.added < fewestSamples || tokens <= 0 {
		return 0, false
	}
	return c.trusted.seconds(tokens), true
}

// erratic says that requests with nobody ahead took times that their size does not explain.
func (c *curve) erratic() bool { return c.trial.added >= 2*fewestSamples && !c.trial.tight() }

// learn takes a time that is known to be prefill alone.
func (c *curve) learn(s sample) {
	if s.tokens > 0 && s.seconds > 0 {
		c.trusted.add(s)
		c.trial.added, c.trial.fitted = 0, 0
	}
}

// consider takes a time that may hold a wait: one behind visible requests if
// crowded, and otherwise only one behind load that we cannot see.
func (c *curve) consider(s sample, crowded bool) {
	if s.tokens <= 0 || s.seconds <= 0 {
		return
	}
	expected, known := c.seconds(s.tokens)
	if known && s.seconds < waitedRatio*expected {
		if !crowded || s.seconds < nearRatio*expected {
			c.learn(s)
		}
		return
	}
	if !known {
		c.crowd.add(s)
		c.tryQuickest(&c.crowd)
	}
	if crowded {
		return
	}
	c.trial.add(s)
	if known {
		c.tryQuickest(&c.trial)
	} else if c.trial.added >= fewestSamples && c.trial.tight() {
		*c = curve{trusted: c.trial}
	}
}

// tryQuickest adopts the quickest of some times if they grow with the size of
// the prompt, which a queue does not.
func (c *curve) tryQuickest(times *fit) {
	const every, rounds, enough = 4, 2, 8
	if times.added%every != 0 {
		return
	}
	quickest := *times
	for range rounds {
		if quickest = quickest.lowerHalf(); quickest.added < enough {
			return
		}
		if quickest.tight() && quickest.seconds(quickest.large) > 2*quickest.seconds(quickest.small) {
			*c = curve{trusted: quickest}
			return
		}
	}
}
