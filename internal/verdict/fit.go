package verdict

import (
	"math"

	"github.com/tokenpace/tokenpace/internal/stat"
)

// promptTerms is the number of terms, from TermPrompts on, that stalls are made of.
const promptTerms = 3

// fit explains pace as the time of an engine step plus the stalls that our own
// prompts cause. The step is any rising function of the streams, plus a cost
// for each token of context; what a cell shows beyond that is added to it.
type fit struct {
	costs, means terms
	// steps is the step time by streams, before the costs of other terms.
	steps stat.Line
	// paces is the whole pace by streams, where it is well sampled.
	paces   stat.Line
	offsets map[CellKey]offset
	fastest float64 // a floor for the step time

	// familiarStreams is the most streams that the server has been seen at for long.
	familiarStreams float64
	// The edges of the known load.
	fewestStreams, mostStreams float64
	leastContext, mostContext  float64
	longest, mostOtherModels   float64

	// variance is that of a sample's ratio, at a weight of meanWeight.
	variance, meanWeight float64
	requests             float64
	// precision is the inverse of the covariance of the prompt terms' costs.
	precision [promptTerms][promptTerms]float64
}

type offset struct {
	seconds       float64
	solid, frozen bool
	// queued is the share of the cell that was learned in a queue, if it has learned for long; else 0.
	queued float64
}

// newFit fits cells, which are in order of streams. There must be at least one.
func newFit(cells []Cell, by *Tuning) *fit {
	bins := make([]Cell, 0, len(cells))
	for i := range cells {
		if c := &cells[i]; len(bins) == 0 || bins[len(bins)-1].Streams != c.Streams {
			bins = append(bins, Cell{CellKey: c.CellKey})
		}
		bins[len(bins)-1].merge(&cells[i], 1)
	}
	// Costs come from differences within a bin, so that they owe nothing to the
	// shape of the curve. Errors are relative, hence the scale.
	var all, within Cell
	for i := range bins {
		scale := 1 / (bins[i].Means[TermPace] * bins[i].Means[TermPace])
		all.merge(&bins[i], scale)
		for k, product := range bins[i].Scatter {
			within.Scatter[k] += product * scale
		}
	}
	f := &fit{
		costs: twoStageLeastSquares(&within, &all, by.Ridge), means: all.Means,
		offsets: make(map[CellKey]offset, len(cells)), requests: all.Requests,
	}
	f.fitSteps(bins, by)
	f.fitCells(cells, &all, by)

	// Before any evidence, the terms together might explain the whole pace, at three standard errors.
	const leastVariance, prior = 1e-4, 3 * 3 * promptTerms
	evidence := min(1, by.IndependentSamples/all.Samples) / (max(f.variance, leastVariance) * f.meanWeight)
	for i := range promptTerms {
		for j := range promptTerms {
			f.precision[i][j] = evidence * within.Scatter[Pair(TermPrompts+i, TermPrompts+j)]
		}
		size := f.means[TermPrompts+i] / f.means[TermPace]
		f.precision[i][i] += prior * size * size
	}
	return f
}

func (f *fit) fitSteps(bins []Cell, by *Tuning) {
	// However much stalls and context seem to explain, a step is this share of the pace.
	const leastStepShare = 0.1
	usual := f.means[TermStreams]
	f.fastest = math.Inf(1)
	f.familiarStreams = usual
	f.fewestStreams = usual
	f.mostStreams = usual
	for i := range bins {
		bin := &bins[i]
		t, streams := &bin.Means, bin.Means[TermStreams]
		step := t[TermPace] - f.stalls(t) - f.carried(t[TermContext], t[TermOtherModels])
		f.steps = append(f.steps, stat.Knot{X: streams, Y: step, Weight: bin.Weight})
		f.fastest = min(f.fastest, leastStepShare*t[TermPace])
		if float64(bin.Steps) >= by.FrozenSteps/2 {
			f.familiarStreams = max(f.familiarStreams, streams)
		}
		if float64(bin.Steps) >= by.SolidSteps {
			f.paces = append(f.paces, stat.Knot{X: streams, Y: t[TermPace], Weight: bin.Weight})
			f.fewestStreams = f.paces[0].X
		}
	}
	f.steps.Isotonic()
	f.paces.Isotonic()
	// Sparse traffic spreads its few overlaps over several bins.
	for i, steps := len(bins)-1, 0; i >= 0; i-- {
		steps += bins[i].Steps
		if float64(steps) >= by.SolidSteps {
			f.mostStreams = max(usual, bins[i].Means[TermStreams])
			break
		}
	}
}

