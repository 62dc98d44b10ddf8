package collector

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/exporter"
)

// values maps a series, written with Prometheus names, to its value.
type values map[string]float64

func (v values) add(name string, labels map[string]string, value float64) {
	if le, ok := labels["le"]; ok {
		bound, _ := strconv.ParseFloat(le, 64)
		labels["le"] = fmt.Sprint(bound)
	}
	for label, text := range labels {
		if text == "" { // to Prometheus, the same as no label
			delete(labels, label)
		}
	}
	v[fmt.Sprint(name, labels)] = value
}

func promLabels(attributes pcommon.Map) map[string]string {
	labels := map[string]string{}
	for key, value := range attributes.All() {
		labels[strings.ReplaceAll(key, ".", "_")] = value.AsString()
	}
	return labels
}

// addOTLP writes a metric out as a scrape would show it.
func (v values) addOTLP(name string, metric pmetric.Metric) {
	numbers := func(points pmetric.NumberDataPointSlice) {
		for _, point := range points.All() {
			v.add(name, promLabels(point.Attributes()), point.DoubleValue()+float64(point.IntValue()))
		}
	}
	switch metric.Type() {
	case pmetric.MetricTypeGauge:
		numbers(metric.Gauge().DataPoints())
	case pmetric.MetricTypeSum:
		numbers(metric.Sum().DataPoints())
	case pmetric.MetricTypeHistogram:
		for _, point := range metric.Histogram().DataPoints().All() {
			v.add(name+"_count", promLabels(point.Attributes()), float64(point.Count()))
			v.add(name+"_sum", promLabels(point.Attributes()), point.Sum())
			bounds := append(point.ExplicitBounds().AsRaw(), math.Inf(1))
			var below uint64
			for i, count := range point.BucketCounts().All() {
				below += count
				labels := promLabels(point.Attributes())
				labels["le"] = fmt.Sprint(bounds[i])
				v.add(name+"_bucket", labels, float64(below))
			}
		}
	}
}

// differences compares every metric of the catalogue in a scrape and in an export.
func differences(scrape harness.Metrics, export map[string]pmetric.Metric) (problems []error) {
	scraped, exported := values{}, values{}
	for _, definition := range exporter.Catalogue() {
		for _, suffix := range []string{"", "_count", "_sum", "_bucket"} {
			for _, series := range scrape.Select(definition.Name + suffix) {
				scraped.add(series.Name, series.Labels, series.Value)
			}
		}
		if metric, ok := export[definition.OTLPName]; ok {
			exported.addOTLP(definition.Name, metric)
			if metric.Unit() != definition.Unit {
				problems = append(problems, fmt.Errorf("%s has the unit %q, want %q", metric.Name(), metric.Unit(), definition.Unit))
			}
		}
	}
	for series, want := range scraped {
		if got, ok := exported[series]; !ok || got != want {
			problems = append(problems, fmt.Errorf("%s is %v in the scrape and %v (present: %v) in OTLP", series, want, got, ok))
		}
		delete(exported, series)
	}
	for series := range exported {
		problems = append(problems, fmt.Errorf("%s is only in OTLP", series))
	}
	return problems
}

func TestOTLPHasTheValuesOfTheScrape(t *testing.T) {
	overEachProtocol(t, func(t *testing.T, c *collector) {
		upstream := harness.StartUpstream(t, harness.ByModel(map[string]harness.Script{
			"": harness.Completion(20, 2*time.Millisecond), "busy": {harness.Refuse(http.StatusTooManyRequests, "slow down")},
		}))
		s := c.serve(t, upstream.URL, "TOKENPACE_LABEL=tenant=X-Tenant", "OTEL_SERVICE_NAME=llm-sidecar", "OTEL_RESOURCE_ATTRIBUTES=k8s.pod.name=llm-0")
		for _, tenant := range []string{"red", "blue", "not UTF-8: \xff"} {
			harness.Chat{Header: http.Header{"X-Tenant": {tenant}}}.To(s.URL).OK(t)
		}
		harness.Chat{Model: strings.Repeat("模型", 200)}.To(s.URL).OK(t)
		harness.Chat{Model: "busy"}.To(s.URL).Expect(t, http.StatusTooManyRequests)
		s.AwaitSum(5, "tokenpace_requests_total")
		s.AwaitSum(5, "gen_ai_server_request_duration_seconds_count")

		s.Await(func() error {
			problems := differences(s.Scrape(), c.latest())
			return errors.Join(problems[:min(len(problems), 10)]...)
		})
		attributes := c.latest()["gen_ai.server.time_to_first_token"].Histogram().DataPoints().At(0).Attributes().AsRaw()
		if attributes["gen_ai.operation.name"] != "chat" || attributes["gen_ai.provider.name"] != "self_hosted" || attributes["gen_ai.request.model"] == nil {
			t.Errorf("TTFT has the attributes %v", attributes)
		}
		resource := c.metrics.AllMetrics()[0].ResourceMetrics().At(0).Resource().Attributes().AsRaw()
		if resource["service.name"] != "llm-sidecar" || resource["k8s.pod.name"] != "llm-0" {
			t.Errorf("the resource is %v", resource)
		}
	})
}

func TestOTLPForgetsExpiredSeries(t *testing.T) {
	overEachProtocol(t, func(t *testing.T, c *collector) {
		s := c.serve(t, harness.StartUpstream(t, harness.Completion(3, 0)).URL, "TOKENPACE_METRICS_SERIES_TTL=2s")
		hasModel := func() bool {
			exported := values{}
			for name, metric := range c.latest() {
				exported.addOTLP(name, metric)
			}
			return strings.Contains(fmt.Sprint(exported), "gen_ai_request_model:tiny")
		}
		s.Await(func() error {
			harness.Chat{}.To(s.URL).OK(t)
			return harness.Want(hasModel(), "the model is not exported")
		})
		s.Await(func() error { return harness.Want(!hasModel(), "the model is still exported") })
	})
}
