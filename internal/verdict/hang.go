package verdict

import (
	"math"
	"slices"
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
	// One request that has shown nothing may honestly take longer than any before it, so a verdict takes several.
	severalRequests = 2
	// knownCalls is how many answers show how long a call may take. Fewer earn it more patience.
	knownCalls = 12
	// pauseWindows without output suspend the other tests, and trialWindows without work let a hung upstream be tried again.
	pauseWindows, trialWindows = 0.25, 0.5
)

// patience is how many seconds of silence each conclusion takes.
type patience struct {
	// unusual is more than most such requests wait, and honest the longest that one has.
	unusual, honest float64
	// Output is overdue, which is enough for the page's banner, before the upstream hangs, which is a verdict.
	overdue, hang float64
}

// patience takes the usual pace, or 0.
func (r *rules) patience(s *load.Silence, due *load.Due, pace float64) patience {
	explained := max(s.Prefill, silentSteps*max(pace, s.Step)/waitMargin)
	if due.Stalled > 0 {
		windows := r.SilentWindows
		if due.Streams < severalRequests && !s.Counted {
			windows = r.MuteWindows // one stream alone may be holding something back
		}
		hang := max(windows*r.window+waitMargin*s.Prefill, waitMargin*explained, r.SilentWindows*r.paceWindow)
		return patience{unusual: explained, honest: explained, overdue: hang, hang: hang}
	}

	p, least := patience{unusual: due.Waits.Unusual, honest: due.Waits.Longest}, float64(leastPatience)
	if due.Unstreamed > 0 {
		// Streams may wait for the slot that such a call holds.
		p.honest = max(p.honest, due.Calls.Longest)
	}
	if due.Unstreamed > 0 && due.Streams == 0 {
		p.unusual, least = due.Calls.Unusual, leastUnstreamedPatience
	}
	p.unusual, p.honest = max(p.unusual, explained), max(p.honest, explained)
	p.hang = max(r.MuteWindows*r.window, waitMargin*p.honest, r.SilentWindows*r.paceWindow)
	switch {
	case due.Streams+due.Unstreamed+s.GivenUp < severalRequests:
		p.hang = math.Inf(1)
	case due.Streams < severalRequests && due.Unstreamed > 0 && s.GivenUp < severalRequests && due.Answers < knownCalls:
		p.hang *= knownCalls / float64(max(due.Answers, 1))
	}
	p.overdue = p.hang
	if due.Begun == 0 {
		p.overdue = min(max(waitMargin*p.honest, least), p.hang)
	}
	return p
}

// hang is the test of one model, or of the whole upstream.
type hang struct {
	latch
	// seconds is the latest silence in which the latch was on, and streams those that waited through it.
	seconds, streams float64
	// workAt is when output was last due.
	workAt float64
	// paused means a silence that is a hang or may become one. Until that is settled, no other test has evidence.
	paused bool
}

// judge takes the silence at a census, and what was due. It stays on while clients leave and come back.
func (h *hang) judge(now float64, s *load.Silence, due *load.Due, p patience, by *rules) {
	waiting := due.Streams + due.Unstreamed
	if waiting > 0 {
		h.workAt = now
	}
	switch {
	case s.Seconds >= p.hang && s.Unbroken > p.unusual && waiting > 0:
		h.raise(now, now-s.Seconds)
		h.seconds, h.streams = now-h.began, waiting
	case s.Progressed:
		h.release(now)
	case s.Seconds == 0:
		h.lose(h.workAt) // its clients have left
	}
	switch {
	case h.on:
		h.paused = true
	case waiting > 0 && math.IsInf(p.hang, 1) && s.Seconds > by.MuteWindows*by.window:
		h.paused = false // it can never become one
	case waiting > 0 && s.Seconds >= max(pauseWindows*by.window, p.honest):
		h.paused = true
	case s.Progressed || s.Seconds == 0:
		h.paused = false
	}
}

// judgeHang takes what was due from the model at a census.
func (m *model) judgeHang(now float64, s *load.Silence, due *load.Due) {
	hung := m.hang.on
	m.hang.judge(now, s, due, m.patience(s, due, m.usualPace()), m.rules)
	if hung && !m.hang.on && !m.ownQueue.on {
		m.meter.dropQueue()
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
	s := &c.Silence
	p := d.patience(s, &c.Due, 0)
	// One cancel on a quiet server proves nothing.
	overdue := s.Seconds >= p.overdue && (s.Unbroken > p.unusual || d.overdue.on && s.GivenUp >= severalRequests)
	pace := 0.0
	d.anyHangs = false
	for _, m := range d.models {
		if m.hang.paused && m.countedAt < now {
			m.judgeHang(now, s, &load.Due{}) // the census leaves out a model with nothing due
		}
		d.anyHangs = d.anyHangs || m.hang.on
		pace = max(pace, m.usualPace())
	}
	d.hang.judge(now, s, &c.Due, d.patience(s, &c.Due, pace), &d.rules)
	if overdue || d.Hangs() {
		d.overdue.raise(now, now-s.Seconds)
	} else {
		d.overdue.release(now)
	}
	d.givenUp = s.GivenUp
}

// Hangs says whether the upstream does, as of the last census.
func (d *Detector) Hangs() bool { return d.hang.on || d.anyHangs }

// stalled says whether the upstream hangs, or works off the backlog of a hang.
func (d *Detector) stalled() bool {
	return d.Hangs() || slices.ContainsFunc(d.models, func(m *model) bool { return m.cause == Stalled })
}

// Unfit says whether the upstream hangs, so that a load balancer should send it nothing. One that gets
// nothing can show no recovery, so after a pause with no work it is fit for a trial.
func (d *Detector) Unfit() bool {
	return d.Hangs() && d.counted-d.hang.workAt < trialWindows*d.window
}

// Silence gives nil unless output is overdue. That is known before any verdict, and needs no baseline.
func (d *Detector) Silence() *Silence {
	if !d.overdue.on {
		return nil
	}
	return &Silence{Since: d.instant(d.overdue.began), GivenUp: int64(d.givenUp)}
}
