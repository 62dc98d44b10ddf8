package drift

import "math"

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
	// leastStep is the mean step of the fastest well-sampled bin, or 0.
	leastStep float64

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
		if bins[i].Steps >= frozenSteps/2 {
			f.familiarStreams = max(f.familiarStreams, streams)
		}
		if bins[i].Steps >= solidSteps {
			if step := t[termPace] - f.stalls(t); len(f.paces) == 0 || step < f.leastStep {
				f.leastStep = step
			}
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
