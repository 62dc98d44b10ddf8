package verdict

import (
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/load"
)

// Decoding is time that streams spent decoding, and the tokens that it gave.
type Decoding struct{ Seconds, Tokens float64 }

func (d *Decoding) add(other Decoding) {
	d.Seconds += other.Seconds
	d.Tokens += other.Tokens
}

func (d *Decoding) fade(keep float64) {
	d.Seconds *= keep
	d.Tokens *= keep
}

// pace treats time without any token as the wait for one.
func (d Decoding) pace() float64 { return d.Seconds / max(d.Tokens, 1) }

// usage sums up the censuses of a stretch of time, for the whole upstream.
type usage struct {
	censuses, seconds float64
	// These are integrals over time, of the upstream's streams and of all that is in flight to it.
	streams, upstream float64
}

func (u usage) since(earlier usage) usage {
	return usage{u.censuses - earlier.censuses, u.seconds - earlier.seconds, u.streams - earlier.streams, u.upstream - earlier.upstream}
}

func (u *usage) mean(integral float64) float64 { return integral / max(u.seconds, 1e-9) }

// usageLog keeps the running total of usage, once for all models.
type usageLog struct {
	total usage
	// marks hold the total at the end of each step of the last window, and start that before them.
	marks []usageMark
	start usage
}

type usageMark struct {
	at float64
	usage
}

func (l *usageLog) add(seconds, running, inFlight float64) {
	l.total.censuses++
	l.total.seconds += seconds
	l.total.streams += running * seconds
	l.total.upstream += inFlight * seconds
}

func (l *usageLog) close(now, window float64) {
	l.marks = append(l.marks, usageMark{now, l.total})
	for hasLeft(l.marks[0].at, now, window) {
		l.start, l.marks = l.marks[0].usage, l.marks[1:]
	}
}

// window is the usage of the last window, or since a model came if that is later.
func (l *usageLog) window(admitted usage) usage {
	if admitted.censuses > l.start.censuses {
		return l.total.since(admitted)
	}
	return l.total.since(l.start)
}

// hasLeft says whether a step that ended at a time is no part of the window, rounding aside.
func hasLeft(at, now, window float64) bool { return now-at > 0.999*window }

// activity sums up the censuses of a stretch of time, for one model.
type activity struct {
	Decoding
	at float64 // its end
	// These are integrals over time of the model's own counts.
	running, inFlight, queued, unstreamed float64
	// beside is that of what other models had in flight at the same time as it.
	beside float64
	// queuedSeconds is the time in which it had a queue. behind is the integral
	// of our streams in that time, and ownLoad the same with our prefills.
	queuedSeconds, behind, ownLoad float64
	waited, started, ended         float64
	failed                         load.Failures
	// covered is the time that its censuses stand for. paceless and pacelessSeconds are as in a census.
	covered, paceless, pacelessSeconds float64
}

func (a *activity) add(other *activity) {
	a.Decoding.add(other.Decoding)
	a.running += other.running
	a.inFlight += other.inFlight
	a.beside += other.beside
	a.queued += other.queued
	a.unstreamed += other.unstreamed
	a.queuedSeconds += other.queuedSeconds
	a.behind += other.behind
	a.ownLoad += other.ownLoad
	a.waited += other.waited
	a.started += other.started
	a.ended += other.ended
	a.failed.Add(other.failed)
	a.covered += other.covered
	a.paceless += other.paceless
	a.pacelessSeconds += other.pacelessSeconds
}

// window is the last window as one model saw it.
type window struct {
	usage
	activity
}

// calm says that a queue stood for no more of the window than passing ones do.
func (w *window) calm() bool { return w.queuedSeconds <= passingShare*w.seconds }

// Hour is the decoding in one hour of the day, with earlier days faded.
type Hour struct {
	Decoding
	// Day is the last day that added to it, counted from 1 January 1970.
	Day int64
}

// meter measures one model's pace and queue as they are, explained or not.
type meter struct {
	// window's Decoding reaches further back if the last one had none.
	window window
	// admitted is the upstream's total when the model came.
	admitted usage
	// counted says that open holds a census. Steps without any are not kept.
	counted bool
	open    activity
	closed  []activity
	total   Decoding
	hours   [24]Hour
}

