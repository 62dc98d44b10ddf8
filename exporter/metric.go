// Package exporter holds tokenpace's metrics and spans, and its outputs:
// Prometheus, OTLP and the request log.
package exporter

// Kind is the type of a metric.
type Kind string

// The kinds of metric.
const (
	KindCounter   Kind = "counter"
	KindGauge     Kind = "gauge"
	KindHistogram Kind = "histogram"
)

// Metric defines one metric for every output.
type Metric struct {
	// Name is the Prometheus name.
	Name string
	// OTLPName and Unit are its OpenTelemetry twin.
	OTLPName string
	Unit     string
	Kind     Kind
	Help     string
	// Labels are Prometheus label names.
	Labels []string
	// HeaderLabels says that labels taken from request headers follow Labels.
	HeaderLabels bool
	// Buckets are the classic upper bounds. A histogram without any still has
	// its sum, its count and native buckets.
	Buckets []float64

	// perReplica says that a process with several replicas adds the instance label.
	perReplica     bool
	minimal        bool
	minimalBuckets []float64
}

// InMinimalProfile says whether the minimal profile keeps the metric.
func (m Metric) InMinimalProfile() bool { return m.minimal }
