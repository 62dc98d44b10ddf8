package e2e

import (
	"bytes"
	"fmt"
	"math"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/e2e/testmodel"
	"github.com/tokenpace/tokenpace/exporter"
	"github.com/tokenpace/tokenpace/internal/request"
)

// What Prometheus stores must be what the request log says, bucket by bucket.
func TestPrometheusStoresTrueHistograms(t *testing.T) {
	t.Parallel()
	const requests = 12
	s := harness.Serve(t, harness.LlamaServer(t).URL)
	classic := harness.StartPrometheus(t, harness.ScrapeConfig(s.WebURL))
	native := startNativePrometheus(t, s)
	for i := range requests {
		harness.Chat{Prompt: testmodel.Prompt(5+15*i, uint64(i)), MaxTokens: 10 + i}.To(s.URL).OK(t)
	}
	records := wantOutcomes(t, s, slices.Repeat([]request.Outcome{request.OK}, requests)...)

	for name, field := range map[string]func(request.Record) *float64{
		"gen_ai_server_time_to_first_token_seconds":   func(r request.Record) *float64 { return r.TTFT },
		"gen_ai_server_time_per_output_token_seconds": func(r request.Record) *float64 { return r.TPOT },
		"gen_ai_server_request_duration_seconds":      func(r request.Record) *float64 { return &r.Duration },
	} {
		var samples []float64
		var sum float64
		for _, r := range records {
			if value := field(r); value != nil {
				samples, sum = append(samples, *value), sum+*value
			}
		}
		slices.Sort(samples)
		const labels = `{gen_ai_request_model="tiny",gen_ai_operation_name="chat",gen_ai_provider_name="self_hosted"}`
		classic.AwaitQuery(fmt.Sprintf("%s_count%s == %d", name, labels, len(samples)))
		wantSeconds(t, name+"_sum", &classic.AwaitQuery(name + "_sum" + labels)[0].Value, sum, 1e-6)
		for _, bucket := range classic.AwaitQuery(name + "_bucket" + labels) {
			bound, err := strconv.ParseFloat(bucket.Labels["le"], 64)
			harness.Check(t, err)
			if want, _ := slices.BinarySearch(samples, math.Nextafter(bound, math.Inf(1))); bucket.Value != float64(want) {
				t.Errorf("%s has %v samples up to %v; the log has %d of %v", name, bucket.Value, bound, want, samples)
			}
		}

		native.AwaitQuery(fmt.Sprintf("histogram_count(%s%s) == %d", name, labels, len(samples)))
		rank := len(samples) / 2
		quantile := fmt.Sprintf("histogram_quantile(%v, %s%s)", (float64(rank)+.5)/float64(len(samples)), name, labels)
		wantSeconds(t, "the native median of "+name, &native.AwaitQuery(quantile)[0].Value, samples[rank], .1*samples[rank])
	}
}

func startNativePrometheus(t *testing.T, s *harness.Sidecar) *harness.Prometheus {
	config := harness.ScrapeConfig(s.WebURL)
	if version, _ := harness.Run(t, harness.Command{Name: "prometheus", Args: []string{"--version"}}); strings.Contains(version, "version 2.") {
		return harness.StartPrometheus(t, config, "--enable-feature=native-histograms")
	}
	return harness.StartPrometheus(t, config+"    scrape_native_histograms: true\n")
}

func TestScrapePassesPromtool(t *testing.T) {
	t.Parallel()
	upstream := harness.StartUpstream(t, harness.ByModel(map[string]harness.Script{
		"":     harness.Completion(40, time.Millisecond),
		"busy": {harness.Refuse(http.StatusTooManyRequests, "slow down")},
	}))
	for _, profile := range []string{"full", "minimal"} {
		s := harness.Serve(t, upstream.URL, "--metrics.profile", profile, "--label", "tenant=X-Tenant")
		harness.Chat{Header: http.Header{"X-Tenant": {"a \"quoted\" \\ \xff"}}}.To(s.URL).OK(t)
		harness.Chat{Model: "line\nbreak " + strings.Repeat("模型", 200)}.To(s.URL).OK(t)
		harness.Chat{Model: "busy"}.To(s.URL).Expect(t, http.StatusTooManyRequests)
		wantOutcomes(t, s, request.OK, request.OK, request.Throttled)

		page := harness.Get(t, s.WebURL+"/metrics")
		stdin, err := os.Open(harness.WriteFile(t, "metrics.txt", string(page)))
		harness.Check(t, err)
		output, code := harness.Run(t, harness.Command{Name: "promtool", Args: []string{"check", "metrics"}, Stdin: stdin})
		_ = stdin.Close()
		if code != 0 {
			t.Errorf("promtool, on the %s profile:\n%s", profile, output)
		}
		for line := range bytes.Lines(page) {
			var name, kind string
			if n, _ := fmt.Sscanf(string(line), "# TYPE %s %s", &name, &kind); n != 2 || strings.HasPrefix(name, "go_") || strings.HasPrefix(name, "process_") {
				continue
			}
			if !slices.ContainsFunc(exporter.Catalogue(), func(m exporter.Metric) bool {
				return m.Name == name && string(m.Kind) == kind && (profile == "full" || m.InMinimalProfile())
			}) {
				t.Errorf("the catalogue has no %s %s for the %s profile", kind, name, profile)
			}
		}
	}
}
