package phase

import (
	"math"
	"testing"
)

func TestTheCurveIgnoresOutliers(t *testing.T) {
	for name, truth := range map[string]func(float64) float64{
		"flat":         func(float64) float64 { return 0.2 },
		"proportional": func(n float64) float64 { return n * 1e-4 },
		"curved":       func(n float64) float64 { return 0.03 + n*5e-5 + n*n*1e-8 },
	} {
		var l latest
		for i := range 100 {
			tokens := float64(100 + i*79)
			seconds := truth(tokens)
			if i%5 == 0 {
				seconds += 3
			}
			l.add(tokens, seconds)
		}
		for _, tokens := range []float64{300, 2000, 8000} {
			if got := l.seconds(tokens); !(math.Abs(got/truth(tokens)-1) < 0.05) || !l.tight() {
				t.Errorf("%s: %v s for %v tokens, want %v; scatter %v", name, got, tokens, truth(tokens), l.scatter)
			}
		}
	}
}

func TestACurveOfOneSizeGrowsAsAttentionDoesBeyondIt(t *testing.T) {
	var prefills []Prefill
	for _, seconds := range []float64{0.1, 0.11, 0.09, 5, 0.1} {
		prefills = append(prefills, Prefill{1000, seconds, 1})
	}
	c := FitCurve(prefills)
	if smaller, same, larger := c.Seconds(10), c.Seconds(1000), c.Seconds(4000); smaller != 0.1 || same != 0.1 || math.Abs(larger-0.8) > 1e-9 {
		t.Errorf("got %v s below the size seen, %v s at it, and %v s at four times it", smaller, same, larger)
	}
	if c.Overhead() != 0 {
		t.Errorf("one size cannot tell an overhead, and gave %v", c.Overhead())
	}
}

func TestACurveThroughAFewMediansOfManyPrompts(t *testing.T) {
	truth := func(n float64) float64 { return 0.03 + n*5e-5 + n*n*1e-8 }
	var prefills []Prefill
	for _, tokens := range []float64{200, 1500, 6000, 12000} {
		prefills = append(prefills, Prefill{tokens, truth(tokens), 15})
	}
	c := FitCurve(prefills)
	if got := c.Seconds(16000); math.Abs(got/truth(16000)-1) > 0.01 || math.Abs(c.Overhead()-0.03) > 1e-3 {
		t.Errorf("got %v s, want %v; overhead %v", got, truth(16000), c.Overhead())
	}
}
