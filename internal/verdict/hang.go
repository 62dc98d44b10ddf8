package verdict

import (
	"math"
	"time"

	"github.com/tokenpace/tokenpace/internal/load"
)

// This file alone decides that nothing is coming out, for requests and for an engine's metrics alike.

const (
	// waitMargin is how many times the longest honest wait a silence may last before it is overdue.
	waitMargin = 2
	// Nothing is overdue sooner than these seconds. A call that is not streamed shows nothing until its end.
	leastPatience, leastUnstreamedPatience = 10, 30
	// A silence of fewer decode steps than this is a slow pace, not a hang.
	silentSteps = 20
	// Requests that have shown nothing make a verdict only if there are several, on a server whose waits are known.
	severalRequests, knownWaits = 4, 12
)

// patience gives the seconds of silence from which output is overdue, and from which the upstream hangs.
// The first is enough for the page's banner; a verdict needs the second. Pace is the usual one, or 0.
func (r *rules) patience(s *load.Silence, due *load.Due, pace float64) (overdue, hang float64) {
	overdue, hang = math.Inf(1), math.Inf(1)
	honestWait, honestCall := waitMargin*due.LongestWait, waitMargin*due.LongestCall
	switch {
	case due.Stalled > 0 && s.Counted:
		hang = 0
	case due.Stalled > 0:
		hang = r.SilentWindows*r.window + waitMargin*s.Prefill
		if due.Streams < 2 {
			// One stream alone may be holding something back.
			hang = r.MuteWindows*r.window + waitMargin*s.Prefill
		}
		if s.Blind {
			hang += r.window
		}
	case due.Answers < knownWaits:
	case due.Streams >= severalRequests:
		hang = max(r.MuteWindows*r.window, waitMargin*honestWait)
	case due.Streams+due.Unstreamed >= severalRequests:
		hang = max(r.MuteWindows*r.window, waitMargin*honestCall)
	}
	hang = max(hang, r.SilentWindows*r.paceWindow, silentSteps*max(pace, s.Step))

	switch {
	case due.Begun > 0:
	case due.Streams > 0 || s.GivenUp > 0 && due.Unstreamed == 0:
		overdue = max(honestWait, leastPatience)
	default:
		overdue = max(honestCall, leastUnstreamedPatience)
	}
	return min(overdue, hang), hang
}

// hang is the test of one model.
type hang struct {
	latch
	// seconds is the silence while the latch is on, and streams those that wait through it.
	seconds, streams float64
}

// judgeHang takes the silence at a census, and what was due from the model.
func (m *model) judgeHang(now float64, s *load.Silence, due *load.Due) {
	h := &m.hang
	_, limit := m.patience(s, due, m.usualPace())
	h.seconds, h.streams = 0, due.Stalled
	switch {
	case s.Seconds >= limit:
		h.raise(now, now-s.Seconds)
		h.seconds = s.Seconds
		if due.Stalled == 0 {
			h.streams = due.Streams + due.Unstreamed
		}
	case s.Progressed:
		h.release(now)
	default:
		h.lose(now) // its clients have left
	}
}

// Silence is a time in which the upstream's output is overdue.
type Silence struct {
	Since time.Time
	// GivenUp counts the requests whose clients have left since, with no output.
	GivenUp int64
}

// judgeSilence holds the whole upstream to the same rule, since a model that has never answered has no verdict.
func (d *Detector) judgeSilence(now float64, c *load.Census) {
	limit, _ := d.patience(&c.Silence, &c.Due, 0)
	overdue := c.Silence.Seconds >= limit
	for _, m := range d.models {
		if m.hang.on && m.countedAt < now {
			m.judgeHang(now, &c.Silence, &load.Due{}) // the census leaves out a model with nothing due
		}
		overdue = overdue || m.hang.on
	}
	if overdue {
		d.overdue.raise(now, now-c.Silence.Seconds)
	} else {
		d.overdue.release(now)
	}
	d.givenUp = c.Silence.GivenUp
}

// Silence gives nil unless output is overdue. That is known before any verdict, and needs no baseline.
func (d *Detector) Silence() *Silence {
	if !d.overdue.on {
		return nil
	}
	return &Silence{Since: d.instant(d.overdue.began), GivenUp: int64(d.givenUp)}
}
