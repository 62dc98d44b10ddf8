package drift

// solveCosts finds the cost of each term from the scatter within bins of streams.
//
// A stream that is slow for any reason meets more prompts per token, so plain
// least squares would blame the prompts. Their rates per second do not depend
// on the stream's pace, and serve as instruments (two-stage least squares).
// No load makes a server faster, and a term that hardly varied gets no cost.
func solveCosts(within, all *Cell) (costs terms) {
	instruments := [termPace]int{termStreams, termContext, termOtherModels, termPromptRate, termPromptTokenRate, termPromptSquareRate}
	ridge := func(term int) float64 {
		size := all.Means[term]
		if term == termOtherModels {
			size = 1
		}
		return 0.02 * size * size * all.Weight / all.Samples
	}

	// Make the instruments orthogonal one by one, and sum what each explains of the terms.
	var left [termCount]terms
	var explained [termPace + 1][termPace + 1]float64
	for i := range left {
		for j := range left {
			left[i][j] = within.Scatter[triangle(i, j)]
		}
	}
	for _, z := range instruments {
		row := left[z]
		spread := row[z] + ridge(z)/10
		if spread <= 0 {
			continue
		}
		for i := range left {
			for j := range left {
				part := row[i] * row[j] / spread
				left[i][j] -= part
				if i <= termPace && j <= termPace {
					explained[i][j] += part
				}
			}
		}
	}

	const sweeps = 100 // of coordinate descent
	for range sweeps {
		for i := range termPace {
			spread := explained[i][i] + ridge(i)
			if spread <= 0 {
				continue
			}
			rest := explained[i][termPace]
			for j := range termPace {
				if j != i {
					rest -= costs[j] * explained[i][j]
				}
			}
			if costs[i] = rest / spread; i != termOtherModels {
				costs[i] = max(costs[i], 0)
			}
		}
	}
	return costs
}
