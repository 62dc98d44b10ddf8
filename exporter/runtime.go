package exporter

import (
	"runtime/metrics"

	"github.com/prometheus/client_golang/prometheus"
)

// runtimeCollector gives the two Go metrics that show a leak. The stock
// collector has thirty more, and stops the world to read them, which would
// put a gap into every stream at each scrape.
type runtimeCollector struct{}

func (runtimeCollector) Describe(chan<- *prometheus.Desc) {}

func (runtimeCollector) Collect(out chan<- prometheus.Metric) {
	for _, gauge := range [...]struct{ name, help, source string }{
		{"go_goroutines", "Number of goroutines that currently exist.", "/sched/goroutines:goroutines"},
		{"go_gc_heap_live_bytes", "Heap memory that the last garbage collection found in use.", "/gc/heap/live:bytes"},
	} {
		sample := []metrics.Sample{{Name: gauge.source}}
		metrics.Read(sample)
		desc := prometheus.NewDesc(gauge.name, gauge.help, nil, nil)
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(sample[0].Value.Uint64()))
	}
}
