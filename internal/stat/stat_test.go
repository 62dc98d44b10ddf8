package stat

import (
	"testing"
)

func TestIsotonicLineNeverFalls(t *testing.T) {
	l := Line{{1, 10, 1}, {2, 16, 1}, {3, 12, 3}, {5, 20, 1}}
	l.Isotonic()
	for x, want := range map[float64]float64{0: 10, 1.5: 11.5, 2: 13, 3: 13, 4: 16.5, 9: 20} {
		if got := l.At(x); got != want {
			t.Errorf("At(%g) = %g, want %g", x, got, want)
		}
	}
}

func TestEWMAFadesOldTerms(t *testing.T) {
	var m EWMA
	before := m.Or(7)
	m.Update(3, 1, 2)
	m.Update(6, 1, 2)
	if before != 7 || m.Or(7) != 5 {
		t.Errorf("%g without terms, and %g with them", before, m.Or(7))
	}
}
