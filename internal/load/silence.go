package load

import (
	"math"
	"slices"

	"github.com/tokenpace/tokenpace/internal/request"
)

// retriedWithin is how soon, in seconds, a request must follow one that was given up to carry its wait on.
const retriedWithin = 30

// silence follows the time since the upstream's last token or answer.
type silence struct {
	progressAt float64
	progressed bool // since the last census
	// givenUp counts the requests that were given up with no output since then.
	// They waited from givenUpFrom, and the last of them until givenUpAt.
	givenUp, givenUpFrom, givenUpAt float64
}

func (s *silence) progress(now float64) { *s = silence{progressAt: now, progressed: true} }

// endSilence notes what a request's end tells of the upstream's progress.
func (t *Tracker) endSilence(r *Request, rec *request.Record) {
	s := &t.silence
	switch {
	case r.unmeasured || rec.Shed():
	case rec.Outcome == request.OK:
		s.progress(t.now())
		t.waits.add(rec)
		r.model.waits.add(rec)
	case rec.Outcome != request.Cancelled:
		s.givenUp = 0
	case r.decoding:
	case s.givenUp == 0:
		s.givenUp, s.givenUpFrom, s.givenUpAt = 1, r.start, t.now()
	default:
		s.givenUp++
		s.givenUpFrom, s.givenUpAt = min(s.givenUpFrom, r.start), t.now()
	}
}

// measureSilence takes the start of the oldest request from which output is due, or +Inf.
func (t *Tracker) measureSilence(dueSince float64) Silence {
	s := &t.silence
	from, until := dueSince, t.now()
	if min(dueSince, t.now())-s.givenUpAt > retriedWithin {
		s.givenUp = 0
	}
	if s.givenUp > 0 {
		from = min(from, s.givenUpFrom)
		if math.IsInf(dueSince, 1) {
			until = s.givenUpAt
		}
	}
	measured := Silence{
		Seconds:    max(until-max(from, s.progressAt, t.starvedUntil), 0),
		Progressed: s.progressed, GivenUp: s.givenUp, Prefill: t.up.longestPrefill, Blind: t.up.blind > 0,
	}
	s.progressed = false
	return measured
}

// add counts a request's streams.
func (d *Due) add(r *Request, streams float64, stalled bool) {
	if r.unstreamed {
		d.Unstreamed += streams
		return
	}
	d.Streams += streams
	if r.decoding {
		d.Begun += streams
	}
	if stalled {
		d.Stalled++
	}
}

// answeredWaits holds how long the latest requests that were answered went without output, and how long they took in all.
type answeredWaits struct{ waits, calls longest }

func (w *answeredWaits) add(rec *request.Record) {
	wait := rec.Duration
	if rec.TTFT != nil && !hidTokens(rec) {
		wait = *rec.TTFT
	}
	w.waits.add(wait)
	w.calls.add(rec.Duration)
}

func (w *answeredWaits) fill(d *Due) {
	d.LongestWait = float64(w.waits.seconds)
	d.LongestCall = float64(w.calls.seconds)
	d.Answers = w.calls.added
}

// longest is the greatest of the latest times.
type longest struct {
	ring    [maxEnds]float32
	seconds float32
	added   int
}

func (l *longest) add(seconds float64) {
	place := &l.ring[l.added%len(l.ring)]
	dropped := *place
	*place = float32(seconds)
	l.added++
	if dropped == l.seconds {
		l.seconds = slices.Max(l.ring[:])
	}
	l.seconds = max(l.seconds, *place)
}
