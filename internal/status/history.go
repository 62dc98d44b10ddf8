package status

import (
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/record"
)

// A history starts fine, so that the first minute has something to show, and
// halves its resolution as it fills, until it holds the last hour.
const (
	maxBins   = 120
	firstStep = 2 * time.Second
	lastStep  = 32 * time.Second
)

// The parts of the wait for a first token, in the order in which they pass.
const (
	partTransit = iota
	partModelLoad
	partQueue
	partPrefill
	partUnsplit
	partCount
)

type mean struct{ sum, count float64 }

func (m *mean) add(value *float64) {
	if value != nil {
		m.merge(mean{*value, 1})
	}
}

func (m *mean) merge(other mean) { m.sum, m.count = m.sum+other.sum, m.count+other.count }

func (m mean) value() float64 { return m.sum / m.count }

// bin sums up one step of time.
type bin struct {
	start                   time.Time
	state                   drift.State // at its end
	pace, expected, streams mean
	ttft                    [partCount]mean
}

func (b *bin) merge(later bin) {
	b.state = later.state
	b.pace.merge(later.pace)
	b.expected.merge(later.expected)
	b.streams.merge(later.streams)
	for i := range b.ttft {
		b.ttft[i].merge(later.ttft[i])
	}
}

// history is the recent past of one model.
type history struct {
	step time.Duration
	bins []bin
	open bin // the requests that have ended since the last tick
}

func newHistory() *history { return &history{step: firstStep} }

func (h *history) addRecord(rec *record.Record) {
	for i, seconds := range splitWait(rec) {
		h.open.ttft[i].add(&seconds)
	}
}

func (h *history) addStatus(now time.Time, status *drift.Status) {
	next := h.open
	h.open = bin{}
	next.start, next.state = now, status.State
	next.pace.add(status.Pace)
	next.expected.add(status.ExpectedPace)
	if status.Pace != nil {
		next.streams.add(status.Streams)
	}
	h.append(next)
	if len(h.bins) > maxBins && h.step < lastStep {
		fine := h.bins
		h.step, h.bins = 2*h.step, nil
		for _, b := range fine {
			h.append(b)
		}
	}
	// Bins are too old once they have scrolled off, and void if the clock was set back.
	h.bins = slices.DeleteFunc(h.bins, func(b bin) bool { return now.Sub(b.start) >= maxBins*lastStep || b.start.After(now) })
}

func (h *history) append(b bin) {
	b.start = b.start.Truncate(h.step)
	if last := len(h.bins) - 1; last >= 0 && h.bins[last].start.Equal(b.start) {
		h.bins[last].merge(b)
		return
	}
	h.bins = append(h.bins, b)
}

// splitWait divides the wait for the first output into its parts.
func splitWait(rec *record.Record) [partCount]float64 {
	parts := [partCount]float64{
		partTransit: record.Value(rec.Transit), partModelLoad: record.Value(rec.ModelLoad),
		partQueue: record.Value(rec.Queue), partPrefill: record.Value(rec.Prefill),
	}
	const rounding = 1e-6
	if rest := wait(rec) - parts[partTransit] - parts[partModelLoad] - parts[partQueue] - parts[partPrefill]; rest > rounding {
		parts[partUnsplit] = rest
	}
	return parts
}
