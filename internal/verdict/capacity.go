package verdict

import (
	"math"

	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/stat"
)

// Ceiling is the number of streams at which a lasting queue has formed, and what held it there. Its zero value is none.
type Ceiling struct {
	Streams float64
	Limit   Limit
}

// capacity learns how much the upstream carries.
type capacity struct {
	ceiling Ceiling
	// These follow the upstream while our own load queues.
	streams, context           spread
	cache, prefill, unstreamed stat.EWMA
	peak                       float64
	// carried is the mean streams of the busiest healthy windows.
	carried peak
}

// carriedWindows is on how many windows carried rests.
const carriedWindows = 3

// spread follows a mean and the variation about it.
type spread struct{ mean, square stat.EWMA }

func (s *spread) variation() float64 {
	mean := s.mean.Or(0)
	return math.Sqrt(max(s.square.Or(0)-mean*mean, 0)) / (mean + 1e-9)
}

// noteQueue takes a census, seconds long, of a lasting queue of our own.
func (c *capacity) noteQueue(all *load.Census, own *load.ModelCensus, seconds float64, by *rules) {
	const memoryWindows, fullCache, busyPrefill, steady = 5, 0.85, 0.8, 0.15
	// A gauge that stands at an engine's slots hardly varies, or only dips: its mean is near its peak.
	const pinned, nearPeak, dip = 0.005, 0.95, 0.25
	// Metrics give the time of prompts that ran alone, which is too low for those that share their steps with a batch.
	const mostlyPrefill = 2.0 / 3
	update := func(m *stat.EWMA, value float64) {
		m.Fade(1 / (1 + seconds/(memoryWindows*by.window)))
		m.Add(value, seconds)
	}
	update(&c.streams.mean, all.Running)
	update(&c.streams.square, all.Running*all.Running)
	update(&c.context.mean, all.Context)
	update(&c.context.square, all.Context*all.Context)
	update(&c.cache, all.CacheShare)
	update(&c.prefill, (all.PrefillSeconds-all.CachedSeconds)/seconds)
	update(&c.unstreamed, own.Unstreamed/max(own.InFlight, 1))
	c.peak = max(all.Running, c.peak+(c.streams.mean.Or(0)-c.peak)*min(seconds/(memoryWindows*by.window), 1))
	if c.streams.mean.Weight < by.window/4 {
		return
	}
	// A stream holds its slot while it is prefilled, before it is seen to run.
	prefill, seen := min(c.prefill.Or(0), 1), 1-c.unstreamed.Or(0)
	held := c.streams.mean.Or(0)
	if !all.Gauged {
		held += seen * prefill
	}
	c.ceiling = Ceiling{max(math.Round(held), 1), LimitSlots}
	switch streams := c.streams.variation(); {
	case c.cache.Or(0) >= fullCache, c.cache.Or(0) == 0 && c.context.mean.Or(0) > 0 && c.context.variation() < streams/2:
		c.ceiling.Limit = LimitKVMemory
	case all.Gauged && streams < pinned:
	case all.Gauged && (held+dip < nearPeak*c.peak || prefill > mostlyPrefill), prefill > busyPrefill, seen*streams > steady:
		c.ceiling.Limit = LimitThroughput
	}
}

// noteHealthy takes the mean streams of a healthy window. A ceiling that they pass no longer holds.
func (c *capacity) noteHealthy(streams, at float64, by *rules) {
	c.carried.open = streams
	c.carried.close(at, carriedWindows, by.UsualWindows)
	if streams > c.ceiling.Streams/by.RoomShare {
		*c = capacity{carried: c.carried}
	}
}

// limit gives the least of the known limits, or 0.
func (m *model) limit() (least Ceiling) {
	for _, c := range []Ceiling{
		{m.limits.CapacityStreams, LimitStated}, m.capacity.ceiling, {m.curve.headroom(m.limits.Objective.TPOT.Seconds()), LimitTPOT},
	} {
		if c.Streams > 0 && (least.Streams == 0 || c.Streams < least.Streams) {
			least = c
		}
	}
	return least
}
