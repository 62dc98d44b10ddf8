package report

import (
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/stat"
)

// steadiness follows the median pace of each hour as it happened, since slow hours that move from day to day hide in those of the day.
type steadiness struct {
	hour   int64 // since 1970
	open   stat.Samples
	closed []*stat.Spread
}

// add takes paces in about the order of time.
func (s *steadiness) add(at time.Time, pace *float64) {
	if hour := at.Unix() / 3600; hour > s.hour {
		s.close()
		s.hour = hour
	}
	s.open.Add(pace, 0)
}

func (s *steadiness) close() {
	if spread := s.open.Spread(); spread != nil && spread.P50 > 0 {
		s.closed = append(s.closed, spread)
	}
	s.open = stat.Samples{}
}

// ratio is the mean of the slowest 24th of the hours over that of the fastest; nil with fewer than two.
func (s *steadiness) ratio() *float64 {
	s.close()
	var counts, paces []float64
	for _, hour := range s.closed {
		counts = append(counts, float64(hour.Count))
	}
	// Sparse probes have only one or two in any hour.
	least := min(minHourSamples, stat.Median(counts))
	for _, hour := range s.closed {
		if float64(hour.Count) >= least {
			paces = append(paces, hour.P50)
		}
	}
	if len(paces) < 2 {
		return nil
	}
	slices.Sort(paces)
	var slowest, fastest float64
	for i := range max((len(paces)+12)/24, 1) {
		slowest += paces[len(paces)-1-i]
		fastest += paces[i]
	}
	return new(slowest / fastest)
}
