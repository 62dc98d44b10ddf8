package drift

import (
	"slices"

	"github.com/tokenpace/tokenpace/internal/record"
)

const (
	// A wait is overdue, or late, when it passes its prefill by this many
	// seconds or decode steps. A lasting queue needs only overdue requests; to
	// blame others it takes late ones.
	overdueSeconds, overdueSteps = 0.05, 3
	lateSeconds, lateSteps       = 0.15, 4
	// maxLateness bounds what one request adds to a verdict, in multiples of late.
	maxLateness = 4
	// usualWaits is how many requests fix the usual lateness.
	usualWaits       = 500
	queueSpanWindows = 2
)

// Room is the most that has run when a request started without waiting.
type Room struct {
	Streams      float64 `json:"streams"`
	ModelStreams float64 `json:"model_streams"`
	Context      float64 `json:"context_tokens"`
}

// waits sums up the requests whose wait was judged in a stretch of time.
type waits struct {
	at                float64
	requests, late    float64
	unexplained       float64
	overtaken         float64 // unexplained, yet a later request started at once
	lateness          float64 // of the unexplained
	seconds, occupied float64 // of the unexplained: their waits, and the streams that ran meanwhile
}

func (w *waits) add(other *waits) { w.addScaled(other, 1) }

func (w *waits) addScaled(other *waits, scale float64) {
	w.requests += scale * other.requests
	w.late += scale * other.late
	w.unexplained += scale * other.unexplained
	w.overtaken += scale * other.overtaken
	w.lateness += scale * other.lateness
	w.seconds += scale * other.seconds
	w.occupied += scale * other.occupied
}

// queue judges one model's waits for the first token.
type queue struct {
	prefill prefillCurve
	room    Room
	// usual is the lateness that this server shows when all is well.
	usual mean
	// opaque is the share of replies whose first token waits for more than queue and prefill.
	opaque mean
	// step is the usual pace, and patience the TTFT objective, in seconds.
	step, patience float64
	// headPrompt is the recent size of the prompt at the head of the queue, which holds up the rest.
	headPrompt mean
	// promptStart is the start of the latest request that did not wait.
	promptStart float64

	open   waits
	closed []waits
	found  bool
	doubt  bool
	recent waits
}

func (q *queue) noteReply(rec *record.Record) {
	hidden := rec.HiddenWork || rec.TTFT == nil && record.Value(rec.OutputTokens) > 1 || record.Value(rec.ModelLoad) > 2*q.late()
	q.opaque.follow(oneIf(hidden), 1, 2*recentReplies)
}

func (q *queue) visible() bool { return q.opaque.or(0) < 0.1 }

func (q *queue) late() float64 { return max(lateSeconds, lateSteps*q.step) }

// allowed is the longest that a prompt takes to its first token without queueing.
func (q *queue) allowed(tokens float64) float64 {
	if len(q.prefill.knots) == 0 {
		return q.patience
	}
	seconds := 1.5 * q.prefill.seconds(tokens)
	if q.prefill.samples < trustedPrompts {
		return min(seconds, q.patience)
	}
	return seconds
}

func (q *queue) isOverdue(r *Request, waited float64) bool {
	slack := max(overdueSeconds, overdueSteps*q.step)
	return waited > slack && waited > q.allowed(r.uncached)+slack
}

func (q *queue) isLate(r *Request, now float64) bool {
	return now-r.start > q.allowed(r.mostUncached)+q.late()
}

