package exporter

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"google.golang.org/protobuf/proto"
)

const stalled = "tokenpace_stalled_streams"

// twins gives a store and a stock registry with the same series, more of each kind than one batch holds.
func twins(t *testing.T) (*Store, http.Handler) {
	s, registry := newStore(t, Options{}), prometheus.NewRegistry()
	opts := func(name string) prometheus.Opts {
		return prometheus.Opts{Name: name, Help: s.families[name].Help, ConstLabels: prometheus.Labels{providerLabel: "p"}}
	}
	counters := prometheus.NewCounterVec(prometheus.CounterOpts(opts(requests)), s.families[requests].given)
	gauges := prometheus.NewGaugeVec(prometheus.GaugeOpts(opts(stalled)), s.families[stalled].given)
	histograms := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: ttft, Help: opts(ttft).Help, ConstLabels: opts(ttft).ConstLabels, Buckets: s.families[ttft].Buckets,
		NativeHistogramBucketFactor: nativeFactor, NativeHistogramMaxBucketNumber: maxNativeBuckets,
	}, s.families[ttft].given)
	registry.MustRegister(counters, gauges, histograms)
	for i := range 101 {
		model, value := fmt.Sprint("m\"\n#é\\", i*37%101), float64(i)/7
		s.Add(requests, value, model, "chat", "ok")
		counters.WithLabelValues(model, "chat", "ok").Add(value)
		s.Histogram(ttft, model, "chat").Observe(value, "")
		histograms.WithLabelValues(model, "chat").Observe(value)
		s.OnRead(func(report Report) { report(stalled, value, model, "") })
		gauges.WithLabelValues(model, "").Set(value)
	}
	return s, promhttp.HandlerFor(registry, promhttp.HandlerOpts{EnableOpenMetrics: true})
}

// withoutProcess gives a page as text, less the process's own metrics and the times of creation.
func withoutProcess(t *testing.T, handler http.Handler, accept string) (contentType, text string) {
	recorder, req := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/metrics", nil)
	req.Header.Set("Accept", accept)
	handler.ServeHTTP(recorder, req)
	var kept strings.Builder
	if format := expfmt.ResponseFormat(recorder.Header()); format.FormatType() == expfmt.TypeProtoDelim {
		var f dto.MetricFamily
		for decoder := expfmt.NewDecoder(recorder.Body, format); decoder.Decode(&f) == nil; {
			for _, m := range f.GetMetric() {
				if m.Counter != nil {
					m.Counter.CreatedTimestamp = nil
				} else if m.Histogram != nil {
					m.Histogram.CreatedTimestamp = nil
				}
			}
			encoded, err := proto.Marshal(&f)
			if err != nil {
				t.Fatal(err)
			}
			if !isProcess(f.GetName()) {
				fmt.Fprintf(&kept, "%q\n", encoded)
			}
		}
	}
	for line := range strings.Lines(recorder.Body.String()) {
		if !isProcess(strings.TrimPrefix(strings.TrimPrefix(line, "# HELP "), "# TYPE ")) {
			kept.WriteString(line)
		}
	}
	return recorder.Header().Get("Content-Type"), kept.String()
}

func isProcess(name string) bool {
	return strings.HasPrefix(name, "go_") || strings.HasPrefix(name, "process_")
}

func TestAScrapeEqualsThatOfTheStockHandler(t *testing.T) {
	s, stock := twins(t)
	for _, accept := range []string{
		"", "text/html", "text/plain;version=0.0.4", "application/openmetrics-text", "application/openmetrics-text;version=1.0.0;escaping=allow-utf-8",
		"application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited;q=0.6,text/plain;q=0.3",
	} {
		gotType, got := withoutProcess(t, s.Handler(), accept)
		wantType, want := withoutProcess(t, stock, accept)
		if gotType != wantType || got != want || len(want) < 10000 {
			t.Errorf("for %q, got %s:\n%.600s\nwant %s:\n%.600s", accept, gotType, got, wantType, want)
		}
	}
}

func TestOTLPJoinsTheBatchesOfAFamily(t *testing.T) {
	s, _ := twins(t)
	p := &producer{store: s, temporality: metricdata.CumulativeTemporality}
	sum, _ := produced[metricdata.Sum[float64]](t, p, "tokenpace.requests")
	gauge, _ := produced[metricdata.Gauge[float64]](t, p, "tokenpace.stalled_streams")
	histogram, _ := produced[metricdata.Histogram[float64]](t, p, "gen_ai.server.time_to_first_token")
	if len(sum.DataPoints) != 101 || len(gauge.DataPoints) != 101 || len(histogram.DataPoints) != 101 {
		t.Errorf("got %d, %d and %d points", len(sum.DataPoints), len(gauge.DataPoints), len(histogram.DataPoints))
	}
}

// Requests go on while a scraper is slow, and the series that stay are each shown once.
func TestSeriesCanComeAndGoDuringAScrape(t *testing.T) {
	s, _ := twins(t)
	seen := map[string]int{}
	_ = s.walk(func(f *family, batch *dto.MetricFamily) error {
		if f.Name == requests {
			var model string
			for _, m := range batch.GetMetric() {
				model = m.GetLabel()[2].GetValue()
				seen[model]++
			}
			s.Forget(modelLabel, model)
			s.Add(requests, 1, fmt.Sprint("a", len(seen)), "chat", "ok")
		}
		return nil
	})
	for model, times := range seen {
		if times != 1 || len(seen) != 101 {
			t.Fatalf("%q was shown %d times, among %d", model, times, len(seen))
		}
	}
}
