package drift

import "math"

// shortContext is a number of tokens that is too small to double a step on any engine.
const shortContext = 2048

// fit explains pace as the time of an engine step plus the stalls that our own
// prompts cause. The step is any rising function of the streams, plus a cost
// for each token of context; what a cell shows beyond that is added to it.
type fit struct {
	costs terms
	// steps is the step time by streams, before the costs of other terms.
	steps line
	// paces is the whole pace by streams, where it is well sampled.
	paces    line
	offsets  map[CellKey]offset
	fastest  float64 // a floor for the step time
	meanPace float64

	// familiarStreams is the most streams that the server has been seen at for long.
	familiarStreams float64
	// The edges of the known load.
	fewestStreams, mostStreams float64
	leastContext, mostContext  float64
	longest, mostOtherModels   float64

	// variance is that of a sample's ratio, at a weight of meanWeight.
	variance, meanWeight float64
	requests             float64
	// promptCostError is the standard error of the cost of a prompt token.
	promptCostError float64
}

type offset struct {
	seconds       float64
	solid, frozen bool
}

// newFit fits cells, which are in order of streams. There must be at least one.
func newFit(cells []Cell) *fit {
	var bins []Cell
	var all Cell
	for i := range cells {
		if c := &cells[i]; len(bins) == 0 || bins[len(bins)-1].Streams != c.Streams {
			bins = append(bins, Cell{CellKey: c.CellKey})
		}
		bins[len(bins)-1].merge(&cells[i], 1)
	}
	// Costs come from differences within a bin, so that they owe nothing to the
	// shape of the curve. Errors are relative, hence the scale.
	var within Cell
	for i := range bins {
		scale := 1 / (bins[i].Means[termPace] * bins[i].Means[termPace])
		all.merge(&bins[i], scale)
		for k, product := range bins[i].Scatter {
			within.Scatter[k] += product * scale
		}
	}
	f := &fit{costs: solveCosts(&within, &all), offsets: make(map[CellKey]offset, len(cells)), requests: all.Requests, meanPace: all.Means[termPace]}
	f.fitSteps(bins, &all)
	f.fitCells(cells, &all)
	f.promptCostError = math.Sqrt(f.variance * f.meanWeight / (within.Scatter[triangle(termPromptTokens, termPromptTokens)] + 1e-12))
	return f
}

func (f *fit) fitSteps(bins []Cell, all *Cell) {
	// A thin bin leans on the straight line through all of them.
	const priorRequests = 2
	f.fastest, f.familiarStreams = math.Inf(1), all.Means[termStreams]
	for i := range bins {
		t := (*terms)(&bins[i].Means)
		streams := t[termStreams]
		own := t[termPace] - f.stalls(t) - f.carried(t[termContext], t[termOtherModels])
		overall := (*terms)(&all.Means)
		straight := overall[termPace] - f.stalls(overall) - f.carried(overall[termContext], overall[termOtherModels]) +
			f.costs[termStreams]*(streams-overall[termStreams])
		trust := bins[i].Requests / (bins[i].Requests + priorRequests)
		if own > straight {
			trust = 1 // a curve that is too low breeds false alarms
		}
		f.steps = append(f.steps, knot{streams, straight + trust*(own-straight), bins[i].Weight})
		f.fastest = min(f.fastest, t[termPace]/10)
		if bins[i].Steps >= frozenSteps {
			f.familiarStreams = max(f.familiarStreams, streams)
		}
		if bins[i].Steps >= solidSteps {
			f.paces = append(f.paces, knot{streams, t[termPace], bins[i].Weight})
		}
	}
	f.steps.makeRising()
	f.paces.makeRising()
	f.fewestStreams, f.mostStreams = all.Means[termStreams], all.Means[termStreams]
	if len(f.paces) > 0 {
		f.fewestStreams = f.paces[0].x
	}
	// Sparse traffic spreads its few overlaps over several bins.
	for i, steps := len(bins)-1, 0; i >= 0; i-- {
		if steps += bins[i].Steps; steps >= solidSteps {
			f.mostStreams = max(f.mostStreams, bins[i].Means[termStreams])
			break
		}
	}
}

