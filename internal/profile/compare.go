package profile

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

const (
	// Each side needs leastBlocks, and they need leastRequests at loads that both have met.
	leastBlocks, leastRequests = 4, 5
	// modelError is the standard error that no number of points removes: ranges of load have a width, and costs are not straight lines.
	modelError = 0.006
	// widest is how many times its lower end an interval's upper end may be, where it has 1 in it. A wider one tells nothing.
	widest = 1.4
)

// Comparison is how a server fares against a reference at equal load. A figure of 0 is not known.
type Comparison struct {
	// Slowdown is the ratio of the paces. Each interval holds the true ratio in 95% of comparisons.
	Slowdown         float64    `json:"slowdown_ratio,omitempty"`
	SlowdownInterval [2]float64 `json:"slowdown_interval,omitzero"`
	TTFTRatio        float64    `json:"ttft_ratio,omitempty"`
	TTFTInterval     [2]float64 `json:"ttft_interval,omitzero"`
	// NotCompared says why there is no Slowdown, as a clause.
	NotCompared string `json:"not_compared,omitempty"`
}

// TTFTExceeds says whether TTFT has surely passed a ratio. It scatters far more than the pace, so it must have doubled too.
func (c *Comparison) TTFTExceeds(ratio float64) bool {
	const doubled = 2
	return c.TTFTInterval[0] > max(ratio, doubled)
}

// Pair is a reference and what is held against it, on one kind of hardware.
type Pair struct{ Reference, Other *Profile }

// Compare gives one ratio over all the pairs.
func Compare(pairs ...Pair) (c Comparison) {
	c.Slowdown, c.SlowdownInterval, c.NotCompared = compare(pairs, Pace)
	c.TTFTRatio, c.TTFTInterval, _ = compare(pairs, TTFT)
	return c
}

// part is one block of one side of a pair.
type part struct {
	pair int
	fold
	cells block
}

// fold names the blocks that have the same place on one side of each pair.
type fold struct{ side, place int }

// partsOf also counts the folds of each side.
func partsOf(pairs []Pair, figure Figure) (parts []part, counts [2]int) {
	for i, pair := range pairs {
		for side, p := range []*Profile{pair.Reference, pair.Other} {
			f := fold{side: side}
			for _, place := range slices.Sorted(maps.Keys(p.blocks)) {
				cells := maps.Clone(p.blocks[place])
				maps.DeleteFunc(cells, func(l load, _ *cell) bool { return l.figure != figure })
				if len(cells) > 0 {
					parts = append(parts, part{i, f, cells})
					f.place++
				}
			}
			counts[side] = max(counts[side], f.place)
		}
	}
	return parts, counts
}

// stratum is both sides at one load on one kind of hardware.
type stratum [2]cell

// stratify sums up the parts, but for those of a fold.
func stratify(parts []part, without fold) (strata []*stratum) {
	type key struct {
		pair int
		load
	}
	all := map[key]*stratum{}
	for _, p := range parts {
		if p.fold == without {
			continue
		}
		for l, c := range p.cells {
			k := key{p.pair, l}
			if all[k] == nil {
				all[k] = &stratum{}
			}
			all[k][p.side].merge(c)
		}
	}
	strata = slices.Collect(maps.Values(all))
	// Any fixed order will do, for the sums to round the same way in each run.
	slices.SortFunc(strata, func(a, b *stratum) int {
		return cmp.Or(cmp.Compare(a[0].seconds, b[0].seconds), cmp.Compare(a[1].seconds, b[1].seconds))
	})
	return strata
}

func sharedRequests(strata []*stratum) (requests float64) {
	for _, s := range strata {
		requests += min(s[0].requests, s[1].requests)
	}
	return requests
}

// compare finds the interval by leaving out one block of time after another (a jackknife), since points that are close share their luck.
func compare(pairs []Pair, figure Figure) (ratio float64, interval [2]float64, whyNot string) {
	parts, counts := partsOf(pairs, figure)
	strata := stratify(parts, fold{place: -1})
	switch {
	case min(counts[0], counts[1]) < leastBlocks:
		return 0, interval, "one of the two has too few timed replies"
	case sharedRequests(strata) < leastRequests:
		return 0, interval, "the two have not run at the same load"
	}
	all := fit(strata)
	variance := modelError*modelError + all.unknownCosts
	for side, folds := range counts {
		for place := range folds {
			rest := stratify(parts, fold{side, place})
			if sharedRequests(rest) == 0 {
				return 0, interval, "the two have run at the same load only for a moment"
			}
			off := fit(rest).logRatio - all.logRatio
			variance += off * off * float64(folds-1) / float64(folds)
		}
	}
	margin := studentT(min(counts[0], counts[1])-1) * math.Sqrt(variance)
	tells := margin < math.Abs(all.logRatio) || 2*margin <= math.Log(widest)
	switch {
	case tells:
		return math.Exp(all.logRatio), [2]float64{math.Exp(all.logRatio - margin), math.Exp(all.logRatio + margin)}, ""
	case all.unknownCosts > variance/2:
		return 0, interval, "their requests differ too much in size to tell that from a change in speed"
	}
	return 0, interval, "their pace varies too much, for the time that they ran at the same load"
}

// studentT is about the number of standard errors that hold 95%, from 3 degrees of freedom up.
func studentT(freedom int) float64 {
	const normal, first, second = 1.96, 2.4, 3.5
	n := float64(freedom)
	return normal + first/n + second/(n*n)
}
