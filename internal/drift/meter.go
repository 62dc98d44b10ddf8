package drift

import (
	"slices"
	"time"
)

// Decoding is time that streams spent decoding, and the tokens that it gave.
type Decoding struct {
	Seconds float64 `json:"seconds"`
	Tokens  float64 `json:"tokens"`
}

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

// activity sums up a model's traffic over a stretch of time.
type activity struct {
	Decoding
	at float64 // its end
	// These are sums over its ticks.
	ticks, streams, waiting, overdue, ticksQueued float64
}

func (a *activity) add(other *activity) {
	a.Decoding.add(other.Decoding)
	a.ticks += other.ticks
	a.streams += other.streams
	a.waiting += other.waiting
	a.overdue += other.overdue
	a.ticksQueued += other.ticksQueued
}

// Hour is the decoding in one hour of the day, with earlier days faded.
type Hour struct {
	Decoding
	// Day is the last day that added to it, counted from 1 January 1970.
	Day int64 `json:"day"`
}

const (
	// hourKeep is what remains of an hour's earlier days when a new day adds to it.
	hourKeep      = 0.75
	minHourTokens = 200
)

// meter measures one model's pace and queue as they are, explained or not.
type meter struct {
	total  Decoding
	open   activity
	closed []activity
	// window is the last window. Its Decoding reaches further back if that was empty.
	window activity
	hours  [24]Hour
}

func (m *meter) add(seconds, tokens float64) {
	d := Decoding{max(seconds, 0), tokens}
	m.total.add(d)
	m.open.Decoding.add(d)
}

// close ends a step and returns its decoding.
func (m *meter) close(wall time.Time, now, window float64) Decoding {
	step := m.open
	step.at, m.open = now, activity{}
	m.closed = append(m.closed, step)
	m.closed = slices.DeleteFunc(m.closed, func(a activity) bool { return now-a.at > 0.999*window })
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
	var known []float64
	for i, hour := range m.hours {
		if hour.Tokens >= minHourTokens && hour.Seconds > 0 {
			paces[i] = new(hour.pace())
			known = append(known, hour.pace())
		}
	}
	if len(known) > 1 {
		stability = new(slices.Max(known) / slices.Min(known))
	}
	return paces, stability
}
