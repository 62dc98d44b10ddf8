package drift

import (
	"math"
	"slices"

	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/stat"
)

// waits sums up the requests whose wait was judged in a stretch of time.
type waits struct {
	at                          float64
	requests, late, unexplained float64
	// These sum over the unexplained: their excess in multiples of late, their waits, and the streams that ran meanwhile.
	lateness, seconds, occupied float64
}

func (w *waits) add(other *waits, scale float64) {
	w.requests += scale * other.requests
	w.late += scale * other.late
	w.unexplained += scale * other.unexplained
	w.lateness += scale * other.lateness
	w.seconds += scale * other.seconds
	w.occupied += scale * other.occupied
}

// foreignQueue decides whether requests wait although our own load leaves room.
type foreignQueue struct {
	*rules
	// usual is the lateness that this server shows when all is well.
	usual stat.EWMA

	open, recent     waits
	closed           []waits
	found, doubt     bool
	onset, recovered float64
}

// weighWait holds a wait against the room that the server has shown.
func (m *model) weighWait(w *load.Wait, surging bool) {
	const maxLateness, prefillMargin, mostSlowness = 4, 1.25, 4
	q, late := &m.queue, m.Late(m.usualPace())
	if q.open.requests++; w.Least <= late {
		// In a queue of our own, streams that seem to run may have been preempted.
		if recent := &m.meter.window; recent.queuedSeconds <= recent.seconds/2 {
			m.room.note(w.Beside)
		}
		return
	}
	q.open.late++
	// A prompt that is prefilled in chunks slows down with the steps.
	ahead := w.Ahead * stat.Clamp(m.meter.window.pace()/(m.usualPace()+1e-9), 1, mostSlowness)
	excess, prefilling, full := w.Least-prefillMargin*ahead, ahead/w.Seconds, m.RoomShare
	if surging {
		full = m.SurgeRoomShare
	}
	room := m.room.known()
	// A prompt holds its slot while it is prefilled.
	fits := func(streams, room float64) bool { return streams+prefilling <= max(full*room-0.3, 0.5) }
	if excess >= late && prefilling <= 0.7*full && fits(w.Behind.Streams, room.Streams) && fits(w.Behind.ModelStreams, room.ModelStreams) &&
		(w.Behind.Context+w.Prompt <= full*room.Context || w.Behind.Context <= room.Context/10) {
		q.open.add(&waits{unexplained: 1, lateness: min(excess/late, maxLateness), seconds: w.Seconds, occupied: w.Behind.Streams}, 1)
	}
}

// judge ends a step. Until ready, whatever is seen counts as usual.
func (q *foreignQueue) judge(now float64, ready bool) {
	const usualWaits = 500 // requests that fix the usual lateness
	if open := &q.open; open.requests > 0 {
		q.closed = append(q.closed, waits{at: now})
		q.closed[len(q.closed)-1].add(open, min(1, q.StepRequests/open.requests))
		if !ready || q.usual.Weight < usualWaits && !q.doubt && open.lateness <= open.requests*(2*q.usual.Or(0)+0.1) {
			q.usual.Add(open.lateness/open.requests, open.requests)
		}
		*open = waits{}
	}
	// Both halves of the time must show it, so that one pause is not a verdict.
	var newer, older waits
	first, span, enough := len(q.closed), q.ForeignWindows*q.window, q.StepRequests/2
	onset, recovered := now, now
	for ; first > 0 && now-q.closed[first-1].at < q.MemoryWindows*q.window; first-- {
		w := &q.closed[first-1]
		if age := now - w.at; age < span/2 || newer.requests < enough {
			newer.add(w, 1)
		} else if age < span || older.requests < enough {
			older.add(w, 1)
		} else {
			break
		}
		if w.unexplained > 0 {
			onset = w.at - w.seconds/w.unexplained
		} else if onset == now {
			recovered = w.at
		}
	}
	q.closed = slices.Delete(q.closed, 0, first)
	q.recent = newer
	q.recent.add(&older, 1)
	if q.doubt = ready && q.exceeds(&newer, 0.5); q.found {
		q.found, q.recovered = q.exceeds(&q.recent, 0.4), recovered
	} else {
		q.found, q.onset = q.doubt && q.exceeds(&older, 0.5) && q.exceeds(&q.recent, 1) && q.recent.unexplained >= q.EnoughRequests, onset
	}
}

// exceeds says whether the waits reach the given part of what makes a verdict.
func (q *foreignQueue) exceeds(w *waits, part float64) bool {
	return w.unexplained > 0 && w.unexplained >= part*max(q.ForeignShare*w.requests, w.late/2) &&
		w.lateness >= w.requests*(part*0.75+1.5*q.usual.Or(0))
}

