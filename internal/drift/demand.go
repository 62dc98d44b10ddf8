package drift

import "math"

const (
	// trendWindows is the time that recent demand is compared with.
	trendWindows = 15
	surgeRatio   = 1.3
)

// demand follows one measure of the work that our clients ask for. Concurrency
// cannot tell whether they ask for more, since a slower server raises it too.
type demand struct {
	arrived float64 // since the last step
	// These are per window.
	recent, trend mean
}

// step says whether recent demand is well above its trend. Elapsed is in windows,
// and noise is the relative error of the recent rate.
func (d *demand) step(elapsed, noise float64) bool {
	d.recent.fade(math.Exp(-2 * elapsed))
	d.trend.fade(math.Exp(-elapsed / trendWindows))
	d.recent.add(d.arrived/elapsed, elapsed)
	d.trend.add(d.arrived/elapsed, elapsed)
	d.arrived = 0
	return d.recent.or(0) > (surgeRatio+noise)*d.trend.or(0)
}

// noteSurge ends a step that was elapsed seconds long.
func (d *Detector) noteSurge(elapsed float64) {
	noise := 2 / math.Sqrt(d.arrivals.trend.or(0)+0.1)
	moreRequests := d.arrivals.step(elapsed/d.window, noise)
	moreTokens := d.promptTokens.step(elapsed/d.window, 1.5*noise)
	if moreRequests || moreTokens {
		d.surgedAt = d.now()
	}
}

// followSurge keeps a surge of our own demand in mind until its backlog has gone.
func (m *model) followSurge(d *Detector) {
	backlog := m.now.overdue > 0 || m.curve.fit != nil && d.load.streams > m.curve.fit.familiarStreams
	if d.surgedAt == d.now() || backlog && m.surging(d.now(), d.window) {
		m.surgedAt = d.now()
	}
}

func (m *model) surging(now, window float64) bool { return now-m.surgedAt < window }
