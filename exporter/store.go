package exporter

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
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
	// process holds the metrics of the process and the runtime, which are not in the catalogue.
	process  *prometheus.Registry
	families map[string]*family
	sorted   []*family // by name
	created  time.Time

	mu      sync.Mutex
	readers []func(Report)
}

// NewStore returns a store with every metric of the catalogue, and no series yet.
func NewStore(options Options) (*Store, error) {
	s := &Store{process: prometheus.NewRegistry(), families: map[string]*family{}, created: time.Now()}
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
		if s.families[m.Name] = nil; m.minimal || !options.Minimal {
			s.families[m.Name] = newFamily(m, options)
			s.sorted = append(s.sorted, s.families[m.Name])
		}
	}
	for name := range unused {
		return nil, fmt.Errorf("there is no histogram named %q", name)
	}
	slices.SortFunc(s.sorted, func(a, b *family) int { return strings.Compare(a.Name, b.Name) })
	s.process.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), runtimeCollector{})
	return s, nil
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
		f.find(Counter, labels).add(value)
	}
}

// Series is one series of a histogram. The zero Series ignores what it is given.
type Series struct{ observer prometheus.Observer }

// Histogram finds or makes a series.
func (s *Store) Histogram(name string, labels ...string) Series {
	if f := s.family(name); f != nil {
		return Series{f.find(Histogram, labels).histogram}
	}
	return Series{}
}

const exemplarLabel = "trace_id"

// Observe adds a sample, with an exemplar if traceID is not empty.
func (h Series) Observe(value float64, traceID string) {
	switch {
	case h.observer == nil:
	case traceID == "":
		h.observer.Observe(value)
	default:
		h.observer.(prometheus.ExemplarObserver).ObserveWithExemplar(value, prometheus.Labels{exemplarLabel: traceID})
	}
}

// Forget removes every series that has the given value for a label.
func (s *Store) Forget(label, value string) { s.ForgetMatching(map[string]string{label: value}) }

// ForgetMatching removes every series that has all of the given labels and values.
func (s *Store) ForgetMatching(match map[string]string) {
	for _, f := range s.sorted {
		f.forget(match)
	}
}

// Report gives the present value of a gauge, or of a counter that is kept elsewhere.
type Report func(name string, value float64, labels ...string)

// OnRead has read called at each scrape and export. A series that it does not report is absent.
// A report may rest, so read must hold no lock across one.
func (s *Store) OnRead(read func(Report)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readers = append(s.readers, read)
}
