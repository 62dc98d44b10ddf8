package verdict

import (
	"math"

	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/stat"
)

// demand follows the work that our clients ask for. Concurrency cannot tell
// whether they ask for more, since a slower server raises it too.
type demand struct {
	requests, promptTokens, outputTokens flow
	// chained is the share of requests that come just as another ends. Such
	// clients add load by joining, with no rise in any rate.
	chained stat.EWMA

	// surging means that the last step asked for clearly more than the trend, and
	// steady that independent clients ask for no more than they have been.
	surging, steady bool
}

// flow is a rate per window, as means over four spans of time.
type flow struct {
	arrived                      float64 // since the last step
	instant, recent, trend, long stat.EWMA
}

// step takes the length of the step in windows. A rate that meets a queue does not become the long trend.
func (f *flow) step(elapsed float64, queued bool, by *Tuning) {
	update := func(m *stat.EWMA, windows float64) {
		m.Fade(windows / (windows + elapsed))
		m.Add(f.arrived/elapsed, elapsed)
	}
	update(&f.instant, 0.5)
	update(&f.recent, 1)
	update(&f.trend, by.TrendWindows)
	if !queued {
		update(&f.long, by.LongWindows)
	}
	f.arrived = 0
}

func (f *flow) within(ratio float64) bool {
	return f.recent.Or(0) <= ratio*min(f.trend.Or(0), f.long.Or(0))
}

// mayHaveRisen says whether more requests come than did, or clients wait for their replies, so that no rate would show more of them.
func (d *demand) mayHaveRisen(by *rules) bool {
	return !d.requests.within(by.SurgeRatio) || d.chained.Or(1) >= by.ChainedShare
}

// served is the rate of output over its long trend.
func (d *demand) served() float64 {
	return d.outputTokens.instant.Or(0) / (d.outputTokens.long.Or(0) + 1e-9)
}

// count takes the arrivals and the output of a census.
func (d *demand) count(c *load.Census, by *Tuning) {
	d.requests.arrived += c.Arrived
	d.promptTokens.arrived += c.ArrivedTokens
	for i := range c.Models {
		d.outputTokens.arrived += c.Models[i].DecodeTokens
	}
	if c.Arrived > 0 {
		recent := 2 * by.RecentReplies
		d.chained.Fade(recent / (recent + c.Arrived))
		d.chained.Add(c.Chained/c.Arrived, c.Arrived)
	}
}

// step ends a step that was elapsed windows long.
func (d *demand) step(elapsed float64, queued bool, by *Tuning) {
	for _, f := range []*flow{&d.requests, &d.promptTokens, &d.outputTokens} {
		f.step(elapsed, queued, by)
	}
	// A surge stands this many deviations of a Poisson count over a window above the trend. Tokens vary more than requests.
	const ofRequests, ofTokens = 2, 3
	noise := 1 / math.Sqrt(d.requests.trend.Or(0)+0.1)
	surges := func(f *flow, noise float64) bool { return f.instant.Or(0) > (by.SurgeRatio+noise)*f.trend.Or(0) }
	d.surging = surges(&d.requests, ofRequests*noise) || surges(&d.promptTokens, ofTokens*noise)
	steady := by.SteadyRatio + min(noise, by.SteadyRatio-1)
	d.steady = d.requests.within(steady) && d.outputTokens.within(steady) && d.chained.Or(1) < by.ChainedShare
}
