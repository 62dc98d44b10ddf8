package sidecar

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/exporter"
)

// activeSet holds the requests in flight. Gauges are counted from it when they
// are read, so they cannot drift from the truth.
type activeSet struct {
	mu        sync.Mutex
	exchanges map[*exchange]struct{}
	// series lists those that show 0 while nothing is in flight.
	series map[seriesKey]struct{}
}

type seriesKey struct{ model, operation string }

func newActiveSet() *activeSet {
	return &activeSet{exchanges: map[*exchange]struct{}{}, series: map[seriesKey]struct{}{}}
}

func (a *activeSet) add(e *exchange) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.exchanges[e] = struct{}{}
}

func (a *activeSet) remove(e *exchange) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.exchanges, e)
}

func (a *activeSet) size() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.exchanges)
}

func (a *activeSet) list() []*exchange {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.AppendSeq(make([]*exchange, 0, len(a.exchanges)), maps.Keys(a.exchanges))
}

func (a *activeSet) remember(model, operation string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.series[seriesKey{model, operation}] = struct{}{}
}

func (a *activeSet) forget(model string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.series, func(key seriesKey, _ struct{}) bool { return key.model == model })
}

func (a *activeSet) count(now time.Time) map[seriesKey]exporter.Active {
	counts := map[seriesKey]exporter.Active{}
	a.mu.Lock()
	for key := range a.series {
		counts[key] = exporter.Active{}
	}
	a.mu.Unlock()
	for _, e := range a.list() {
		e.countInto(counts, now)
	}
	return counts
}

func (e *exchange) countInto(counts map[seriesKey]exporter.Active, now time.Time) {
	e.mu.Lock()
	defer e.unlock()
	if e.flight == nil || e.probe != nil || !e.settings.Measure {
		return
	}
	key := seriesKey{e.label, e.operation}
	c := counts[key]
	switch {
	case e.decoding:
		c.Decoding++
	case e.streamed:
		c.Waiting++
	default:
		c.Unstreamed++
	}
	if e.decoding && !e.ignored && e.writingSince.Load() == 0 && e.meter.Stalled(now) && !e.sidecar.watchdog.late(now) {
		c.Stalled++
	}
	counts[key] = c
}