// judgeWait weighs a request's wait up to now, at which it has started or not.
func (d *Detector) judgeWait(r *Request, now float64, started bool) {
	q := &r.model.queue
	r.waitJudged = now
	if r.start < d.starvedUntil || !q.visible() || q.prefill.samples < trustedPrompts {
		return
	}
	waited := now - r.start
	q.open.requests++
	if !q.isLate(r, now) {
		if started && waited <= q.allowed(r.uncached)+q.step {
			d.noteRoom(r)
		}
		return
	}
	q.open.late++
	var reading, met exposure
	d.read(r, &reading)
	met.addBetween(&r.mark, &reading)
	// A prompt that is prefilled in chunks slows down with the steps.
	prefills := (r.ahead + met.prefills.seconds) * clamp(r.model.meter.window.pace()/(q.step+1e-9), 1, 4)
	excess := waited - q.allowed(r.mostUncached) - 1.25*prefills
	full := 0.85
	if r.model.surging(now, d.window) {
		full = 0.55
	}
	if prefilling := prefills / waited; excess < q.late() || prefilling > 0.7*full || !q.hadRoom(&met, r, prefilling, full) {
		return
	}
	q.open.add(&waits{
		unexplained: 1, lateness: min(excess/q.late(), maxLateness),
		seconds: waited - q.prefill.seconds(r.uncached), occupied: met.streams / waited,
	})
	if q.promptStart > r.start {
		q.open.overtaken++
	}
}

func (d *Detector) noteRoom(r *Request) {
	q, l := &r.model.queue, &d.load
	q.promptStart = max(q.promptStart, r.start)
	if w := &r.model.meter.window; w.ticksQueued > w.ticks/2 {
		return // streams may have been preempted
	}
	attached := 1.0
	if l.streams > 0 {
		attached -= l.detached / l.streams
	}
	q.room.Streams = max(q.room.Streams, l.streams*attached+r.choices)
	q.room.ModelStreams = max(q.room.ModelStreams, r.model.streams.value*attached+r.choices)
	q.room.Context = max(q.room.Context, l.context*attached+r.prompt)
}

// hadRoom says whether less ran during a wait than the share full of what has run here without one.
func (q *queue) hadRoom(met *exposure, r *Request, prefilling, full float64) bool {
	// A prompt holds its slot while it is prefilled.
	fits := func(streams, room float64) bool { return streams/met.seconds+prefilling <= max(full*room-0.3, 0.5) }
	context := met.context / met.seconds
	return fits(met.streams, q.room.Streams) && fits(met.sameModel, q.room.ModelStreams) &&
		(context+max(r.prompt, q.headPrompt.or(0)) <= full*q.room.Context || context <= 0.1*q.room.Context)
}

// judge ends a step. Until ready, whatever is seen counts as usual.
func (q *queue) judge(now, window float64, ready bool) {
	if q.open.requests > 0 {
		step := waits{at: now}
		step.addScaled(&q.open, min(1, maxRequestsPerStep/q.open.requests))
		q.closed = append(q.closed, step)
		if !ready || q.usual.weight < usualWaits && !q.doubt && q.open.lateness <= q.open.requests*(2*q.usual.or(0)+0.1) {
			q.usual.add(q.open.lateness/q.open.requests, q.open.requests)
		}
		q.open = waits{}
	}
	const enough = 8
	var newer, older waits
	first := len(q.closed)
	for ; first > 0 && now-q.closed[first-1].at < memoryWindows*window; first-- {
		w := &q.closed[first-1]
		if age := now - w.at; age < queueSpanWindows*window/2 || newer.requests < enough/2 {
			newer.add(w)
		} else if age < queueSpanWindows*window || older.requests < enough/2 {
			older.add(w)
		} else {
			break
		}
	}
	q.closed = slices.Delete(q.closed, 0, first)
	q.recent = newer
	q.recent.add(&older)
	q.doubt = ready && q.exceeds(&newer, 0.5)
	if q.found {
		q.found = q.exceeds(&q.recent, 0.4)
	} else {
		q.found = q.doubt && q.exceeds(&older, 0.5) && q.exceeds(&q.recent, 1) && q.recent.unexplained >= enoughRequests
	}
}

// exceeds says whether the waits reach the given part of what makes a verdict.
func (q *queue) exceeds(w *waits, part float64) bool {
	// Where requests pass each other there are several queues, and one of them
	// may be full of our own while the others have room.
	share := 0.25
	if w.overtaken > w.unexplained/2 {
		share = 0.6
	}
	return w.unexplained > 0 && w.unexplained >= part*share*w.requests && w.unexplained >= part*w.late/2 &&
		w.lateness >= w.requests*(part*0.75+1.5*q.usual.or(0))
}
