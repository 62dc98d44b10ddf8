package verdict

import (
	"math"
)

// claim is a sample with what the fit expects of it, in seconds a token.
type claim struct {
	observation
	fit   *fit
	rules *rules
	// pace is the sample's, and step and stalls are the expected parts of it.
	pace, step, stalls float64
	// novelty is how many times the known load it met, and edge the step at that known load.
	novelty, edge float64
	// unmet is 0 where the baseline was learned in such a queue. What that costs is then in the fit and its noise, and no excuse.
	unmet float64
}

// allowance is a way in which our own load may cost more than the fit expects.
// It gives the seconds a token that it adds to the step, or to the stalls.
// Allowances add up: none is taken on top of another.
type allowance struct {
	name    string
	toStall bool
	seconds func(*claim) float64
}

func allowances() []allowance {
	return []allowance{
		{name: "unknown_load", seconds: (*claim).unknownLoad},
		{name: "overload", seconds: (*claim).overload},
		{name: "short_reply", seconds: (*claim).shortReply},
		{name: "other_models", seconds: (*claim).otherModels},
		{name: "stall_error", seconds: (*claim).stallError, toStall: true},
		{name: "unknown_prompts", seconds: (*claim).unknownPrompts, toStall: true},
		{name: "unfinished_prompt", seconds: (*claim).unfinishedPrompt, toStall: true},
		{name: "hidden_queue", seconds: (*claim).hiddenQueue, toStall: true},
		{name: "other_gateway", seconds: (*claim).otherGateway, toStall: true},
	}
}

// unknownLoad allows that below known load a step may be no quicker, and beyond it a batch may gain no throughput.
func (c *claim) unknownLoad() float64 {
	if c.steady {
		// By Little's law, streams that the same demand has piled up are the slowness itself, and excuse far less.
		return c.edge*math.Sqrt(c.novelty) - c.step
	}
	return c.edge*c.novelty - c.step
}

// overload allows that some engines even lose throughput when our demand overloads them:
// little to a small batch, and some more to a queue, for which they preempt and evict.
func (c *claim) overload() float64 {
	const smallBatch, mostLoss, queueLoss = 8, 4, 0.2
	if c.steady {
		return 0
	}
	beyond := func(known float64) float64 { return max(1, (c.busyStreams+smallBatch)/(known+smallBatch)) }
	growth := max(1, c.novelty/2)
	if c.surging || c.rules.partial {
		growth = beyond(c.fit.mostStreams) * beyond(c.fit.familiarStreams)
	}
	loss := min(math.Sqrt(growth)*(1+queueLoss*c.QueuedShare*c.unmet), mostLoss)
	return max(c.step, c.edge*c.novelty) * (loss - 1)
}

// shortReply allows that, where a step gives a varying number of tokens, a short reply pays for those that its last step wastes.
func (c *claim) shortReply() float64 {
	const wastedTokens, standardDeviations = 4, 4
	return c.step * min(wastedTokens*max(c.Requests, 1)/c.Tokens, standardDeviations*math.Sqrt(c.fit.variance))
}

// otherModels allows that a stream of another model may cost more than one of this.
func (c *claim) otherModels() float64 {
	if c.OtherModels <= c.fit.mostOtherModels+c.rules.OtherModelShare {
		return 0
	}
	return c.step * c.OtherModels
}

// stallError allows for an error in the stalls. The larger they are and the fuller the batch, the more it would matter.
func (c *claim) stallError() float64 {
	const leastError, perDoubling = 0.1, 0.25
	fuller := 0.0
	if !c.steady {
		fuller += perDoubling * math.Log2(c.novelty)
	}
	if c.surging {
		fuller += c.QueuedShare
	}
	return c.stalls * (leastError + c.unmet*(min(c.stalls/c.pace, 1)/2+fuller))
}

// unknownPrompts allows that, where the baseline cannot tell what such prompts cost, all of their prefill may have stalled the stream.
func (c *claim) unknownPrompts() float64 {
	const standardErrors, margin = 3, 1.2
	prefill := c.pace
	if c.PrefillTime > 0 || c.Prefilled.Count == 0 {
		prefill = margin * c.perToken(c.PrefillTime)
	}
	doubt := c.fit.stallError(&c.terms)
	if c.unmet < 1 {
		// Prompts that only vary as they did in the baseline's queue are in its noise.
		doubt = min(doubt, c.unmet*doubt+(1-c.unmet)*c.fit.stallError(&c.lately))
	}
	return min(standardErrors*doubt, prefill-c.stalls)
}

// unfinishedPrompt allows that a long prompt stalls streams before its first token books it.
func (c *claim) unfinishedPrompt() float64 {
	return c.unmet * c.perToken(max(c.fit.costs[TermPromptTokens]*c.NextPrompt, c.Unfinished))
}

// hiddenQueue allows that, while calls that show nothing are queued, the times of their prefills are a guess.
func (c *claim) hiddenQueue() float64 {
	const shareOfPace = 0.25
	if !c.Blurred {
		return 0
	}
	return shareOfPace * (c.step + c.stalls)
}

// otherGateway allows that another gateway sends prompts as we do.
func (c *claim) otherGateway() float64 {
	if !c.rules.partial {
		return 0
	}
	return c.stalls
}

// allow gives the longest step and stalls that our own load could explain.
func (c *claim) allow() (step, stalls float64) {
	step, stalls = c.step, c.stalls
	for _, a := range c.rules.allowances {
		if seconds := max(a.seconds(c), 0); a.toStall {
			stalls += seconds
		} else {
			step += seconds
		}
	}
	return step, stalls
}
