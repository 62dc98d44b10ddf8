package exporter

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Native buckets are about 9% wide, and widen rather than pass this number.
const (
	nativeFactor     = 1.1
	maxNativeBuckets = 160
)

// Options set up a Store.
type Options struct {
	// Provider is the value of gen_ai_provider_name, which callers leave out of their labels.
	Provider string
	// Minimal keeps only the minimal profile's metrics and buckets.
	Minimal bool
	// Buckets replaces the classic buckets of histograms, by Prometheus name.
	Buckets map[string][]float64
	// HeaderLabels names the labels that come from request headers.
	HeaderLabels []string
	// Replicas adds a last label, instance, to the metrics of a verdict or an engine.
	Replicas bool
}

// Store holds the one set of values that every output shows. Its methods take
// a metric's Prometheus name and its label values in the catalogue's order,
// and do nothing for a metric that the profile leaves out.
type Store struct {
	registry *prometheus.Registry
	families map[string]*family
	created  time.Time

	mu      sync.Mutex
	readers []func(Report)
}

type family struct {
	Metric
	desc       *prometheus.Desc
	counters   *prometheus.CounterVec
	histograms *prometheus.HistogramVec
}

// NewStore returns a store with every metric of the catalogue, and no series yet.
func NewStore(options Options) (*Store, error) {
	s := &Store{registry: prometheus.NewRegistry(), families: map[string]*family{}, created: time.Now()}
	unused := maps.Clone(options.Buckets)
	for _, m := range Catalogue() {
		if options.Minimal {
			m.Buckets = m.minimalBuckets
		}
		if buckets, ok := unused[m.Name]; ok && m.Kind == Histogram {
			if !slices.IsSorted(buckets) || len(slices.Compact(slices.Clone(buckets))) != len(buckets) {
				return nil, fmt.Errorf("the buckets of %s must rise", m.Name)
			}
			m.Buckets, m.minimal = buckets, true
			delete(unused, m.Name)
		}
		s.families[m.Name] = newFamily(m, options)
	}
	for name := range unused {
		return nil, fmt.Errorf("there is no histogram named %q", name)
	}
	s.registry.MustRegister((*collector)(s), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), runtimeCollector{})
	return s, nil
}

// newFamily returns nil for a metric that is left out.
func newFamily(m Metric, options Options) *family {
	if options.Minimal && !m.minimal {
		return nil
	}
	labels := slices.DeleteFunc(slices.Clone(m.Labels), func(name string) bool { return name == providerLabel })
	var fixed prometheus.Labels
	if len(labels) < len(m.Labels) {
		fixed = prometheus.Labels{providerLabel: options.Provider}
	}
	if m.HeaderLabels {
		labels = append(labels, options.HeaderLabels...)
	}
	if m.perReplica && options.Replicas {
		labels = append(labels, instanceLabel)
	}
	f := &family{Metric: m, desc: prometheus.NewDesc(m.Name, m.Help, labels, fixed)}
	switch m.Kind {
	case Counter:
		f.counters = prometheus.NewCounterVec(prometheus.CounterOpts{Name: m.Name, Help: m.Help, ConstLabels: fixed}, labels)
	case Histogram:
		f.histograms = prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: m.Name, Help: m.Help, ConstLabels: fixed, Buckets: m.Buckets,
			NativeHistogramBucketFactor: nativeFactor, NativeHistogramMaxBucketNumber: maxNativeBuckets,
		}, labels)
	}
	return f
}

func (s *Store) family(name string) *family {
	f, known := s.families[name]
	if !known {
		panic("exporter: the catalogue has no metric named " + name)
	}
	return f
}

// Add raises a counter. Adding 0 makes its series appear.
func (s *Store) Add(name string, value float64, labels ...string) {
	if f := s.family(name); f != nil {
		f.counters.WithLabelValues(labels...).Add(value)
	}
}

// Series is one series of a histogram. The zero Series ignores what it is given.
type Series struct{ observer prometheus.Observer }

// Histogram finds or makes a series.
func (s *Store) Histogram(name string, labels ...string) Series {
	if f := s.family(name); f != nil {
		return Series{f.histograms.WithLabelValues(labels...)}
	}
	return Series{}
}

// Observe adds a sample, with an exemplar if traceID is not empty.
func (h Series) Observe(value float64, traceID string) {
	switch {
	case h.observer == nil:
	case traceID == "":
		h.observer.Observe(value)
	default:
		h.observer.(prometheus.ExemplarObserver).ObserveWithExemplar(value, prometheus.Labels{"trace_id": traceID})
	}
}

// Forget removes every series that has the given value for a label.
func (s *Store) Forget(label, value string) { s.ForgetMatching(map[string]string{label: value}) }

// ForgetMatching removes every series that has all of the given labels and values.
func (s *Store) ForgetMatching(match map[string]string) {
	for _, f := range s.families {
		switch {
		case f == nil:
		case f.counters != nil:
			f.counters.DeletePartialMatch(match)
		case f.histograms != nil:
			f.histograms.DeletePartialMatch(match)
		}
	}
}

// Report gives the present value of a gauge, or of a counter that is kept elsewhere.
type Report func(name string, value float64, labels ...string)

// OnRead has read called at each scrape and export. A series that it does not report is absent.
func (s *Store) OnRead(read func(Report)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readers = append(s.readers, read)
}

// Handler serves the store to Prometheus.
func (s *Store) Handler() http.Handler {
	// A scrape is small, and a gzip writer would cost more memory than hundreds of streams.
	return promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{
		EnableOpenMetrics: true, DisableCompression: true, ErrorHandling: promhttp.ContinueOnError,
	})
}

type collector Store

// Describe sends nothing, since a family's series come from a vector or from readers.
func (c *collector) Describe(chan<- *prometheus.Desc) {}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	s := (*Store)(c)
	for _, f := range s.families {
		switch {
		case f == nil:
		case f.counters != nil:
			f.counters.Collect(out)
		case f.histograms != nil:
			f.histograms.Collect(out)
		}
	}
	s.mu.Lock()
	readers := s.readers
	s.mu.Unlock()
	for _, read := range readers {
		read(func(name string, value float64, labels ...string) {
			if f := s.family(name); f != nil {
				out <- prometheus.MustNewConstMetric(f.desc, f.valueType(), value, labels...)
			}
		})
	}
}

func (f *family) valueType() prometheus.ValueType {
	if f.Kind == Counter {
		return prometheus.CounterValue
	}
	return prometheus.GaugeValue
}