// peak is the highest level that has been reached on several occasions, none too long ago.
// A single burst does not move it, and it falls again if it is not borne out.
type peak struct {
	// open is the highest level on the present occasion.
	open float64
	// top holds the highest levels as Y, with their times as X, highest first.
	top []stat.Knot
}

// close ends an occasion, at a time in windows of learning.
func (p *peak) close(at float64, occasions int, memory float64) {
	p.top = slices.DeleteFunc(p.top, func(k stat.Knot) bool { return at-k.X > memory && p.open > 0 })
	if i := slices.IndexFunc(p.top, func(k stat.Knot) bool { return k.Y <= p.open }); i >= 0 {
		p.top = slices.Insert(p.top, i, stat.Knot{X: at, Y: p.open})
	} else if p.open > 0 {
		p.top = append(p.top, stat.Knot{X: at, Y: p.open})
	}
	p.top, p.open = p.top[:min(len(p.top), occasions)], 0
}

func (p *peak) level() float64 {
	if len(p.top) == 0 {
		return 0
	}
	return p.top[len(p.top)-1].Y
}

func peakOf(level, at float64, occasions int) peak {
	return peak{top: slices.Repeat([]stat.Knot{{X: at, Y: level}}, occasions*int(stat.Indicator(level > 0)))}
}

// room is what has run when a request started without waiting.
type room struct{ streams, modelStreams, context peak }

func (r *room) note(o load.Occupancy) {
	r.streams.open, r.modelStreams.open, r.context.open = max(r.streams.open, o.Streams), max(r.modelStreams.open, o.ModelStreams), max(r.context.open, o.Context)
}

func (r *room) known() load.Occupancy {
	return load.Occupancy{Streams: r.streams.level(), ModelStreams: r.modelStreams.level(), Context: r.context.level()}
}

const (
	// Prompts are classed by powers of two of their tokens, and timed by the median of a batch.
	promptClasses, promptBatch = 24, 15
	// A class is frozen after frozenPrompts. A wait counts for sure once all classes have trustedPrompts.
	frozenPrompts, trustedPrompts = 8 * promptBatch, 8
)

// FirstToken is the usual time to the first token of prompts of about one size that had none ahead of them.
type FirstToken struct {
	Tokens, Seconds float64
	Samples         int
}

// firstTokens learns those times, guarded as the pace is: a tenant's queue cannot
// raise them, and only a lasting change lowers them, not a run of cache hits.
type firstTokens struct {
	classes [promptClasses]promptClass
	// line is never changed in place, since the tracker reads it.
	line    stat.Line
	samples int
}

type promptClass struct {
	FirstToken
	tokens, seconds []float64
	// slowAt is the last time, in windows of learning, at which a batch was not clearly quicker.
	slowAt float64
}

func classOf(tokens float64) int { return min(int(math.Log2(max(tokens, 16))), promptClasses-1) }

// add learns from a prompt. Unless calm, it only fills in a size that is not known yet.
func (f *firstTokens) add(one *load.FirstToken, calm bool, at float64, by *Tuning) {
	c := &f.classes[classOf(one.Tokens)]
	if !calm && c.Samples >= trustedPrompts {
		c.tokens, c.seconds = c.tokens[:0], c.seconds[:0]
		return
	}
	c.tokens, c.seconds = append(c.tokens, max(one.Tokens, 1)), append(c.seconds, one.Seconds)
	n := len(c.seconds)
	if n <= c.Samples && n < promptBatch {
		return
	}
	slices.Sort(c.tokens)
	slices.Sort(c.seconds)
	next := FirstToken{c.tokens[n/2], c.seconds[n/2], n}
	if n == promptBatch {
		c.tokens, c.seconds = c.tokens[:0], c.seconds[:0]
	}
	if next.Seconds > c.Seconds/2 {
		c.slowAt = at
	}
	switch {
	case c.Samples < promptBatch || at-c.slowAt > by.FasterWindows:
		c.FirstToken, c.slowAt = next, at
	case c.Samples >= frozenPrompts:
		return
	case next.Seconds > c.Seconds:
		c.FirstToken = FirstToken{next.Tokens, next.Seconds, c.Samples + n}
	default:
		c.Samples += n
	}
	f.rebuild()
}

func (f *firstTokens) rebuild() {
	f.line, f.samples = nil, 0
	for i := range f.classes {
		if c := &f.classes[i]; c.Samples > 0 {
			f.line = append(f.line, stat.Knot{X: c.Tokens, Y: c.Seconds, Weight: float64(c.Samples)})
			f.samples += c.Samples
		}
	}
	f.line.Isotonic()
}
