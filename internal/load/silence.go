package load

import (
	"cmp"
	"math"
	"slices"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/stat"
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
	// waitedFrom is when the first of them began to.
	waitedFrom float64
}

func (s *silence) progress(now float64) {
	*s = silence{progressAt: now, progressed: true, workAt: now, waitedFrom: now}
}

// Hung says that the upstream hangs, or works off the backlog of a hang. The time of the requests in flight then teaches nothing.
func (t *Tracker) Hung() { t.asideUntil = t.now() }

// Hangs says whether nothing has come out since it was last told so.
func (t *Tracker) Hangs() bool {
	return t.asideUntil > t.starvedUntil && t.asideUntil > t.silence.progressAt
}

// endSilence notes what a request's end tells of the upstream's progress.
func (t *Tracker) endSilence(r *Request, rec *request.Record) {
	s, now := &t.silence, t.now()
	switch {
	case r.unmeasured:
	case rec.Outcome == request.OK:
		s.progress(now)
		// A request that lived through a hang must not earn the next one patience.
		honest, explained := math.Inf(1), t.explainedLength(r, rec)
		if r.start < t.asideUntil {
			honest = explained
		}
		t.waits.add(rec, now, honest, explained)
		r.model.waits.add(rec, now, honest, explained)
	case rec.Failed():
		s.givenUp = 0 // the upstream fails, and is not silent
	case rec.Outcome == request.Cancelled && r.isDue() && t.waitedLong(r):
		s.givenUp++
	}
}

// waitedLong says whether a request has been silent for longer than most. A client that leaves sooner tells nothing of the server.
func (t *Tracker) waitedLong(r *Request) bool {
	switch {
	case r.decoding:
		return t.now()-r.mark.seconds >= r.model.usual.Stall
	case r.unstreamed:
		return t.now()-r.start > t.waits.calls.summary().Unusual
	}
	return t.now()-r.start > t.waits.waits.summary().Unusual
}

// explainedLength is the most time that a request's tokens account for.
func (t *Tracker) explainedLength(r *Request, rec *request.Record) float64 {
	const margin, slowPace = 2, 0.1
	return margin * (t.uncachedPrefill(r) + float64(request.Value(rec.OutputTokens))*cmp.Or(r.model.usual.Pace, slowPace))
}

// uncachedPrefill is the time that a request's prompt takes if no cache holds it.
func (t *Tracker) uncachedPrefill(r *Request) float64 {
	return r.model.usual.prefill(r.mostUncached, t.tuning.SlowestPrefill*r.mostUncached)
}

// noteLost marks a request that the upstream has passed over for long. It stays so until it gives output.
func (t *Tracker) noteLost(r *Request) {
	passedOver := t.silence.progressAt - max(r.start, r.mark.seconds, t.asideUntil)
	r.lost = r.lost || passedOver > max(lostWindows*t.window, 2*float64(t.waits.calls.longest))
}

// isDue says whether output is due from a request.
func (r *Request) isDue() bool { return !r.unmeasured && !r.quiet && !r.lost }

// measureSilence takes the start of the oldest request from which output is due, or +Inf.
func (t *Tracker) measureSilence(dueSince float64, into *Silence) {
	s, now := &t.silence, t.now()
	from := min(max(dueSince, s.progressAt, t.starvedUntil), now)
	if from-s.workAt > forgetWindows*t.window {
		s.givenUp = 0
	}
	s.waited += now - max(from, s.workAt)
	if s.givenUp == 0 {
		s.waited, s.waitedFrom = now-from, from
	}
	if from < now {
		s.workAt = now
	}
	into.Seconds, into.Unbroken = max(s.waited, now-from), now-from
	if s.givenUp > 1 {
		// Clients that pause between their tries count the pauses too, if they have waited for some of that time.
		const leastShare = 0.25
		into.Seconds = max(into.Seconds, min(s.workAt-s.waitedFrom, s.waited/leastShare))
	}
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

// answeredWaits holds how long the latest streams that were answered went without output, and how long all requests took.
type answeredWaits struct {
	waits, calls lengths
	// silentCall is the longest call that showed nothing, as of silentAt. Short calls do not push it out, since long ones may be rare.
	silentCall, silentAt float64
}

// add takes a request's times, up to what is honest. Explained is as much of them as its tokens account for.
func (w *answeredWaits) add(rec *request.Record, now, honest, explained float64) {
	w.calls.add(min(rec.Duration, honest))
	switch {
	case rec.TTFT == nil:
		w.silentCall, w.silentAt = max(w.longestSilentCall(now), min(rec.Duration, explained)), now
	case hidTokens(rec):
		w.waits.add(min(rec.Duration, honest))
	default:
		w.waits.add(min(*rec.TTFT, honest))
	}
}

func (w *answeredWaits) longestSilentCall(now float64) float64 {
	const week = 7 * 24 * 3600 // seconds, in which it fades by a factor of e
	return w.silentCall * math.Exp((w.silentAt-now)/week)
}

func (w *answeredWaits) fill(d *Due, now float64) {
	d.Waits, d.Calls, d.Answers = w.waits.summary(), w.calls.summary(), w.calls.added
	d.Calls.Longest = max(d.Calls.Longest, w.longestSilentCall(now))
}

// lengths holds the latest times.
type lengths struct {
	ring    [maxEnds]float32
	longest float32
	mean    stat.EWMA
	added   int
}

func (l *lengths) add(seconds float64) {
	place := &l.ring[l.added%len(l.ring)]
	dropped := *place
	*place = float32(seconds)
	l.added++
	if dropped == l.longest {
		l.longest = slices.Max(l.ring[:])
	}
	l.longest = max(l.longest, *place)
	l.mean.Update(seconds, 1, maxEnds)
}

func (l *lengths) summary() Lengths {
	return Lengths{Unusual: min(2*l.mean.Or(0), float64(l.longest)), Longest: float64(l.longest)}
}
