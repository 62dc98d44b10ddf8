package report

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// busiestHour finds the hour of the clock with the most requests in flight. Its zero value is empty.
type busiestHour struct {
	seen    Interval
	seconds map[int64]float64 // in flight, by hour since 1970
}

// add notes that so many requests were in flight for a time.
func (b *busiestHour) add(from, to time.Time, requests float64) {
	if b.seconds == nil {
		b.seen, b.seconds = Interval{from, to}, map[int64]float64{}
	}
	b.seen.widen(Interval{from, to})
	const hour = int64(time.Hour)
	for at, end := from.UnixNano(), to.UnixNano(); at < end; at += hour - at%hour {
		b.seconds[at/hour] += requests * time.Duration(min(end-at, hour-at%hour)).Seconds()
	}
}

// load is the mean of requests in flight in that hour, or in all of the time if that is shorter.
func (b *busiestHour) load() (most float64) {
	var all float64
	for _, seconds := range b.seconds {
		most, all = max(most, seconds), all+seconds
	}
	if length := b.seen.Length(); length > 0 && length < time.Hour {
		return all / length.Seconds()
	}
	return most / time.Hour.Seconds()
}

// setStatus takes the usual pace and the capacity from the detector's last status.
func (s *Server) setStatus(status *verdict.Status, busiestLoad float64) {
	s.UsualPace = status.Baseline
	s.Capacity = status.Capacity
	s.Limit = status.Limit
	s.Carried = status.Carried
	used := 0.0
	if s.Capacity != nil && *s.Capacity > 0 {
		used = busiestLoad / *s.Capacity
		s.Utilization = &used
	}
	s.capacity = episode.Capacity(status, used)
}
