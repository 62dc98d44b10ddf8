package verdict

// twoStageLeastSquares finds the cost of each term from the scatter within bins of streams.
//
// A stream that is slow for any reason meets more prompts per token, so plain
// least squares would blame the prompts. Their rates per second do not depend
// on the stream's pace, and serve as instruments. No load makes a server
// faster, and by a ridge penalty a term that hardly varied gets no cost.
func twoStageLeastSquares(within, all *Cell, penalty float64) (costs terms) {
	instruments := [TermPace]int{TermStreams, TermContext, TermOtherModels, TermPromptRate, TermPromptTokenRate, TermPromptSquareRate}
	ridge := func(term int) float64 {
		size := all.Means[term]
		if term == TermOtherModels {
			size = 1
		}
		return penalty * size * size * all.Weight / all.Samples
	}

	// Make the instruments orthogonal one by one, and sum what each explains of the terms.
	var left [TermCount]terms
	var explained [TermPace + 1][TermPace + 1]float64
	for i := range left {
		for j := range left {
			left[i][j] = within.Scatter[Pair(i, j)]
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
				if i <= TermPace && j <= TermPace {
					explained[i][j] += part
				}
			}
		}
	}

	const mostSweeps = 100 // of coordinate descent
	for range mostSweeps {
		before := costs
		for i := range TermPace {
			spread := explained[i][i] + ridge(i)
			if spread <= 0 {
				continue
			}
			rest := explained[i][TermPace]
			for j := range TermPace {
				if j != i {
					rest -= costs[j] * explained[i][j]
				}
			}
			costs[i] = rest / spread
			if i != TermOtherModels {
				costs[i] = max(costs[i], 0)
			}
		}
		if costs == before {
			break
		}
	}
	return costs
}
