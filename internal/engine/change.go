package engine

import "math"

// change is how two readings differ.
type change struct {
	before, now *Reading
	span        float64
	increase    [figureCount]float64
	// partial means that series came or went, so that some increases are not known.
	partial bool
}

// compare says false if a counter fell, which is a restart.
func (c *change) compare() bool {
	for f := firstCounter; f < figureCount; f++ {
		if c.now.series[f] != c.before.series[f] {
			c.partial = true
			continue
		}
		increase := c.now.values[f] - c.before.values[f]
		if increase < -1e-9*c.now.values[f] {
			return false
		}
		c.increase[f] = max(increase, 0)
	}
	return true
}

// decoded gives the time that streams spent decoding, and the tokens that it gave.
func (c *change) decoded() (seconds, tokens float64) {
	r, up := c.now, &c.increase
	// A request's first token comes from its prefill.
	afterFirst := up[OutputTokens] - up[Ended]
	otherSeries := r.series[DecodeSeconds] != c.before.series[DecodeSeconds] || r.series[OutputTokens] != c.before.series[OutputTokens]
	switch {
	case c.partial && otherSeries, r.Role == "prefill":
	case r.Has(DecodeSeconds) && r.Has(Gaps):
		seconds, tokens = up[DecodeSeconds], up[Gaps]
		if r.Engine.gapPerStep && r.Has(TTFTCount) && tokens > 0 && !c.partial {
			// Under speculation a step gives several tokens.
			tokens = max(tokens, up[OutputTokens]-up[TTFTCount])
		}
		if up[DecodedTokens] > tokens && tokens > 0 {
			// The tokens that no gap counts ran in the same steps.
			seconds, tokens = seconds*up[DecodedTokens]/tokens, up[DecodedTokens]
		}
	case r.Has(DecodeSeconds):
		seconds, tokens = up[DecodeSeconds], afterFirst
		if r.Engine.decodeHoldsPrefill {
			seconds -= min(up[PrefillSeconds], seconds/2)
		}
	case up[TPOTCount] > 0:
		seconds, tokens = up[TPOTSum]/up[TPOTCount]*afterFirst, afterFirst
	}
	if r.Engine.rounding == 0 && (seconds <= 0 || tokens <= 0) {
		return 0, 0
	}
	return seconds, tokens
}

// ended counts the requests that ended well. Where the engine does not, a usual reply's tokens stand for one.
func (c *change) ended(tokens float64) float64 {
	const usualReply = 256 // tokens
	switch {
	case c.now.Has(Ended):
		return c.increase[Ended]
	case c.now.Has(TTFTCount):
		return c.increase[TTFTCount]
	case c.now.Engine.decodeAtEnd:
		return math.Ceil(tokens / usualReply)
	}
	return tokens / usualReply
}

// isPaceless says whether the requests that ended had a token or none, as those of a classifier or an embedding do.
func (c *change) isPaceless(ended, tokens float64) bool {
	return ended > 0 && tokens < ended && c.now.Has(OutputTokens) && c.increase[OutputTokens] < 2*ended
}

// timesPrefill says whether the engine's TTFT is the time to a first token, and holds few steps of decoding.
func (c *change) timesPrefill() bool {
	const fewTokens = 5
	r, up := c.now, &c.increase
	switch {
	case !r.Engine.booksLate || !r.Has(Gaps):
		return r.Has(TTFTSum)
	case r.Has(DecodedTokens):
		return r.Has(TTFTSum) && up[DecodedTokens]-up[Gaps] <= fewTokens*max(up[TTFTCount], 1)
	}
	return r.Has(TTFTSum) && r.Value(OutputTokens)-r.Value(Gaps) <= fewTokens*r.Value(TTFTCount)
}

// findHiddenQueue puts the queue that no gauge counts into the reading. By Little's law it is the rate at which waits add up.
func (c *change) findHiddenQueue() {
	if !c.now.Engine.hidesQueue || !c.now.Has(QueueSum) {
		return
	}
	waiting := math.Floor(c.increase[QueueSum] / c.span)
	if c.increase[QueueCount] == 0 && c.now.Value(Running) > 0 {
		waiting = c.before.inferred
	}
	more := max(waiting-c.now.Value(Waiting), 0)
	c.now.Set(Waiting, c.now.Value(Waiting)+more)
	c.now.inferred += more
}
