package phase

import (
	"math"
	"testing"
)

func TestFitIgnoresOutliers(t *testing.T) {
	for name, truth := range map[string]func(float64) float64{
		"flat":         func(float64) float64 { return 0.2 },
		"proportional": func(n float64) float64 { return n * 1e-4 },
		"curved":       func(n float64) float64 { return 0.03 + n*5e-5 + n*n*1e-8 },
	} {
		var f fit
		for i := range 100 {
			s := sample{tokens: float64(100 + i*79)}
			if s.seconds = truth(s.tokens); i%5 == 0 {
				s.seconds += 3
			}
			f.add(s)
		}
		for _, tokens := range []float64{300, 2000, 8000} {
			if got := f.seconds(tokens); !(math.Abs(got/truth(tokens)-1) < 0.05) || !f.tight() {
				t.Errorf("%s: %v s for %v tokens, want %v; scatter %v", name, got, tokens, truth(tokens), f.scatter)
			}
		}
	}
}

func TestFitOfOneSize(t *testing.T) {
	var f fit
	for _, seconds := range []float64{0.1, 0.11, 0.09, 5, 0.1} {
		f.add(sample{1000, seconds})
	}
	if same, larger := f.seconds(1000), f.seconds(20000); same != 0.1 || larger != 1 {
		t.Errorf("got %v s at the size seen and %v s far past it", same, larger)
	}
}
