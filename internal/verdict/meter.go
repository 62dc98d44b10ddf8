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

// activity sums up the censuses of a stretch of time, for one model.
type activity struct {
	Decoding
	at                float64 // its end
	censuses, seconds float64
	// These are integrals over time, of the upstream's streams and of all that is in flight to it,
	streams, upstream float64
	// and of the model's own counts.
	running, inFlight, queued, unstreamed float64
	// beside is that of what other models had in flight at the same time as it.
	beside float64
	// queuedSeconds is the time in which it had a queue, behind the integral of our streams in that, and ownLoad that with our prefills.
	queuedSeconds, behind, ownLoad float64
	waited, started, ended         float64
	failed                         load.Failures
}

func (a *activity) add(other *activity) {
	a.Decoding.add(other.Decoding)
	a.censuses += other.censuses
	a.seconds += other.seconds
	a.streams += other.streams
	a.upstream += other.upstream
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
}

func (a *activity) mean(integral float64) float64 { return integral / max(a.seconds, 1e-9) }

// Hour is the decoding in one hour of the day, with earlier days faded.
type Hour struct {
	Decoding
	// Day is the last day that added to it, counted from 1 January 1970.
	Day int64
}

// meter measures one model's pace and queue as they are, explained or not.
type meter struct {
	total  Decoding
	open   activity
	closed []activity
	// window is the last window. Its Decoding reaches further back if that was empty.
	window activity
	hours  [24]Hour
}

// close ends a step and returns its decoding.
func (m *meter) close(wall time.Time, now, window float64) Decoding {
	const hourKeep = 0.75 // of an hour's earlier days, when a new day adds to it
	step := m.open
	step.at, m.open = now, activity{}
	m.closed = append(m.closed, step)
	for now-m.closed[0].at > 0.999*window {
		m.closed = m.closed[1:]
	}
	previous := m.window.Decoding
	m.window = activity{}
	for i := range m.closed {
		m.window.add(&m.closed[i])
	}
	if m.window.Seconds == 0 {
		m.window.Decoding = previous
	}
	if step.Seconds > 0 {
		hour, day := &m.hours[wall.UTC().Hour()], wall.Unix()/86400
		if hour.Day != day {
			hour.fade(hourKeep)
			hour.Day = day
		}
		hour.add(step.Decoding)
	}
	return step.Decoding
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
