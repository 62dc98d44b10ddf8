package load

import (
	"math"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/stat"
)

// gauge is the engine's own count of requests.
type gauge struct {
	at, running, waiting float64
	// queuedAt is the time of the last reading that showed a queue.
	queuedAt float64
	// peak is the most requests in flight here since the last reading. A gauge
	// lags, so only what it shows beyond that is someone else's.
	peak            int
	extra, exceeded stat.EWMA
	// restarted is as in the next Census.
	restarted bool
}

// Engine notes a reading of the engine's own metrics.
func (t *Tracker) Engine(reading *request.EngineReading) {
	if !(reading.Running >= 0 && reading.Running < maxTokens) {
		return
	}
	now, g := t.advance(reading.At), &t.gauge
	keep := math.Exp(-2 * (now - g.at) / t.window)
	extra := max(reading.Running-max(float64(g.peak), t.up.streams+t.up.waiting.Count), 0)
	g.extra.Fade(keep)
	g.extra.Add(extra, 1)
	g.exceeded.Fade(keep)
	g.exceeded.Add(min(extra, 1), 1)
	g.peak = t.inFlight
	g.restarted = g.restarted || reading.Restarted
	if reading.Progressed {
		t.silence.progress(now)
	}
	g.at = now
	g.running = reading.Running
	// An engine without a waiting gauge must not read as one with no queue.
	g.waiting = math.NaN()
	if reading.Waiting != nil {
		g.waiting = *reading.Waiting
	}
	t.noteEngine(reading)
	if g.waiting > 0 {
		g.queuedAt = now
	}
}

func (g *gauge) fresh(now, window float64) bool {
	const longestInterval = 15 // seconds
	return now-g.at <= max(window/2, longestInterval) && g.waiting >= 0 && g.waiting < maxTokens
}

// clear says whether the engine has shown no queue for a window.
func (g *gauge) clear(now, window float64) bool {
	return g.fresh(now, window) && now-g.queuedAt > window
}

// clearSince says whether the engine has been read since a request came, and has shown no queue.
func (g *gauge) clearSince(start float64) bool {
	const transit = 0.1 // seconds for a request to reach the engine's count
	return g.waiting == 0 && g.queuedAt < start && g.at > start+transit
}

// bypassing is the mean number of requests that run without having passed here, or 0.
func (g *gauge) bypassing(now, window float64) float64 {
	if now-g.at > 2*window || g.exceeded.Or(0) < 0.5 {
		return 0
	}
	return g.extra.Or(0)
}
