package drift

import (
	"math"

	"github.com/tokenpace/tokenpace/internal/traffic"
)

// engineGauges compares the engine's own count of requests with ours.
type engineGauges struct {
	// peak is the most requests in flight since the last reading. A gauge lags,
	// so only what it shows beyond that is someone else's.
	peak     int
	at       float64
	extra    mean
	exceeded mean
}

// Engine notes a reading of the engine's own gauges.
func (d *Detector) Engine(reading traffic.Engine) {
	if math.IsNaN(reading.Running) || math.IsInf(reading.Running, 0) {
		return
	}
	now, g := d.advance(reading.At), &d.engine
	keep := math.Exp(-2 * (now - g.at) / d.window)
	extra := max(reading.Running-max(float64(g.peak), d.load.streams+d.load.waiting), 0)
	g.extra.fade(keep)
	g.extra.add(extra, 1)
	g.exceeded.fade(keep)
	g.exceeded.add(min(extra, 1), 1)
	g.peak, g.at = len(d.requests), now
}

// bypassing is the mean number of requests that run without having passed here, or 0.
func (d *Detector) bypassing() float64 {
	if g := &d.engine; d.now()-g.at <= 2*d.window && g.exceeded.or(0) >= 0.5 {
		return g.extra.or(0)
	}
	return 0
}
