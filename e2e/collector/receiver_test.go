// Package collector tests tokenpace against the OpenTelemetry Collector's OTLP
// receiver. It stands apart so that the other tests need not compile that.
package collector

import (
	"context"
	"testing"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

// collector is a running OTLP receiver and what it has accepted.
type collector struct {
	// env points tokenpace at it.
	env     []string
	metrics consumertest.MetricsSink
	traces  consumertest.TracesSink
}

// overEachProtocol runs a test once with a receiver that speaks only gRPC, and once only HTTP.
func overEachProtocol(t *testing.T, test func(*testing.T, *collector)) {
	t.Parallel()
	for protocol, setting := range map[string]string{"grpc": "grpc", "http": "http/protobuf"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			addr := harness.FreeAddr(t)
			c := &collector{env: []string{
				"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + addr, "OTEL_EXPORTER_OTLP_PROTOCOL=" + setting,
				"OTEL_METRIC_EXPORT_INTERVAL=200", "OTEL_BSP_SCHEDULE_DELAY=50",
			}}
			factory := otlpreceiver.NewFactory()
			config := factory.CreateDefaultConfig()
			settings := receivertest.NewNopSettings(factory.Type())
			harness.Check(t, confmap.NewFromStringMap(map[string]any{"protocols::" + protocol + "::endpoint": addr}).Unmarshal(config))
			// Receivers made from one configuration are one server.
			_, err := factory.CreateTraces(t.Context(), settings, config, &c.traces)
			harness.Check(t, err)
			receiver, err := factory.CreateMetrics(t.Context(), settings, config, &c.metrics)
			harness.Check(t, err)
			harness.Check(t, receiver.Start(t.Context(), componenttest.NewNopHost()))
			t.Cleanup(func() { _ = receiver.Shutdown(context.Background()) })
			test(t, c)
		})
	}
}

func (c *collector) serve(t *testing.T, upstream string, env ...string) *harness.Sidecar {
	return harness.StartSidecar(t, harness.Command{Args: []string{"--upstream", upstream}, Env: append(env, c.env...)})
}

// latest gives the metrics of the last export, by name.
func (c *collector) latest() map[string]pmetric.Metric {
	byName := map[string]pmetric.Metric{}
	if exports := c.metrics.AllMetrics(); len(exports) > 0 {
		for _, resource := range exports[len(exports)-1].ResourceMetrics().All() {
			for _, scope := range resource.ScopeMetrics().All() {
				for _, metric := range scope.Metrics().All() {
					byName[metric.Name()] = metric
				}
			}
		}
	}
	return byName
}

func (c *collector) spans() (spans []ptrace.Span) {
	for _, export := range c.traces.AllTraces() {
		for _, resource := range export.ResourceSpans().All() {
			for _, scope := range resource.ScopeSpans().All() {
				for _, span := range scope.Spans().All() {
					spans = append(spans, span)
				}
			}
		}
	}
	return spans
}
