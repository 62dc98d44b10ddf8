package drift

import "math"

// shortContext is a number of tokens that is too small to double a step on any engine.
const shortContext = 2048

// smallBatch is a number of streams too small for an engine to lose throughput to.
const smallBatch = 8

// reading is a sample held against the fit.
type reading struct {
	// ratio is the sample's pace over that expected at its load.
	ratio float64
	// cautious is the ratio if every doubt is settled in the server's favour.
	cautious float64
	// weight is the sample's, less where stalls outweigh the steps.
	weight float64
	// novelty is how many times the known load the sample met: 1 within it.
	novelty       float64
	solid, frozen bool
}

// read judges a sample. Our own stalls take a share of the time, whatever the
// step, so the ratio of the paces is the ratio of the steps.
func (f *fit) read(s *sample, roomContext float64) reading {
	t := &s.terms
	o := f.offsets[keyOf(t)]
	step := max(f.step(t[termStreams], t[termContext], t[termOtherModels])+o.seconds, f.fastest)
	novelty := max(1, s.busyStreams/f.mostStreams, t[termContext]/max(f.mostContext, shortContext), f.lengthNovelty(t))
	mostStalls := f.mostStalls(s, novelty)
	share := mostStalls / step
	return reading{
		ratio:    max(t[termPace]-f.stalls(t), 0) / step,
		cautious: max(t[termPace]-mostStalls, 0) / f.slowestStep(s, step, novelty, roomContext),
		weight:   s.weight / (1 + share*share/4),
		novelty:  novelty, solid: o.solid, frozen: o.frozen,
	}
}

func (f *fit) lengthNovelty(t *terms) float64 {
	return math.Sqrt(t.length() / max(1.5*f.longest, shortContext))
}

// slowestStep is the longest step that our own load could explain.
func (f *fit) slowestStep(s *sample, step, novelty, roomContext float64) float64 {
	t := &s.terms
	others := t[termOtherModels]
	edge := f.step(max(t[termStreams]/novelty, f.fewestStreams), max(t[termContext]/novelty, f.leastContext), others)
	step = max(step, f.leastStep)
	// Beyond known load, the worst that batching usually does is to gain no
	// throughput. Some engines even lose some.
	var slowest float64
	switch {
	case s.surging || s.partial:
		beyond := func(known float64) float64 { return max(1, (s.busyStreams+smallBatch)/(known+smallBatch)) }
		slowest = max(step, edge*novelty) * math.Sqrt(beyond(f.mostStreams)*beyond(f.familiarStreams))
	case s.steady && f.lengthNovelty(t) <= 1:
		// The same demand did not take so many streams before: it is the slowness that adds them.
		slowest = max(step, edge*math.Sqrt(novelty)) * max(1, novelty/3)
	default:
		slowest = max(step, edge*novelty) * math.Sqrt(max(1, novelty/2))
	}
	// Where a step gives a varying number of tokens, a short reply pays for those that its last step wastes.
	slowest *= 1 + min(4/s.tokens, 4*math.Sqrt(f.variance))
	if others > f.mostOtherModels+0.2 {
		slowest *= 1 + others
	}
	if t[termContext] >= 0.9*roomContext {
		// A full cache preempts streams and prefills them again, unseen.
		slowest *= 1 + 0.2*s.queuedShare
	}
	return slowest
}

// mostStalls is the most time per token that our own prompts could have taken.
func (f *fit) mostStalls(s *sample, novelty float64) float64 {
	t := &s.terms
	stalls := f.stalls(t)
	// The larger the stalls, the more an error in them would matter.
	allowance := 1.1 + 0.5*min(stalls/t[termPace], 1) + 0.25*math.Log2(novelty)
	if s.surging {
		allowance += s.queuedShare // prompts too may cost more in a full batch
	}
	most := allowance*stalls + max(f.costs[termPromptTokens]*s.nextPrompt, s.unfinishedTime)

	// Where the cost of such prompts is not well known, all of their prefill may have stalled the stream.
	unsure := 1.2 * s.prefillTime
	if f.lengthNovelty(t) <= 1 {
		unsure = min(unsure, stalls+3*f.promptCostError*t[termPromptTokens])
	}
	if s.blurred {
		unsure = max(unsure, stalls+t[termPace]/4)
	}
	most = max(stalls, min(max(most, unsure), s.promptingTime))
	if s.partial {
		most += stalls // the other gateway's prompts
	}
	return most
}
