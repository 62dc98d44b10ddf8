package hindsight

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func probe(at time.Duration, pace float64) *request.Record {
	return &request.Record{
		Start: request.Time{Time: time.Unix(0, 0).Add(at)}, Probe: true, Outcome: request.OK,
		InputTokens: new(int64(256)), OutputTokens: new(int64(101)), TTFT: new(0.3), TPOT: &pace, Duration: 0.3 + 100*pace,
	}
}

// judge sends so many rounds, ten minutes apart.
func judge(rounds int, round func(i int, at time.Duration) []*request.Record) *Result {
	var log Log
	for i := range rounds {
		for _, rec := range round(i, time.Duration(i)*10*time.Minute) {
			log.Add(rec)
		}
	}
	return log.Judge("", verdict.DefaultConfig().Limits)
}

func judgePaces(count int, pace func(i int) float64) *Result {
	return judge(count, func(i int, at time.Duration) []*request.Record { return []*request.Record{probe(at, pace(i))} })
}

func TestNoiseAloneSeldomMakesAnEpisode(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	normal := func(sigma float64) float64 { return math.Exp(sigma * random.NormFloat64()) }
	for name, noise := range map[string]func(int) float64{
		"15%":      func(int) float64 { return normal(0.15) },
		"40%":      func(int) float64 { return normal(0.4) },
		"outliers": func(int) float64 { return normal(0.03) * []float64{3, 1, 1, 1, 1, 1, 1, 1, 1, 1}[random.IntN(10)] },
	} {
		for _, length := range []int{72, 432} {
			const logs = 200
			alarms := 0
			for range logs {
				alarms += min(len(judgePaces(length, noise).Stretches), 1)
			}
			t.Logf("%s, %d probes: %d of %d", name, length, alarms, logs)
			if alarms > 3*falseAlarms*logs {
				t.Fail()
			}
		}
	}
}

func TestUsualPaceNeedsOnlyAFifthOfTheLog(t *testing.T) {
	r := judgePaces(100, func(i int) float64 { return []float64{0.03, 0.03, 0.03, 0.02}[i/25] })
	if len(r.Stretches) != 1 || math.Abs(r.Pace-0.02) > 1e-6 || r.Stretches[0].To.Sub(r.Stretches[0].From) != 750*time.Minute {
		t.Errorf("got %+v", r)
	}
}

func TestPeakIsALevelAndNoSingleRequest(t *testing.T) {
	r := judgePaces(200, func(i int) float64 {
		switch {
		case i == 60:
			return 1
		case i >= 80 && i < 85:
			return 0.08
		case i >= 50 && i < 100:
			return 0.03
		}
		return 0.02
	})
	if len(r.Stretches) != 1 || math.Abs(r.Stretches[0].Pace/r.Pace-1.5) > 1e-4 || math.Abs(r.Stretches[0].PeakPace/r.Pace-4) > 1e-4 {
		t.Errorf("got %+v", r)
	}
}

func TestOnlyLikeRequestsAreCompared(t *testing.T) {
	for name, other := range map[string]func(time.Duration) []*request.Record{
		"side by side": func(at time.Duration) []*request.Record { return []*request.Record{probe(at, 0.04), probe(at, 0.04)} },
		"long context": func(at time.Duration) []*request.Record {
			rec := probe(at, 0.04)
			rec.InputTokens, rec.TTFT = new(int64(100_000)), new(9.0)
			return []*request.Record{rec}
		},
		"short reply": func(at time.Duration) []*request.Record {
			rec := probe(at, 0.04)
			rec.OutputTokens = new(int64(3))
			return []*request.Record{rec}
		},
	} {
		r := judge(60, func(i int, at time.Duration) []*request.Record {
			if i >= 20 && i < 40 {
				return other(at)
			}
			return []*request.Record{probe(at, 0.02)}
		})
		if len(r.Stretches) != 0 || r.Compared != 40 {
			t.Errorf("%s: got %+v", name, r)
		}
	}
}

func TestTrafficThatRunsSideBySideIsLeftToTheDetector(t *testing.T) {
	if r := judge(60, func(_ int, at time.Duration) []*request.Record {
		a, b := probe(at, 0.02), probe(at, 0.02)
		a.Probe, b.Probe = false, false
		return []*request.Record{a, b}
	}); r != nil {
		t.Errorf("got %+v", r)
	}
}

func TestNoEpisodeSpansAGap(t *testing.T) {
	r := judge(300, func(i int, at time.Duration) []*request.Record {
		switch {
		case i < 100:
			return []*request.Record{probe(at, 0.02)}
		case i < 110 || i >= 290:
			return []*request.Record{probe(at, 0.03)}
		}
		return nil
	})
	if e := r.Stretches; len(e) != 2 || e[0].To.Sub(e[0].From) > 100*time.Minute || e[0].Ongoing || !e[1].Ongoing {
		t.Errorf("got %+v", e)
	}
}

func TestFailingTakesThreeInARowOrAFifth(t *testing.T) {
	for _, c := range []struct {
		fails func(i int) bool
		want  int
	}{
		{func(i int) bool { return i%50 < 2 }, 0},
		{func(i int) bool { return i%50 < 3 }, 2},
		{func(i int) bool { return i%6 == 0 }, 0},
		{func(i int) bool { return i%3 == 0 }, 1},
	} {
		r := judge(100, func(i int, at time.Duration) []*request.Record {
			rec := probe(at, 0.02)
			if c.fails(i) {
				rec.Outcome = request.Throttled
			}
			return []*request.Record{rec}
		})
		if len(r.Stretches) != c.want {
			t.Errorf("got %+v, want %d", r.Stretches, c.want)
		}
	}
}

func TestProbesWhoseKeyExpiresAreFailing(t *testing.T) {
	for refused, want := range map[int]int{2: 0, 6: 1} {
		got := judge(40, func(i int, at time.Duration) []*request.Record {
			rec := probe(at, 0.02)
			if i >= 20 && i < 20+refused {
				rec = &request.Record{Start: rec.Start, Probe: true, Outcome: request.Rejected, Status: 401}
			}
			return []*request.Record{rec}
		}).Stretches
		if len(got) != want || want > 0 && (got[0].Cause != verdict.Rejected || got[0].To.Sub(got[0].From) != time.Hour) {
			t.Errorf("%d refused: %+v", refused, got)
		}
	}
}
