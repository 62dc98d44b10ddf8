package sidecar

import (
	"sync/atomic"
	"time"
)

const (
	beatEvery = 25 * time.Millisecond
	// A beat that comes starvedAfter too late shows that the process did not run.
	starvedAfter = 50 * time.Millisecond
	// Reads within settleTime of a pause may have been waiting through it.
	settleTime = 25 * time.Millisecond
)

// watchdog measures the process's own scheduling delay, by beating steadily
// while requests are in flight. Its times are nanoseconds since origin.
type watchdog struct {
	origin   time.Time
	wake     chan struct{}
	lastBeat atomic.Int64 // 0 while asleep
	resumed  atomic.Int64 // the end of the last pause; 0 if there was none
}

func newWatchdog(now time.Time) *watchdog {
	return &watchdog{origin: now.Add(-time.Second), wake: make(chan struct{}, 1)}
}

func (w *watchdog) asleep() bool { return w.lastBeat.Load() == 0 }

// rouse ends the sleep, or the next one if it is just beginning.
func (w *watchdog) rouse() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// beat says whether the process has been paused, and since when. Unless busy, the watchdog then sleeps.
func (w *watchdog) beat(now time.Time, busy bool) (from time.Time, starved bool) {
	elapsed := now.Sub(w.origin)
	starved = w.overdue(elapsed)
	if starved {
		from = w.origin.Add(time.Duration(w.lastBeat.Load()))
		w.resumed.Store(int64(elapsed))
	}
	if !busy {
		elapsed = 0
	}
	w.lastBeat.Store(int64(elapsed))
	return from, starved
}

func (w *watchdog) overdue(elapsed time.Duration) bool {
	last := time.Duration(w.lastBeat.Load())
	return last != 0 && elapsed-last > beatEvery+starvedAfter
}

// late says whether a read at this time may have been delayed by a pause,
// also one that the watchdog has not yet woken from.
func (w *watchdog) late(at time.Time) bool {
	elapsed := at.Sub(w.origin)
	return w.overdue(elapsed) || elapsed-time.Duration(w.resumed.Load()) < settleTime
}
