package load

import (
	"math"
	"slices"

	"github.com/tokenpace/tokenpace/internal/request"
)

const (
	// forgetWindows without any work end the wait of the requests that were given up.
	forgetWindows = 5
	// A request is lost once the upstream has served others through lostWindows of its silence, and twice the longest call.
	lostWindows = 2
)

// silence follows the time since the upstream's last token or answer.
type silence struct {
	progressAt float64
	progressed bool // since the last census
	// givenUp counts the requests that were given up since then, while they waited for output.
	givenUp float64
	// waited is for how long any request has waited since then, up to the last census at which one did, at workAt.
	waited, workAt float64
}

func (s *silence) progress(now float64) { *s = silence{progressAt: now, progressed: true, workAt: now} }

// Hung says that the upstream hangs, or works off the backlog of a hang. The time of the requests in flight then teaches nothing.
func (t *Tracker) Hung() { t.asideUntil = t.now() }

// endSilence notes what a request's end tells of the upstream's progress.
func (t *Tracker) endSilence(r *Request, rec *request.Record) {
	s := &t.silence
	switch {
	case r.unmeasured:
	case rec.Outcome == request.OK:
		s.progress(t.now())
		longest := t.honestLength(r, rec)
		t.waits.add(rec, longest)
		r.model.waits.add(rec, longest)
	case rec.Failed():
		s.givenUp = 0 // the upstream fails, and is not silent
	case rec.Outcome == request.Cancelled && !r.quiet && (!r.decoding || t.now()-r.mark.seconds >= r.model.usual.Stall):
		s.givenUp++
	}
}

// honestLength bounds the time of a request that lived through a hang by what its tokens explain.
func (t *Tracker) honestLength(r *Request, rec *request.Record) float64 {
	const margin = 2
	u := &r.model.usual
	if r.start >= t.asideUntil || u.Pace == 0 || rec.OutputTokens == nil {
		return math.Inf(1)
	}
	return margin * (t.longestPrefill(r) + float64(*rec.OutputTokens)*u.Pace)
}

// longestPrefill is the time that a request's prompt takes if no cache holds it.
func (t *Tracker) longestPrefill(r *Request) float64 {
	return r.model.usual.prefill(r.mostUncached, t.tuning.SlowestPrefill*r.mostUncached)
}

// isDue says whether output is due from a request.
func (t *Tracker) isDue(r *Request) bool {
	passedOver := t.silence.progressAt - max(r.start, r.mark.seconds, t.asideUntil)
	return !r.unmeasured && !r.quiet && passedOver <= max(lostWindows*t.window, 2*float64(t.waits.calls.seconds))
}

// measureSilence takes the start of the oldest request from which output is due, or +Inf.
func (t *Tracker) measureSilence(dueSince float64, into *Silence) {
	s, now := &t.silence, t.now()
	from := min(max(dueSince, s.progressAt, t.starvedUntil), now)
	if from-s.workAt > forgetWindows*t.window {
		s.givenUp = 0
	}
	s.waited += now - max(from, s.workAt)
	if s.givenUp == 0 {
		s.waited = now - from
	}
	if from < now {
		s.workAt = now
	}
	into.Seconds, into.Unbroken = max(s.waited, now-from), now-from
	into.Progressed, into.GivenUp = s.progressed, s.givenUp
	s.progressed = false
}

// add counts a request.
func (d *Due) add(r *Request, stalled bool) {
	if r.unstreamed {
		d.Unstreamed++
		return
	}
	d.Streams++
	if r.decoding {
		d.Begun++
	}
	if stalled {
		d.Stalled++
	}
}

// answeredWaits holds how long the latest requests that were answered went without output, and how long they took in all.
type answeredWaits struct{ waits, calls longest }

func (w *answeredWaits) add(rec *request.Record, atMost float64) {
	wait := rec.Duration
	if rec.TTFT != nil && !hidTokens(rec) {
		wait = *rec.TTFT
	}
	w.waits.add(min(wait, atMost))
	w.calls.add(min(rec.Duration, atMost))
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
