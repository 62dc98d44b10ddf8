package drift

import "math"

// demand follows the work that our clients ask for. Concurrency cannot tell
// whether they ask for more, since a slower server raises it too.
type demand struct {
	requests, promptTokens, outputTokens flow
	// chained is the share of requests that come just as another ends. Such
	// clients add load by joining, with no rise in any rate.
	chained mean
	lastEnd float64

	surgedAt float64
	// steady means that independent clients ask for no more than they have been.
	steady bool
}

// flow is a rate per window, as means over four spans of time.
type flow struct {
	arrived                      float64 // since the last step
	instant, recent, trend, long mean
}

// step takes the length of the step in windows.
func (f *flow) step(elapsed float64) {
	follow := func(m *mean, windows float64) {
		m.fade(windows / (windows + elapsed))
		m.add(f.arrived/elapsed, elapsed)
	}
	follow(&f.instant, 0.5)
	follow(&f.recent, 1)
	follow(&f.trend, 15)
	follow(&f.long, 60)
	f.arrived = 0
}

// surges allows for the given relative noise in the instant rate.
func (f *flow) surges(noise float64) bool { return f.instant.or(0) > (1.3+noise)*f.trend.or(0) }

func (f *flow) steady() bool { return f.recent.or(0) <= 1.08*min(f.trend.or(0), f.long.or(0)) }

func (d *demand) begin(r *Request, window float64) {
	d.requests.arrived += r.choices
	d.promptTokens.arrived += r.uncached
	usualGap := window / (d.requests.recent.or(0) + 1)
	d.chained.follow(oneIf(r.start-d.lastEnd < usualGap/4), 1, 2*recentReplies)
}

// step ends a step that was elapsed windows long.
func (d *demand) step(now, elapsed float64) {
	d.requests.step(elapsed)
	d.promptTokens.step(elapsed)
	d.outputTokens.step(elapsed)
	noise := 2 / math.Sqrt(d.requests.trend.or(0)+0.1)
	if d.requests.surges(noise) || d.promptTokens.surges(1.5*noise) {
		d.surgedAt = now
	}
	d.steady = d.requests.steady() && d.outputTokens.steady() && d.chained.or(1) < 0.6
}

// followSurge keeps a surge of our own demand in mind until its backlog has gone.
func (m *model) followSurge(d *Detector) {
	backlog := m.now.overdue > 0 || m.curve.fit != nil && d.load.streams > m.curve.fit.familiarStreams
	if d.demand.surgedAt == d.now() || backlog && m.surging(d.now(), d.window) {
		m.surgedAt = d.now()
	}
}

func (m *model) surging(now, window float64) bool { return now-m.surgedAt < window }