func (f *fit) fitCells(cells []Cell, all *Cell) {
	const priorRequests = 10
	overall := (*terms)(&all.Means)
	f.leastContext, f.mostContext = overall[termContext], overall[termContext]+all.deviation(termContext)
	f.longest, f.mostOtherModels = overall.length(), overall[termOtherModels]
	var squares, weight float64
	for i := range cells {
		c := &cells[i]
		t := (*terms)(&c.Means)
		step := f.step(t[termStreams], t[termContext], t[termOtherModels])
		residual := t[termPace] - f.stalls(t) - step
		o := offset{residual * c.Requests / (c.Requests + priorRequests), c.Steps >= solidSteps, c.Steps >= frozenSteps}
		f.offsets[c.CellKey] = o
		left := residual - o.seconds
		step = max(step+o.seconds, f.fastest)
		squares += (c.scatterAbout(&f.costs) + c.Weight*left*left) / (step * step)
		weight += c.Weight
		if o.solid {
			f.leastContext = min(f.leastContext, t[termContext]-c.deviation(termContext))
			f.mostContext = max(f.mostContext, t[termContext]+c.deviation(termContext))
			f.longest = max(f.longest, t.length())
			f.mostOtherModels = max(f.mostOtherModels, t[termOtherModels])
		}
	}
	// Few samples understate the noise: the fit has bent towards them.
	const bentSamples = 12
	f.variance = squares / weight * (1 + bentSamples/all.Samples)
	f.meanWeight = weight / all.Samples
}

// stalls is the time per token that our own prompts took from a stream.
func (f *fit) stalls(t *terms) float64 {
	return f.costs[termPrompts]*t[termPrompts] + f.costs[termPromptTokens]*t[termPromptTokens] +
		f.costs[termPromptSquares]*t[termPromptSquares]
}

func (f *fit) carried(context, otherModels float64) float64 {
	return f.costs[termContext]*context + f.costs[termOtherModels]*otherModels
}

func (f *fit) step(streams, context, otherModels float64) float64 {
	inside := clamp(streams, f.steps[0].x, f.steps.last().x)
	base := f.steps.at(inside) + f.costs[termStreams]*(streams-inside)
	return max(base+f.carried(context, otherModels), f.fastest)
}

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
	streams, context, others := t[termStreams], t[termContext], t[termOtherModels]
	o := f.offsets[keyOf(t)]
	step := max(f.step(streams, context, others)+o.seconds, f.fastest)
	stalls := f.stalls(t)

	// Beyond known load, allow the worst that batching does: no gain in throughput.
	longer := math.Sqrt(t.length() / max(1.5*f.longest, shortContext))
	novelty := max(1, s.busyStreams/f.mostStreams, context/max(f.mostContext, shortContext), longer)
	slowest := max(step, novelty*f.step(max(streams/novelty, f.fewestStreams), max(context/novelty, f.leastContext), others))
	// Some engines even lose throughput under a large batch. Allow for that
	// sooner where demand has risen, or may have risen unseen.
	if s.surging || s.partial {
		slowest *= math.Sqrt(novelty * max(1, s.busyStreams/f.familiarStreams))
	} else {
		slowest *= math.Sqrt(max(1, novelty/2))
	}
	if others > f.mostOtherModels+0.2 {
		slowest *= 1 + others
	}
	if context >= 0.9*roomContext {
		// A full cache preempts streams and prefills them again, unseen.
		slowest *= 1 + 0.2*s.queuedShare
	}

	// The larger the stalls, the more an error in them would matter.
	allowance := 1.1 + 0.5*min(stalls/t[termPace], 1) + 0.25*math.Log2(novelty)
	mostStalls := allowance*stalls + f.costs[termPromptTokens]*s.nextPrompt
	unsure := 1.2 * s.prefillTime
	if longer <= 1 {
		unsure = min(unsure, stalls+3*f.promptCostError*t[termPromptTokens])
	}
	if s.blurred {
		unsure = max(unsure, stalls+t[termPace]/4)
	}
	mostStalls = max(stalls, min(max(mostStalls, unsure), s.promptingTime))

	if s.partial {
		mostStalls += stalls // the other gateway's prompts
	}

	share := mostStalls / step
	return reading{
		ratio:    max(t[termPace]-stalls, 0) / step,
		cautious: max(t[termPace]-mostStalls, 0) / slowest,
		weight:   s.weight / (1 + share*share/4),
		novelty:  novelty, solid: o.solid, frozen: o.frozen,
	}
}
