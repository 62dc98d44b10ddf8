package exporter

import (
	"context"
	"os"
	"strconv"
	"sync/atomic"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// countedSpans is the SDK's batch processor with its losses counted. It drops
// spans itself, just before that processor's queue would drop them unseen.
type countedSpans struct {
	sdktrace.SpanProcessor
	failures CounterBy
	capacity int64
	waiting  atomic.Int64
}

func newCountedSpans(client sdktrace.SpanExporter, failures CounterBy) *countedSpans {
	c := &countedSpans{failures: failures, capacity: sdktrace.DefaultMaxQueueSize}
	if size, err := strconv.ParseInt(os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE"), 10, 64); err == nil && size > 0 {
		c.capacity = size
	}
	c.SpanProcessor = sdktrace.NewBatchSpanProcessor(spanClient{client, c})
	return c
}

func (c *countedSpans) OnEnd(span sdktrace.ReadOnlySpan) {
	if !span.SpanContext().IsSampled() {
		return
	}
	if c.waiting.Add(1) > c.capacity {
		c.waiting.Add(-1)
		c.failures.Add(1, "otlp_traces")
		return
	}
	c.SpanProcessor.OnEnd(span)
}

type spanClient struct {
	sdktrace.SpanExporter
	counts *countedSpans
}

func (s spanClient) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	s.counts.waiting.Add(-int64(len(spans)))
	err := s.SpanExporter.ExportSpans(ctx, spans)
	if err != nil {
		s.counts.failures.Add(float64(len(spans)), "otlp_traces")
	}
	return err
}
