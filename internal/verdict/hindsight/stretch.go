package hindsight

import (
	"math"
	"slices"

	"github.com/tokenpace/tokenpace/internal/stat"
)

const (
	// minRun is the fewest samples that make a stretch, however clear they are.
	minRun = 3
	// falseAlarms is the chance that noise alone makes a stretch somewhere in a series.
	falseAlarms = 0.01
	// usualShare is the least part of a series that must run at a level for it to count as usual.
	usualShare = 0.2
	// levelError is the noise left in a rolling median, in the logarithm.
	levelError = 0.04
	// medianError is the standard error of a median over that of a mean.
	medianError = 1.25
	// refinements is how often the usual level and the stretches are found from each other.
	refinements = 5
)

// run is the samples from first to last, both included.
type run struct{ first, last int }

// scan finds the runs whose scores add up to more than height: a CUSUM test, with each run cut at its peak.
// A run ends where the sum has come down by fall, and never crosses a sample that is parted from the one before.
func scan(scores []float64, parted []bool, height, fall float64) (found []run) {
	for first := 0; first < len(scores); {
		sum, peak, last, next := 0.0, 0.0, first, first
		for ; next < len(scores) && (next == first || !parted[next] && sum > 0 && peak-sum < fall); next++ {
			sum += scores[next]
			if sum > peak {
				peak, last = sum, next
			}
		}
		if peak > height {
			found, next = append(found, run{first, last}), last+1
		}
		first = next
	}
	return found
}

// series is one figure of requests that are alike, as logarithms, in order of time.
type series struct {
	values []float64
	parted []bool
	noise  float64
	// margin says how far above a usual level a slow one begins.
	margin func(usual float64) float64
}

// slowStretches finds the usual level, unless one is pinned, and the stretches whose median lies a margin above it.
func (s *series) slowStretches(pinned *float64) (usual float64, found []run) {
	usual = stat.Quantile(s.smoothed(s.values), usualShare)
	if pinned != nil {
		usual = *pinned
	}
	var calm []float64
	for range refinements {
		margin := s.margin(usual)
		// One sample counts for no more than this, however far out it lies.
		limit := max(margin, s.noise)
		boundary := usual + margin
		if pinned == nil && len(calm) > 0 {
			// The usual level is itself measured, and on the samples that the search left over.
			boundary += 2 * medianError * s.noise / math.Sqrt(float64(len(calm)))
		}
		scores := make([]float64, len(s.values))
		for i, value := range s.values {
			scores[i] = min(max(value-boundary, -limit), limit)
		}
		height := significantHeight(calm, margin, limit, len(scores))
		found = slices.DeleteFunc(scan(scores, s.parted, height, max(height, (minRun-0.5)*margin)), func(at run) bool {
			return at.last-at.first+1 < minRun || stat.Median(s.values[at.first:at.last+1]) < usual+margin
		})
		calm = s.outside(found)
		if pinned == nil && len(calm) > 0 {
			usual = stat.Median(calm)
		}
	}
	return usual, found
}

func (s *series) outside(stretches []run) (values []float64) {
	from := 0
	for _, at := range stretches {
		values, from = append(values, s.values[from:at.first]...), at.last+1
	}
	return append(values, s.values[from:]...)
}

// significantHeight is the sum that the scores of calm values reach with the chance falseAlarms in a series
// of that length. The chance of a sum h falls as exp(−λh), where the mean of exp(λ × score) is 1 (Karlin and
// Altschul), so outliers raise the height as much as they need to.
func significantHeight(calm []float64, margin, limit float64, length int) float64 {
	if len(calm) < minSamples {
		return 0
	}
	// Scores are counted in bins, so that the search costs the same for any length.
	const half = 32
	var counts [2*half + 1]float64
	level := stat.Median(calm)
	for _, value := range calm {
		counts[half+int(math.Round(half*min(max((value-level-margin)/limit, -1), 1)))]++
	}
	low, high := 0.1, 100.0
	for range 30 {
		lambda, sum := math.Sqrt(low*high), 0.0
		for bin, count := range counts {
			if count > 0 {
				sum += count * math.Exp(lambda*float64(bin-half)/half)
			}
		}
		if sum > float64(len(calm)) {
			high = lambda
		} else {
			low = lambda
		}
	}
	return limit * math.Log(float64(length)/falseAlarms) / low
}

// noiseOf gives the standard deviation of one sample, from the steps between neighbours, which a change of level barely moves.
func noiseOf(values []float64) float64 {
	const medianStep = 0.6745 * math.Sqrt2 // between two samples of a standard normal
	steps := make([]float64, len(values)-1)
	for i := range steps {
		steps[i] = math.Abs(values[i+1] - values[i])
	}
	return stat.Median(steps) / medianStep
}

// width is how many samples it takes to see a level through the noise.
func (s *series) width() int {
	return min(max(int(s.noise*s.noise/(levelError*levelError)), minRun), max(len(s.values)/6, minRun))
}

// peak is the highest level among some of the values, or their median where noise alone would reach that high.
func (s *series) peak(values []float64) float64 {
	typical, highest := stat.Median(values), slices.Max(s.smoothed(values))
	if highest-typical < math.Sqrt(2*math.Log(float64(len(values))/falseAlarms)/float64(s.width()))*medianError*s.noise {
		return typical
	}
	return highest
}

// smoothed gives rolling medians of some of the values.
func (s *series) smoothed(values []float64) (medians []float64) {
	width := min(s.width(), len(values))
	for from := 0; from+width <= len(values); from += max(width/4, 1) {
		medians = append(medians, stat.Median(values[from:from+width]))
	}
	return medians
}
