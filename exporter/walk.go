package exporter

import (
	"math"
	"slices"

	dto "github.com/prometheus/client_model/go"

	"github.com/tokenpace/tokenpace/internal/pacer"
)

// A batch is a small part of the work between two rests.
const batchOfValues, batchOfHistograms = 32, 2

// walk shows every series of the catalogue in order, a few of one family at a time. The batch is
// reused for the next call, so that a scrape leaves little garbage. No lock is held during a call.
func (s *Store) walk(visit func(f *family, batch *dto.MetricFamily) error) error {
	var pace pacer.Pacer
	reported := s.readAll(&pace)
	var b batch
	for _, f := range s.sorted {
		limit := batchOfValues
		if f.Kind == Histogram {
			limit = batchOfHistograms
		}
		show := func(some []*series) error {
			pace.Step()
			return visit(f, b.fill(f, some))
		}
		for some := f.appendAfter(nil, nil, limit); len(some) > 0; some = f.appendAfter(some[:0], some[len(some)-1], limit) {
			if err := show(some); err != nil {
				return err
			}
		}
		slices.SortFunc(reported[f], compareSeries)
		for some := range slices.Chunk(slices.CompactFunc(reported[f], func(a, b *series) bool { return compareSeries(a, b) == 0 }), limit) {
			if err := show(some); err != nil {
				return err
			}
		}
	}
	return nil
}

// readAll asks the readers for their values.
func (s *Store) readAll(pace *pacer.Pacer) map[*family][]*series {
	s.mu.Lock()
	readers := s.readers
	s.mu.Unlock()
	reported := map[*family][]*series{}
	for _, read := range readers {
		read(func(name string, value float64, labels ...string) {
			if f := s.family(name); f != nil {
				one := f.newSeries(labels)
				one.bits.Store(math.Float64bits(value))
				reported[f] = append(reported[f], one)
			}
			pace.Step()
		})
	}
	return reported
}

// batch is the memory of the messages that walk shows.
type batch struct {
	family dto.MetricFamily
	kind   dto.MetricType
	slots  [batchOfValues]struct {
		metric  dto.Metric
		labels  []*dto.LabelPair
		counter dto.Counter
		gauge   dto.Gauge
		value   float64
	}
}

func (b *batch) fill(f *family, some []*series) *dto.MetricFamily {
	b.family.Name, b.family.Help, b.family.Type, b.family.Metric = &f.Name, &f.Help, &b.kind, b.family.Metric[:0]
	for i, s := range some {
		slot := &b.slots[i]
		m := &slot.metric
		m.Counter, m.Gauge, m.Histogram, slot.value = nil, nil, nil, s.value()
		switch f.Kind {
		case Counter:
			b.kind, m.Counter = dto.MetricType_COUNTER, &slot.counter
			m.Counter.Value, m.Counter.CreatedTimestamp = &slot.value, s.created
		case Gauge:
			b.kind, m.Gauge = dto.MetricType_GAUGE, &slot.gauge
			m.Gauge.Value = &slot.value
		case Histogram:
			b.kind = dto.MetricType_HISTOGRAM
			_ = s.histogram.Write(m) // it never fails
		}
		for len(slot.labels) < len(f.names) {
			slot.labels = append(slot.labels, &dto.LabelPair{})
		}
		m.Label = slot.labels[:len(f.names)]
		for j, label := range m.Label {
			label.Name, label.Value = &f.names[j], &s.values[j]
		}
		b.family.Metric = append(b.family.Metric, m)
	}
	return &b.family
}
