package exporter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

const exportFailures = "tokenpace_export_failures_total"

// OTLP pushes a store's metrics, and spans, as the standard OTEL_* variables say.
type OTLP struct {
	meters  *sdkmetric.MeterProvider
	tracers *sdktrace.TracerProvider
}

// StartOTLP starts each signal for which the environment names an endpoint.
// The instance and the version describe the service unless the environment does.
func StartOTLP(ctx context.Context, store *Store, instance, version string) (*OTLP, error) {
	metricsProtocol, metricsErr := protocolFor("METRICS")
	tracesProtocol, tracesErr := protocolFor("TRACES")
	if err := cmp.Or(metricsErr, tracesErr); err != nil || metricsProtocol == "" && tracesProtocol == "" {
		return &OTLP{}, err
	}
	service, err := resource.New(ctx, resource.WithAttributes(
		attribute.String("service.name", "tokenpace"),
		attribute.String("service.version", version),
		attribute.String("service.instance.id", instance),
	), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	o := &OTLP{}
	if metricsProtocol != "" {
		if o.meters, err = startMetrics(ctx, metricsProtocol, store, service); err != nil {
			return nil, fmt.Errorf("OTLP metrics: %w", err)
		}
	}
	if tracesProtocol != "" {
		if o.tracers, err = startTraces(ctx, tracesProtocol, store, service); err != nil {
			return nil, errors.Join(fmt.Errorf("OTLP traces: %w", err), o.Shutdown(ctx))
		}
	}
	return o, nil
}

// protocolFor gives a signal's protocol, or "" if the signal is off.
func protocolFor(signal string) (string, error) {
	endpoint := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_ENDPOINT"), os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"))
	exporters := cmp.Or(os.Getenv("OTEL_"+signal+"_EXPORTER"), "otlp")
	if endpoint == "" || !strings.Contains(exporters, "otlp") || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return "", nil
	}
	for _, name := range []string{"OTEL_EXPORTER_OTLP_" + signal + "_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"} {
		switch protocol := os.Getenv(name); protocol {
		case "":
		case "grpc", "http/protobuf":
			return protocol, nil
		default:
			return "", fmt.Errorf("%s is %q, but must be grpc or http/protobuf", name, protocol)
		}
	}
	return "http/protobuf", nil
}

func startMetrics(ctx context.Context, protocol string, store *Store, service *resource.Resource) (*sdkmetric.MeterProvider, error) {
	var client sdkmetric.Exporter
	var err error
	if protocol == "grpc" {
		client, err = otlpmetricgrpc.New(ctx)
	} else {
		client, err = otlpmetrichttp.New(ctx)
	}
	if err != nil {
		return nil, err
	}
	_, exponential := client.Aggregation(sdkmetric.InstrumentKindHistogram).(sdkmetric.AggregationBase2ExponentialHistogram)
	source := &producer{store: store, temporality: client.Temporality(sdkmetric.InstrumentKindHistogram)}
	source.exponential = exponential && source.temporality == metricdata.CumulativeTemporality
	store.Add(exportFailures, 0, "otlp_metrics")
	reader := sdkmetric.NewPeriodicReader(countedMetrics{client, store}, sdkmetric.WithProducer(source))
	return sdkmetric.NewMeterProvider(sdkmetric.WithResource(service), sdkmetric.WithReader(reader)), nil
}

type countedMetrics struct {
	sdkmetric.Exporter
	store *Store
}

func (c countedMetrics) Export(ctx context.Context, metrics *metricdata.ResourceMetrics) error {
	err := c.Exporter.Export(ctx, metrics)
	if err != nil {
		c.store.Add(exportFailures, 1, "otlp_metrics")
	}
	return err
}

func startTraces(ctx context.Context, protocol string, store *Store, service *resource.Resource) (*sdktrace.TracerProvider, error) {
	var client sdktrace.SpanExporter
	var err error
	if protocol == "grpc" {
		client, err = otlptracegrpc.New(ctx)
	} else {
		client, err = otlptracehttp.New(ctx)
	}
	if err != nil {
		return nil, err
	}
	store.Add(exportFailures, 0, "otlp_traces")
	return sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithSpanProcessor(newCountedSpans(client, store))), nil
}

// Tracer returns nil if traces are off.
func (o *OTLP) Tracer() trace.Tracer {
	if o.tracers == nil {
		return nil
	}
	return o.tracers.Tracer(scopeName)
}

// Shutdown sends what is left.
func (o *OTLP) Shutdown(ctx context.Context) (err error) {
	tracesDone := make(chan error, 1)
	go func() {
		defer close(tracesDone)
		if o.tracers != nil {
			tracesDone <- o.tracers.Shutdown(ctx)
		}
	}()
	if o.meters != nil {
		err = o.meters.Shutdown(ctx)
	}
	return errors.Join(err, <-tracesDone)
}
