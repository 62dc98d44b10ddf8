package report

import (
	"slices"
	"time"
)

// run sums up the requests of one minute, or of several in a row.
type run struct {
	Stretch
	seconds, tokens float64
}

func (r *run) merge(later run) {
	if r.tokens == 0 {
		*r = later
		return
	}
	if *later.Example.TPOT > *r.Example.TPOT {
		r.Example = later.Example
	}
	r.To = later.To
	r.Requests += later.Requests
	r.Minutes += later.Minutes
	r.seconds, r.tokens = r.seconds+later.seconds, r.tokens+later.tokens
}

// slowMinutes finds the minutes whose pace was slower than promised. A request
// belongs to the minute in which it started.
type slowMinutes struct {
	result          *Slow
	promised        float64
	gap             time.Duration // ends a run
	minute, stretch run
}

func (s *slowMinutes) add(request Example, decodeSeconds float64, requests int64) {
	if *request.TPOT <= 0 {
		return
	}
	from := request.Start.Truncate(time.Minute)
	if !from.Equal(s.minute.From) {
		s.closeMinute()
	}
	s.minute.merge(run{
		Stretch{Interval: Interval{from, from.Add(time.Minute)}, Requests: requests, Example: request},
		decodeSeconds, decodeSeconds / *request.TPOT,
	})
}

func (s *slowMinutes) closeMinute() {
	if s.minute.tokens == 0 {
		return
	}
	const rounding = 1 + 1e-9
	slow := s.minute.seconds/s.minute.tokens > s.promised*rounding
	if !slow || s.minute.From.Sub(s.stretch.To) > s.gap {
		s.closeStretch()
	}
	s.result.Measured++
	if slow {
		s.result.Slower++
		s.minute.Minutes = 1
		s.stretch.merge(s.minute)
	}
	s.minute = run{}
}

func (s *slowMinutes) closeStretch() {
	if s.stretch.tokens > 0 {
		s.stretch.Pace = s.stretch.seconds / s.stretch.tokens
		s.result.Longest = keepHighest(s.result.Longest, s.stretch.Stretch,
			maxListed, func(s Stretch) float64 { return float64(s.Minutes) })
	}
	s.stretch = run{}
}

func (s *slowMinutes) finish() {
	s.closeMinute()
	s.closeStretch()
	slices.SortFunc(s.result.Longest, func(a, b Stretch) int { return a.From.Compare(b.From) })
}
