package verdict

import "strings"

// adapters follows the LoRA adapters that share a model's name in an engine's metrics. Those
// say which run, and neither how many streams each has nor how many the base model has.
type adapters struct {
	// usual ran alone while the baseline learned. latest is the last that were seen, from since on.
	usual, latest string
	since         float64
	// seenAt is when any last ran, and mixedAt when that was last something other than the usual one alone.
	seenAt, mixedAt float64
	known           bool
}

func (a *adapters) note(names string, now float64) {
	if !a.known {
		a.usual, a.latest, a.known = names, names, true
	}
	if names != a.latest {
		a.latest, a.since = names, now
	}
	if names != "" {
		a.seenAt = now
	}
	if names != a.usual || strings.Contains(names, ",") {
		a.mixedAt = now
	}
}

// settle takes what has run unchanged for some seconds, at a normal pace, for usual.
func (a *adapters) settle(now, seconds float64) {
	if now-a.since >= seconds {
		a.usual = a.latest
	}
}

// mixesAdapters says whether adapters have run of late, and their mix may have shifted. A scrape
// shows only the set that ran last, so one that is rare is remembered for longer.
func (m *model) mixesAdapters(now float64) bool {
	return now-m.adapters.seenAt < m.MemoryWindows*m.paceWindow && now-m.adapters.mixedAt < m.LongWindows*m.paceWindow
}
