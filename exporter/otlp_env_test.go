package exporter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestTheEnvironmentChoosesTheProtocol(t *testing.T) {
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1"
	for _, c := range []struct{ env, protocol, warning string }{
		{"OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "", ""},
		{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://127.0.0.1:1", "", ""},
		{"OTEL_METRICS_EXPORTER=otlp", "", "until OTEL_EXPORTER_OTLP_ENDPOINT is set"},
		{endpoint, "http/protobuf", ""},
		{endpoint + " OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf OTEL_EXPORTER_OTLP_METRICS_PROTOCOL=GRPC", "grpc", ""},
		{endpoint + " OTEL_METRICS_EXPORTER=OTLP", "http/protobuf", ""},
		{endpoint + " OTEL_METRICS_EXPORTER=prometheus,otlp", "http/protobuf", ""},
		{endpoint + " OTEL_METRICS_EXPORTER=otpl", "http/protobuf", `"otpl", which is ignored`},
		{endpoint + " OTEL_METRICS_EXPORTER=None", "", ""},
		{endpoint + " OTEL_METRICS_EXPORTER=console", "", "does not have"},
		{endpoint + " OTEL_SDK_DISABLED=TRUE", "", ""},
		{endpoint + " OTEL_SDK_DISABLED=1", "http/protobuf", "counts as false"},
		{endpoint + " OTEL_EXPORTER_OTLP_PROTOCOL=http/json", "http/protobuf", "sent as http/protobuf"},
		{endpoint + " OTEL_EXPORTER_OTLP_PROTOCOL=grpc OTEL_EXPORTER_OTLP_METRICS_PROTOCOL=udp", "grpc", `"udp", which is ignored`},
	} {
		t.Run(c.env, func(t *testing.T) {
			for setting := range strings.FieldsSeq(c.env) {
				name, value, _ := strings.Cut(setting, "=")
				t.Setenv(name, value)
			}
			var o OTLP
			got := o.protocolFor("METRICS")
			if warned := errors.Join(o.Warnings()...); got != c.protocol || (warned == nil) != (c.warning == "") || !strings.Contains(fmt.Sprint(warned), c.warning) {
				t.Errorf("got %q and the warning %v, want %q and %q", got, warned, c.protocol, c.warning)
			}
		})
	}
}

func TestMistakesInTheEnvironmentStillExport(t *testing.T) {
	bodies := make(chan string, 8)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
	}))
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "k8s.pod.name=llm-0,")
	o, err := StartOTLP(t.Context(), newMetrics(t, Options{}), "pod", "v")
	if err != nil || len(o.Warnings()) != 2 {
		t.Fatalf("%v, with the warnings %v", err, o.Warnings())
	}
	_, span := o.Tracer().Start(t.Context(), "request")
	span.End()
	if err := o.Shutdown(context.Background()); err != nil || len(bodies) != 2 {
		t.Fatalf("%d exports, %v", len(bodies), err)
	}
	for range 2 {
		if body := <-bodies; !strings.Contains(body, "llm-0") {
			t.Errorf("the well-formed attribute is missing from %q", body)
		}
	}
}
