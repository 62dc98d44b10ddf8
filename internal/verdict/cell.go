package verdict

import (
	"cmp"
	"math"
)

const (
	// These set the cells, and so stored baselines depend on them: the width in streams, the
	// tokens below which contexts are alike, and the shares from which other models count.
	streamBinRatio     = 1.25
	shortestLength     = 256
	minority, majority = 0.05, 0.5

	maxCells = 256
)

// Term is one of the quantities of a sample. Pace is explained by those before it.
type Term = int

// The terms.
const (
	TermStreams       Term = iota // mean streams running on the upstream
	TermContext                   // mean tokens that they hold
	TermOtherModels               // share of them that belong to other models
	TermPrompts                   // prompts prefilled, per token decoded
	TermPromptTokens              // their tokens, per token decoded
	TermPromptSquares             // their squared lengths, per token decoded: attention's cost
	TermPace                      // seconds per token
	TermPromptRate                // the three prompt terms again, per second
	TermPromptTokenRate
	TermPromptSquareRate
	TermQueued // share of the time in which requests of ours were queued
	TermCount
)

type terms = [TermCount]float64

// length is the mean context of one stream.
func length(t *terms) float64 { return t[TermContext] / t[TermStreams] }

// CellKey names a range of visible load.
type CellKey struct {
	// Streams is the logarithm of the streams decoding, to base 1.25.
	Streams int
	// Length is the logarithm of the context of one stream, to base 2.
	Length int
	// Mix is 0 where other models are absent, 1 where they are a minority and 2 otherwise.
	Mix int
}

// Cell sums up the samples learned in one range of load.
type Cell struct {
	CellKey
	// Steps counts the judging steps in which it has learned.
	Steps                     int
	Samples, Requests, Weight float64
	// Means are weighted, by Term.
	Means terms
	// Scatter holds the weighted sums of products of deviations from Means, by Pair of terms.
	Scatter [TermCount * (TermCount + 1) / 2]float64
}

func keyOf(t *terms) CellKey {
	key := CellKey{
		Streams: int(math.Round(math.Log(t[TermStreams]) / math.Log(streamBinRatio))),
		Length:  int(math.Log2(max(length(t), shortestLength))),
	}
	switch share := t[TermOtherModels]; {
	case share >= majority:
		key.Mix = 2
	case share >= minority:
		key.Mix = 1
	}
	return key
}

func compareKeys(a, b CellKey) int {
	return cmp.Or(cmp.Compare(a.Streams, b.Streams), cmp.Compare(a.Length, b.Length), cmp.Compare(a.Mix, b.Mix))
}

// Pair is the place of two terms in Cell.Scatter.
func Pair(i, j Term) int {
	if i < j {
		i, j = j, i
	}
	return i*(i+1)/2 + j
}

// merge adds the samples of another cell, with their weights multiplied by scale.
func (c *Cell) merge(other *Cell, scale float64) {
	weight := other.Weight * scale
	total := c.Weight + weight
	var delta terms
	for i := range delta {
		delta[i] = other.Means[i] - c.Means[i]
		c.Means[i] += delta[i] * weight / total
		for j := range i + 1 {
			k := Pair(i, j)
			c.Scatter[k] += other.Scatter[k]*scale + delta[i]*delta[j]*c.Weight*weight/total
		}
	}
	c.Weight = total
	c.Steps += other.Steps
	c.Samples += other.Samples
	c.Requests += other.Requests
}

// scalePace multiplies the pace of every sample in the cell.
func (c *Cell) scalePace(factor float64) {
	c.Means[TermPace] *= factor
	for j := range TermCount {
		c.Scatter[Pair(TermPace, j)] *= factor
	}
	c.Scatter[Pair(TermPace, TermPace)] *= factor
}

func (c *Cell) deviation(term int) float64 {
	return math.Sqrt(max(c.Scatter[Pair(term, term)], 0) / c.Weight)
}

// scatterAbout is the weighted sum of the squared residuals of pace, given the cost of each term.
func (c *Cell) scatterAbout(costs *terms) float64 {
	v := *costs
	v[TermPace] = -1
	sum := 0.0
	for i := range v {
		for j := range v {
			sum += v[i] * v[j] * c.Scatter[Pair(i, j)]
		}
	}
	return max(sum, 0)
}
