package stat

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestLargeSamplesStayWithinTheStatedError(t *testing.T) {
	var s Samples
	const count = 100001
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(count) {
		s.Add(new(float64(i)), 0)
	}
	got := s.Spread()
	for want, got := range map[float64]float64{50000: got.P50, 90000: got.P90, 99000: got.P99} {
		if math.Abs(got/want-1) > sketchError || s.exact != nil {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestIntervalHoldsTheMedianWhenMinutesAreCorrelated(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	const trials = 400
	held := 0
	for range trials {
		var s Samples
		for minute := range int64(30) {
			shared := random.NormFloat64()
			for range 20 {
				s.Add(new(100+shared+random.NormFloat64()/10), minute)
			}
		}
		if in := s.Spread().P50Interval; in[0] <= 100 && 100 <= in[1] {
			held++
		}
	}
	if held < trials*93/100 || held == trials {
		t.Errorf("the interval held the median in %d of %d trials", held, trials)
	}
}

func TestIntervalHoldsTheDifference(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	measure := func(median float64) *Spread {
		var s Samples
		for minute := range int64(200) {
			s.Add(new(median*math.Exp(random.NormFloat64()/5)), minute)
		}
		return s.Spread()
	}
	const trials = 400
	held := 0
	for range trials {
		if in := measure(46).Less(measure(33)).Interval; in[0] <= 13 && 13 <= in[1] {
			held++
		}
	}
	if held < trials*93/100 || held == trials {
		t.Errorf("the interval held the difference in %d of %d trials", held, trials)
	}
}
