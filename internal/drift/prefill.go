package drift

import (
	"math"
	"slices"
)

const (
	prefillBins  = 24 // by powers of two of the prompt's tokens
	prefillBatch = 15
	// trustedPrompts is how many first tokens the curve needs before a wait beyond it counts for sure.
	trustedPrompts = 8
)

// PrefillPoint is the median time to the first token of prompts of about one
// size that had no other prompt ahead of them.
type PrefillPoint struct {
	Tokens  float64 `json:"tokens"`
	Seconds float64 `json:"seconds"`
	Samples int     `json:"samples"`
}

// prefillCurve is the time to the first token of a request that does not queue.
type prefillCurve struct {
	points  [prefillBins]PrefillPoint
	batches [prefillBins]struct{ tokens, seconds []float64 }
	knots   line
	samples int
	// floor is the part of that time that does not grow with the prompt.
	floor float64
}

func prefillBin(tokens float64) int { return min(int(math.Log2(max(tokens, 16))), prefillBins-1) }

func (p *prefillCurve) add(tokens, seconds float64) {
	if !(seconds > 0) {
		return
	}
	bin := prefillBin(tokens)
	batch, point := &p.batches[bin], &p.points[bin]
	batch.tokens, batch.seconds = append(batch.tokens, max(tokens, 1)), append(batch.seconds, seconds)
	n := len(batch.seconds)
	if n <= point.Samples && n < prefillBatch {
		return
	}
	slices.Sort(batch.tokens)
	slices.Sort(batch.seconds)
	next := PrefillPoint{batch.tokens[n/2], batch.seconds[n/2], n}
	// A full point never rises. It falls only if it must have been learned in a queue.
	if point.Samples < prefillBatch || next.Seconds < point.Seconds/2 {
		*point = next
		p.rebuild()
	}
	if n == prefillBatch {
		batch.tokens, batch.seconds = batch.tokens[:0], batch.seconds[:0]
	}
}

func (p *prefillCurve) rebuild() {
	p.knots, p.samples, p.floor = p.knots[:0], 0, 0
	for _, point := range p.points {
		if point.Samples > 0 {
			p.knots = append(p.knots, knot{point.Tokens, point.Seconds, float64(point.Samples)})
			p.samples += point.Samples
		}
	}
	p.knots.makeRising()
	if len(p.knots) > 1 {
		first, last := p.knots[0], p.knots.last()
		p.floor = max(0, first.y-first.x*(last.y-first.y)/(last.x-first.x))
	}
}

// seconds is the time to the first token. Beyond the longest known prompt it
// grows faster than the prompt, as attention does. There must be a knot.
func (p *prefillCurve) seconds(tokens float64) float64 {
	last := p.knots.last()
	if tokens <= last.x {
		return p.knots.at(tokens)
	}
	times := tokens / last.x
	return max(last.y-p.floor, last.y/4)*(times*math.Sqrt(times)-1) + last.y
}

// work is the part of seconds in which the prompt keeps the engine from other prompts.
func (p *prefillCurve) work(tokens float64) float64 { return p.seconds(tokens) - p.floor }
