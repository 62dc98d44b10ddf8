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