// count takes the model's part of a census that stands for some seconds. Others is what other models have in flight.
func (m *meter) count(all *load.Census, own *load.ModelCensus, others, seconds float64) {
	a := activity{
		Decoding: Decoding{own.DecodeSeconds, own.DecodeTokens},
		running:  own.Running * seconds, inFlight: own.InFlight * seconds,
		queued: own.Queued * seconds, unstreamed: own.Unstreamed * seconds,
		beside: others * min(own.InFlight, 1) * seconds,
		waited: own.QueueSeconds, started: own.Started,
		ended: own.Answered + own.Rejected + own.Cancelled + own.Failed.Total(), failed: own.Failed,
		covered: seconds, paceless: own.Paceless, pacelessSeconds: own.PacelessSeconds,
	}
	if own.Queued > 0 {
		a.queuedSeconds, a.behind = seconds, all.Running*seconds
		a.ownLoad = a.behind + all.PrefillSeconds
	}
	m.total.add(a.Decoding)
	m.open.add(&a)
	m.counted = true
}

// close ends a step and returns its decoding.
func (m *meter) close(d *Detector) (decoded Decoding) {
	m.window.usage = d.usage.window(m.admitted)
	changed := m.counted
	if m.counted {
		decoded, m.open.at = m.open.Decoding, d.now
		m.closed = append(m.closed, m.open)
		m.open, m.counted = activity{}, false
		m.addToHour(d.wall, decoded)
	}
	for len(m.closed) > 0 && hasLeft(m.closed[0].at, d.now, d.window) {
		m.closed, changed = slices.Delete(m.closed, 0, 1), true
	}
	if changed {
		m.sum()
	}
	return decoded
}

// dropDecoding, dropFailures and dropQueue take figures out of the window that have turned out to be none.
func (m *meter) dropDecoding() { m.edit(func(a *activity) { a.Decoding = Decoding{} }) }

func (m *meter) dropFailures() {
	m.edit(func(a *activity) { a.ended, a.failed = a.ended-a.failed.Total(), load.Failures{} })
}

func (m *meter) dropQueue() {
	m.edit(func(a *activity) { a.queued, a.queuedSeconds, a.behind, a.ownLoad = 0, 0, 0, 0 })
}

func (m *meter) edit(change func(*activity)) {
	change(&m.open)
	change(&m.window.activity)
	for i := range m.closed {
		change(&m.closed[i])
	}
}

// slowFor is for how long most of the window's steps have been slower than a pace.
func (m *meter) slowFor(limit, share float64) (seconds float64) {
	var steps, slow float64
	for i := range m.closed {
		a := &m.closed[i]
		if a.Seconds > 0 {
			steps++
		}
		if a.pace() > limit {
			slow++
		}
		if slow > 0 {
			seconds += a.covered
		}
	}
	if slow < share*steps {
		return 0
	}
	return seconds
}

// empty says that no census of the last window had anything to tell of the model.
func (m *meter) empty() bool { return len(m.closed) == 0 }

func (m *meter) sum() {
	var sum activity
	for i := range m.closed {
		sum.add(&m.closed[i])
	}
	if sum.Seconds == 0 {
		sum.Decoding = m.window.Decoding
	}
	m.window.activity = sum
}

func (m *meter) addToHour(wall time.Time, decoded Decoding) {
	const hourKeep = 0.75 // of an hour's earlier days, when a new day adds to it
	if decoded.Seconds == 0 {
		return
	}
	hour, day := &m.hours[wall.UTC().Hour()], wall.Unix()/86400
	if hour.Day != day {
		hour.fade(hourKeep)
		hour.Day = day
	}
	hour.add(decoded)
}

// profile gives the pace by hour, and the slowest over the fastest.
func (m *meter) profile() (paces [24]*float64, stability *float64) {
	const enoughTokens = 200
	var known []float64
	for i, hour := range m.hours {
		if hour.Tokens >= enoughTokens && hour.Seconds > 0 {
			paces[i] = new(hour.pace())
			known = append(known, hour.pace())
		}
	}
	if len(known) > 1 {
		stability = new(slices.Max(known) / slices.Min(known))
	}
	return paces, stability
}
