package drift

import "math"

const (
	// streamBinRatio is the width of a cell in streams.
	streamBinRatio = 1.25
	// A cell's age is the number of steps in which it has learned. It is
	// trusted from solidSteps and never changes from frozenSteps.
	solidSteps  = 6
	frozenSteps = 120
	maxCells    = 256
)

// CellKey names a range of visible load.
type CellKey struct {
	// Streams is the logarithm of the streams decoding, to base 1.25.
	Streams int `json:"streams"`
	// Length is the logarithm of the context of one stream, to base 2.
	Length int `json:"length"`
	// Mix is 0 where other models are absent, 1 where they are a minority and 2 otherwise.
	Mix int `json:"mix"`
}

// Cell sums up the samples learned in one range of load.
type Cell struct {
	CellKey
	Steps    int     `json:"steps"`
	Samples  float64 `json:"samples"`
	Requests float64 `json:"requests"`
	Weight   float64 `json:"weight"`
	// Means are the weighted means of streams, context tokens, the share of other
	// models; prompts, prompt tokens and their squares per token; pace; and the
	// three prompt terms per second.
	Means [termCount]float64 `json:"means"`
	// Scatter is the lower triangle, by rows, of the weighted sums of products
	// of deviations from Means.
	Scatter [termCount * (termCount + 1) / 2]float64 `json:"scatter"`
}

func keyOf(t *terms) CellKey {
	key := CellKey{
		Streams: int(math.Round(math.Log(t[termStreams]) / math.Log(streamBinRatio))),
		Length:  int(math.Log2(max(t.length(), 256))),
	}
	switch share := t[termOtherModels]; {
	case share >= 0.5:
		key.Mix = 2
	case share >= 0.05:
		key.Mix = 1
	}
	return key
}

func triangle(i, j int) int {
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
			k := triangle(i, j)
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
	c.Means[termPace] *= factor
	for j := range termCount {
		c.Scatter[triangle(termPace, j)] *= factor
	}
	c.Scatter[triangle(termPace, termPace)] *= factor
}

func (c *Cell) deviation(term int) float64 {
	return math.Sqrt(max(c.Scatter[triangle(term, term)], 0) / c.Weight)
}

// scatterAbout is the weighted sum of the squared residuals of pace, given the cost of each term.
func (c *Cell) scatterAbout(costs *terms) float64 {
	v := *costs
	v[termPace] = -1
	sum := 0.0
	for i := range v {
		for j := range v {
			sum += v[i] * v[j] * c.Scatter[triangle(i, j)]
		}
	}
	return max(sum, 0)
}
