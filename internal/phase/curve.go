package phase

const (
	// fewestSamples make a curve.
	fewestSamples = 3
	// waitedRatio is how far above the curve a time must be to have a wait in it.
	waitedRatio = 1.6
)

// curve is the time that a prompt of some size takes when nothing is in its way.
type curve struct {
	trusted fit
	// trial holds the latest unbroken run of times that trusted does not explain.
	// They are waits, unless their size explains them: then the server has changed.
	trial fit
	// crowded says that a request in trial may have waited behind another.
	crowded bool
}

// seconds is not ok until there is a curve, or for a prompt of unknown size.
func (c *curve) seconds(tokens float64) (seconds float64, ok bool) {
	if c.trusted.added < fewestSamples || tokens <= 0 {
		return 0, false
	}
	return c.trusted.seconds(tokens), true
}

// learn takes a time that is known to be prefill alone.
func (c *curve) learn(s sample) {
	if s.tokens > 0 && s.seconds > 0 {
		c.trusted.add(s)
		c.trial.added, c.trial.fitted, c.crowded = 0, 0, false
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
		if !crowded || s.seconds < expected*(1+2*c.trusted.scatter) {
			c.learn(s)
		}
		return
	}
	c.trial.add(s)
	c.crowded = c.crowded || crowded
	if c.trialHolds(known) {
		c.trusted, c.trial, c.crowded = c.trial, fit{}, false
	}
}

func (c *curve) trialHolds(replacing bool) bool {
	const tight, manySamples = 0.2, 12
	t := &c.trial
	if t.added < fewestSamples {
		return false
	}
	t.refresh()
	if t.scatter > tight {
		return false
	}
	// A queue does not grow with the size of the prompt that waits in it.
	return !replacing && !c.crowded || t.added >= manySamples && t.at(t.large) > 2*t.at(t.small)
}