func (f *fit) fitCells(cells []Cell, all *Cell, by *Tuning) {
	const priorRequests = 10
	f.leastContext = f.means[TermContext]
	f.mostContext = f.means[TermContext] + all.deviation(TermContext)
	f.longest = length(&f.means)
	f.mostOtherModels = f.means[TermOtherModels]
	var squares, weight float64
	for i := range cells {
		c, t := &cells[i], &cells[i].Means
		step := f.step(t[TermStreams], t[TermContext], t[TermOtherModels])
		residual := t[TermPace] - f.stalls(t) - step
		o := offset{
			seconds: residual * c.Requests / (c.Requests + priorRequests),
			solid:   float64(c.Steps) >= by.SolidSteps, frozen: float64(c.Steps) >= by.FrozenSteps,
		}
		if float64(c.Steps) >= by.FrozenSteps/2 {
			o.queued = t[TermQueued]
		}
		f.offsets[c.CellKey] = o
		left := residual - o.seconds
		step = max(step+o.seconds, f.fastest)
		squares += (c.scatterAbout(&f.costs) + c.Weight*left*left) / (step * step)
		weight += c.Weight
		if o.solid {
			f.leastContext = min(f.leastContext, t[TermContext]-c.deviation(TermContext))
			f.mostContext = max(f.mostContext, t[TermContext]+c.deviation(TermContext))
			f.longest = max(f.longest, length(t))
			f.mostOtherModels = max(f.mostOtherModels, t[TermOtherModels])
		}
	}
	// Few samples understate the noise: the fit has bent towards them.
	const bentSamples = 12
	f.variance = squares / weight * (1 + bentSamples/all.Samples)
	f.meanWeight = weight / all.Samples
}

// metQueue is how far the baseline has met a queue at a sample's load and with its prompts, from 0 to 1.
func (f *fit) metQueue(t *terms, cell offset, novelty float64) float64 {
	// A baseline has met a queue that stood for half of its time, at loads and prompts up to this many times its own.
	const standing, sameLoad, samePrompts = 0.5, 1.25, 1.5
	if novelty > sameLoad {
		return 0
	}
	met := min(max(cell.queued, f.means[TermQueued])/standing, 1)
	if usual := samePrompts * f.means[TermPromptTokens]; t[TermPromptTokens] > usual {
		met *= usual / t[TermPromptTokens]
	}
	return met
}

// stalls is the time per token that our own prompts took from a stream.
func (f *fit) stalls(t *terms) (seconds float64) {
	for i := TermPrompts; i < TermPrompts+promptTerms; i++ {
		seconds += f.costs[i] * t[i]
	}
	return seconds
}

// stallError is the standard error of stalls. It is large where the baseline had one size
// of prompt, and so cannot tell their count from their tokens, and the sample has another.
// Prompts that are as usual, by the token or by the second, cost as usual however that divides.
func (f *fit) stallError(t *terms) float64 {
	var byToken, bySecond [promptTerms]float64
	for i := range promptTerms {
		byToken[i] = t[TermPrompts+i] - f.means[TermPrompts+i]
		bySecond[i] = t[TermPrompts+i] - f.means[TermPromptRate+i]*t[TermPace]
	}
	return min(mahalanobis(byToken, f.precision), mahalanobis(bySecond, f.precision))
}

// mahalanobis is the root of away·p⁻¹·away, by Gaussian elimination.
func mahalanobis(away [promptTerms]float64, p [promptTerms][promptTerms]float64) float64 {
	variance := 0.0
	for i := range away {
		if p[i][i] <= 0 && away[i] == 0 {
			continue // a term that is never known, as the tokens are in a log that has no sizes
		}
		if p[i][i] <= 0 {
			return math.Inf(1)
		}
		variance += away[i] * away[i] / p[i][i]
		for j := i + 1; j < promptTerms; j++ {
			share := p[j][i] / p[i][i]
			away[j] -= share * away[i]
			for k := i + 1; k < promptTerms; k++ {
				p[j][k] -= share * p[i][k]
			}
		}
	}
	return math.Sqrt(variance)
}

func (f *fit) carried(context, otherModels float64) float64 {
	return f.costs[TermContext]*context + f.costs[TermOtherModels]*otherModels
}

func (f *fit) step(streams, context, otherModels float64) float64 {
	inside := stat.Clamp(streams, f.steps[0].X, f.steps.Last().X)
	base := f.steps.At(inside) + f.costs[TermStreams]*(streams-inside)
	return max(base+f.carried(context, otherModels), f.fastest)
}
