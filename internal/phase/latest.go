package phase

import (
	"math"

	"github.com/tokenpace/tokenpace/internal/stat"
)

// latest keeps the latest prefills, and their curve.
type latest struct {
	ring  [2 * windowSize]Prefill
	added int

	fitted int // added when the rest was computed
	curve  Curve
	// scatter is the median error, as a share of the fitted time.
	scatter float64
}

func (l *latest) add(tokens, seconds float64) {
	l.ring[l.added%len(l.ring)] = Prefill{tokens, seconds, 1}
	l.added++
}

func (l *latest) prefills() []Prefill { return l.ring[:min(l.added, len(l.ring))] }

func (l *latest) seconds(tokens float64) float64 {
	l.refresh()
	return l.curve.Seconds(tokens)
}

// tight says whether most prefills lie near the curve.
func (l *latest) tight() bool {
	l.refresh()
	return l.scatter < 0.15
}

// growsWithSize says whether the large prompts took twice as long as the small.
func (l *latest) growsWithSize() bool {
	l.refresh()
	return l.curve.Seconds(l.curve.large) > 2*l.curve.Seconds(l.curve.small)
}

// lowerHalf keeps the prefills that are below the curve, or just above it.
func (l *latest) lowerHalf() (lower latest) {
	for _, p := range l.prefills() {
		if p.Seconds < 1.1*l.seconds(p.Tokens) {
			lower.add(p.Tokens, p.Seconds)
		}
	}
	return lower
}

// refresh fits again once an eighth of the prefills are new.
func (l *latest) refresh() {
	prefills := l.prefills()
	if l.added-l.fitted <= len(prefills)/8 {
		return
	}
	l.fitted = l.added
	l.curve = FitCurve(prefills)
	errors := make([]float64, len(prefills))
	for i, p := range prefills {
		errors[i] = math.Abs(p.Seconds/l.curve.Seconds(p.Tokens) - 1)
	}
	l.scatter = stat.Median(errors)
}
