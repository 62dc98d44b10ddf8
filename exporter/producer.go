package exporter

import (
	"context"
	"encoding/hex"
	"math"
	"sync"
	"time"

	dto "github.com/prometheus/client_model/go"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"google.golang.org/protobuf/types/known/timestamppb"
)

const scopeName = "github.com/tokenpace/tokenpace"

// producer shows client_golang's series to the OpenTelemetry SDK, whose own instruments cannot drop one.
type producer struct {
	metrics     *Metrics
	temporality metricdata.Temporality
	exponential bool

	mu sync.Mutex
	// previous and current hold the totals that deltas are taken from.
	previous, current map[seriesKey]totals
	lastProduced      time.Time
}

type seriesKey struct {
	name       string
	attributes attribute.Distinct
}

type totals struct {
	start   time.Time
	sum     float64
	buckets []uint64
}

func (p *producer) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.previous, p.current = p.current, map[seriesKey]totals{}
	scope := metricdata.ScopeMetrics{Scope: instrumentation.Scope{Name: scopeName}}
	// What can be read is worth having without the rest.
	families, err := p.metrics.registry.Gather()
	if err != nil {
		otel.Handle(err)
	}
	series := map[string][]*dto.Metric{}
	for _, family := range families {
		series[family.GetName()] = family.GetMetric()
	}
	for _, m := range Catalogue() {
		if len(series[m.Name]) > 0 {
			data := p.points(&m, series[m.Name], now)
			scope.Metrics = append(scope.Metrics, metricdata.Metrics{Name: m.OTLPName, Description: m.Help, Unit: m.Unit, Data: data})
		}
	}
	p.lastProduced = now
	return []metricdata.ScopeMetrics{scope}, nil
}

func (p *producer) points(f *Metric, series []*dto.Metric, now time.Time) metricdata.Aggregation {
	switch {
	case f.Kind == KindGauge:
		var gauge metricdata.Gauge[float64]
		for _, s := range series {
			gauge.DataPoints = append(gauge.DataPoints, metricdata.DataPoint[float64]{
				Attributes: attributes(s), Time: now, Value: s.GetGauge().GetValue(),
			})
		}
		return gauge
	case f.Kind == KindCounter:
		var sum metricdata.Sum[float64]
		sum.Temporality, sum.IsMonotonic = p.temporality, true
		for _, s := range series {
			set := attributes(s)
			t := p.since(f, set, totals{start: p.startOf(s.GetCounter().GetCreatedTimestamp()), sum: s.GetCounter().GetValue()})
			sum.DataPoints = append(sum.DataPoints, metricdata.DataPoint[float64]{
				Attributes: set, StartTime: t.start, Time: now, Value: t.sum,
			})
		}
		return sum
	case p.exponential:
		var histogram metricdata.ExponentialHistogram[float64]
		histogram.Temporality = metricdata.CumulativeTemporality
		for _, s := range series {
			histogram.DataPoints = append(histogram.DataPoints, p.exponentialPoint(s, now))
		}
		return histogram
	}
	var histogram metricdata.Histogram[float64]
	histogram.Temporality = p.temporality
	for _, s := range series {
		histogram.DataPoints = append(histogram.DataPoints, p.explicitPoint(f, s, now))
	}
	return histogram
}

func (p *producer) explicitPoint(f *Metric, series *dto.Metric, now time.Time) metricdata.HistogramDataPoint[float64] {
	h := series.GetHistogram()
	point := metricdata.HistogramDataPoint[float64]{Attributes: attributes(series), Time: now, Exemplars: p.exemplars(h)}
	t := totals{start: p.startOf(h.GetCreatedTimestamp()), sum: h.GetSampleSum()}
	var below uint64
	for _, bucket := range h.GetBucket() {
		if !math.IsInf(bucket.GetUpperBound(), 1) {
			point.Bounds = append(point.Bounds, bucket.GetUpperBound())
			t.buckets = append(t.buckets, bucket.GetCumulativeCount()-below)
			below = bucket.GetCumulativeCount()
		}
	}
	t.buckets = append(t.buckets, h.GetSampleCount()-below)

	t = p.since(f, point.Attributes, t)
	point.StartTime = t.start
	point.Sum = t.sum
	point.BucketCounts = t.buckets
	for _, count := range t.buckets {
		point.Count += count
	}
	return point
}

func (p *producer) exponentialPoint(series *dto.Metric, now time.Time) metricdata.ExponentialHistogramDataPoint[float64] {
	h := series.GetHistogram()
	var positive metricdata.ExponentialBucket
	var count int64
	deltas := h.GetPositiveDelta()
	for i, span := range h.GetPositiveSpan() {
		if i == 0 {
			// Prometheus numbers a bucket by its upper bound, and OTLP by its lower.
			positive.Offset = span.GetOffset() - 1
		} else {
			positive.Counts = append(positive.Counts, make([]uint64, span.GetOffset())...)
		}
		for _, delta := range deltas[:span.GetLength()] {
			count += delta
			positive.Counts = append(positive.Counts, uint64(count))
		}
		deltas = deltas[span.GetLength():]
	}
	return metricdata.ExponentialHistogramDataPoint[float64]{
		Attributes: attributes(series), StartTime: p.startOf(h.GetCreatedTimestamp()), Time: now,
		Count: h.GetSampleCount(), Sum: h.GetSampleSum(), Scale: h.GetSchema(),
		ZeroCount: h.GetZeroCount(), ZeroThreshold: h.GetZeroThreshold(), PositiveBucket: positive, Exemplars: p.exemplars(h),
	}
}

// since turns running totals into what the temporality asks for.
func (p *producer) since(f *Metric, set attribute.Set, now totals) totals {
	if p.temporality != metricdata.DeltaTemporality {
		return now
	}
	key := seriesKey{f.Name, set.Equivalent()}
	p.current[key] = now
	before, seen := p.previous[key]
	if !seen || !before.start.Equal(now.start) || before.sum > now.sum {
		return now
	}
	delta := totals{start: p.lastProduced, sum: now.sum - before.sum}
	for i, count := range now.buckets {
		delta.buckets = append(delta.buckets, count-before.buckets[i])
	}
	return delta
}

func (p *producer) startOf(created *timestamppb.Timestamp) time.Time {
	if created == nil {
		return p.metrics.created
	}
	return created.AsTime()
}

// exemplars gives those that are new since the last export.
func (p *producer) exemplars(h *dto.Histogram) (fresh []metricdata.Exemplar[float64]) {
	for _, e := range h.GetExemplars() {
		for _, label := range e.GetLabel() {
			if id, err := hex.DecodeString(label.GetValue()); err == nil && e.GetTimestamp().AsTime().After(p.lastProduced) {
				fresh = append(fresh, metricdata.Exemplar[float64]{Time: e.GetTimestamp().AsTime(), Value: e.GetValue(), TraceID: id})
			}
		}
	}
	return fresh
}

func attributes(series *dto.Metric) attribute.Set {
	var pairs []attribute.KeyValue
	for _, label := range series.GetLabel() {
		if label.GetValue() != "" {
			pairs = append(pairs, attribute.String(attributeName(label.GetName()), label.GetValue()))
		}
	}
	return attribute.NewSet(pairs...)
}

func attributeName(label string) string {
	switch label {
	case modelLabel:
		return "gen_ai.request.model"
	case operationLabel:
		return "gen_ai.operation.name"
	case providerLabel:
		return "gen_ai.provider.name"
	case instanceLabel:
		// Prometheus would overwrite instance with service.instance.id, and so merge the replicas.
		return "exported_instance"
	case "error_type":
		return "error.type"
	}
	return label
}
