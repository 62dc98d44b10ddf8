package verdict

import (
	"math"

	"github.com/tokenpace/tokenpace/internal/stat"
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
		// Below known load a step may be no quicker, and beyond it a batch may gain no throughput. But
		// by Little's law, streams
		// that the same demand has piled up are the slowness itself, and excuse far less.
		{"unknown_load", false, func(c *claim) float64 {
			if c.steady {
				return c.edge*math.Sqrt(c.novelty) - c.step
			}
			return c.edge*c.novelty - c.step
		}},
		// Some engines even lose throughput when our demand overloads them: little to
		// a small batch, and some more to a queue, for which they preempt and evict.
		{"overload", false, func(c *claim) float64 {
			const smallBatch, mostLoss, queueLoss = 8, 4, 0.2
			beyond := func(known float64) float64 { return max(1, (c.busyStreams+smallBatch)/(known+smallBatch)) }
			loss := max(1, c.novelty/2)
			if c.surging || c.rules.partial {
				loss = beyond(c.fit.mostStreams) * beyond(c.fit.familiarStreams)
			}
			return stat.Indicator(!c.steady) * max(c.step, c.edge*c.novelty) * (min(math.Sqrt(loss)*(1+queueLoss*c.QueuedShare), mostLoss) - 1)
		}},
		// Where a step gives a varying number of tokens, a short reply pays for those that its last step wastes.
		{"short_reply", false, func(c *claim) float64 {
			return c.step * min(4*max(c.Requests, 1)/c.Tokens, 4*math.Sqrt(c.fit.variance))
		}},
		// A stream of another model may cost more than one of this.
		{"other_models", false, func(c *claim) float64 {
			return c.step * c.OtherModels * stat.Indicator(c.OtherModels > c.fit.mostOtherModels+c.rules.OtherModelShare)
		}},
		// The larger the stalls and the fuller the batch, the more an error in them would matter.
		{"stall_error", true, func(c *claim) float64 {
			fuller := stat.Indicator(!c.steady)*math.Log2(c.novelty)/4 + stat.Indicator(c.surging)*c.QueuedShare
			return c.stalls * (0.1 + min(c.stalls/c.pace, 1)/2 + fuller)
		}},
		// Where the baseline cannot tell what such prompts cost, all of their prefill may have stalled the stream.
		{"unknown_prompts", true, func(c *claim) float64 {
			const standardErrors, margin, muchLonger = 3, 1.2, 3
			prefill := c.pace
			if c.PrefillTime > 0 || c.Prefilled.Count == 0 {
				prefill = margin * c.perToken(c.PrefillTime)
			}
			// Far beyond the usual size, the fit rests on a few prompts, however sure it seems.
			usual := c.fit.means[TermPromptTokens] / (c.fit.means[TermPrompts] + 1e-30)
			beyond := 1 - muchLonger*usual*c.Prefilled.Count/max(c.Prefilled.Tokens, 1)
			return min(prefill-c.stalls, max(standardErrors*c.fit.stallError(&c.terms), beyond*(prefill-c.stalls)))
		}},
		// A long prompt stalls streams before its first token books it.
		{"unfinished_prompt", true, func(c *claim) float64 {
			return c.perToken(max(c.fit.costs[TermPromptTokens]*c.NextPrompt, c.Unfinished))
		}},
		// While calls that show nothing are queued, the times of their prefills are a guess.
		{"hidden_queue", true, func(c *claim) float64 { return stat.Indicator(c.Blurred) * c.pace / 4 }},
		// Another gateway sends prompts as we do.
		{"other_gateway", true, func(c *claim) float64 { return stat.Indicator(c.rules.partial) * c.stalls }},
	}
}

// Allowances names the ways in which our own load is excused.
func Allowances() (names []string) {
	for _, a := range allowances() {
		names = append(names, a.name)
	}
	return names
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
