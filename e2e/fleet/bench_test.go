package fleet_test

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/sim"
)

func record(all scrapes) (recorded []sim.Counters) {
	for _, counters := range all {
		recorded = append(recorded, counters)
	}
	return recorded
}

// BenchmarkHistory audits a day and a week of 20 replicas that were scraped every 30 s.
func BenchmarkHistory(b *testing.B) {
	const day, every = 24 * hour, 30 * second
	var days [][]sim.Counters
	for seed := range uint64(4) {
		days = append(days, record(lives(life{to: day, every: every, seed: seed})))
	}
	var replicas []replica
	for i := range 20 {
		replicas = append(replicas, replica{instance: fmt.Sprintf("10.0.0.%d:8000", i), blocks: "25000", scrapes: func(yield func(time.Duration, sim.Counters) bool) {
			for n := 0; ; n++ {
				counters := days[(i+n/len(days[0]))%len(days)]
				if !yield(time.Duration(n)*every+time.Duration(i)*second, counters[n%len(counters)]) {
					return
				}
			}
		}})
	}
	store := startStore(b)
	fill(b, store, time.Now().Add(-7*day), 7*day, replicas...)
	// Prometheus now moves what it was sent into blocks, which would be timed too.
	harness.Within(b, 5*minute, func() error {
		before := store.CPU()
		time.Sleep(2 * second)
		return harness.Want(store.CPU()-before < 50*time.Millisecond, "Prometheus is still busy")
	})
	for _, since := range []string{"24h", "168h"} {
		b.Run(since, func(b *testing.B) {
			for b.Loop() {
				before := store.CPU()
				report := harness.Start(b, harness.Command{Name: harness.Binary(b), Args: []string{"report", "--prometheus", store.URL, "--since", since, "--json"}})
				cpu, peak := report.AwaitUsage(10 * minute)
				if report.Wait() != 0 || !strings.Contains(report.Output(), "10.0.0.19:8000") {
					b.Fatal("the report failed")
				}
				b.ReportMetric(cpu.Seconds(), "cpu-s")
				b.ReportMetric((store.CPU() - before).Seconds(), "prometheus-cpu-s")
				b.ReportMetric(peak/1e6, "peak-MB")
			}
		})
	}
}

// BenchmarkWatch scrapes 200 pages of vLLM's size every 5 s, while its own metrics are scraped every 15 s.
// The window is short, so that the replicas have their baselines and are compared.
func BenchmarkWatch(b *testing.B) {
	const targets, every, warmUp, measured = 200, 5 * second, 90 * second, 60 * second
	recorded := record(lives(life{to: hour, every: second, seed: 1}))
	start := time.Now()
	var buckets bytes.Buffer
	for i := 0; buckets.Len() < 64*harness.KiB; i++ {
		fmt.Fprintf(&buckets, "vllm:request_params_max_tokens_bucket{engine=\"0\",le=\"%d.0\",model_name=\"meta-llama/Llama-3.1-8B-Instruct\"} 12345.0\n", i)
	}
	args := []string{"--interval", every.String(), "--verdict.window", "10s", "--state-dir", b.TempDir()}
	for i := range targets {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		harness.Check(b, err)
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			var page bytes.Buffer
			recorded[(10*i+int(time.Since(start)/second))%len(recorded)].WritePage(&page, "llama")
			w.Header().Set("Content-Length", strconv.Itoa(page.Len()+buckets.Len()))
			_, _ = w.Write(append(page.Bytes(), buckets.Bytes()...))
		})}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		args = append(args, listener.Addr().String())
	}
	w := harness.Watch(b, args...)
	run := func(length time.Duration) {
		for range length / (15 * second) {
			time.Sleep(15 * second)
			harness.Get(b, w.WebURL+"/metrics")
			harness.Get(b, w.WebURL+"/")
		}
	}
	run(warmUp)
	for b.Loop() {
		before, began := w.CPU(), time.Now()
		run(measured)
		b.ReportMetric(float64(w.CPU()-before)/float64(time.Since(began)), "cores")
		b.ReportMetric(w.Memory().Peak/1e6, "peak-MB")
	}
	if m := w.Scrape(); m.Sum("tokenpace_engine_up") != targets || len(m.Select("tokenpace_peer_ratio")) != targets {
		b.Errorf("%v targets are up, and %d are compared", m.Sum("tokenpace_engine_up"), len(m.Select("tokenpace_peer_ratio")))
	}
}
