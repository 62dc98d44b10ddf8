package exporter

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Native buckets are about 9% wide, and widen rather than pass this number.
const (
	nativeFactor     = 1.1
	maxNativeBuckets = 160
)

// family is the series of one metric. Unlike client_golang's vectors it keeps
// them in order, so that they can be read a few at a time and need no sorting.
type family struct {
	Metric
	// names are those of all labels, in order of name, and given those that a caller gives, in the caller's order.
	names, given []string
	provider     string

	mu     sync.RWMutex
	byKey  map[string]*series
	sorted []*series // by values
}

type series struct {
	key string
	// values go with the family's names.
	values    []string
	created   *timestamppb.Timestamp // of a counter
	bits      atomic.Uint64          // of the float64 that a counter or a gauge has
	histogram prometheus.Histogram
}

func newFamily(m Metric, options Options) *family {
	labels := slices.Clone(m.Labels)
	if m.HeaderLabels {
		labels = append(labels, options.HeaderLabels...)
	}
	if m.perReplica && options.Replicas {
		labels = append(labels, instanceLabel)
	}
	f := &family{Metric: m, names: slices.Sorted(slices.Values(labels)), provider: options.Provider, byKey: map[string]*series{}}
	f.given = slices.DeleteFunc(labels, func(name string) bool { return name == providerLabel })
	return f
}

// newSeries panics on a caller's mistake, as client_golang does.
func (f *family) newSeries(labels []string) *series {
	if len(labels) != len(f.given) || slices.ContainsFunc(labels, func(value string) bool { return !utf8.ValidString(value) }) {
		panic(fmt.Sprintf("exporter: %s takes %d label values of valid UTF-8", f.Name, len(f.given)))
	}
	s := &series{values: make([]string, len(f.names))}
	for i, name := range f.names {
		if s.values[i] = f.provider; name != providerLabel {
			s.values[i] = labels[slices.Index(f.given, name)]
		}
	}
	return s
}

// find gives a series, and makes it if it is not there.
func (f *family) find(kind Kind, labels []string) *series {
	if kind != f.Kind {
		panic(fmt.Sprintf("exporter: %s is no %s", f.Name, kind))
	}
	key := make([]byte, 0, 256)
	for _, value := range labels {
		key = append(append(key, value...), 0xff) // in no UTF-8
	}
	f.mu.RLock()
	s := f.byKey[string(key)]
	f.mu.RUnlock()
	if s != nil {
		return s
	}
	s = f.newSeries(labels)
	if s.key = string(key); kind == Counter {
		s.created = timestamppb.Now()
	} else {
		s.histogram = prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: f.Name, Buckets: f.Buckets, NativeHistogramBucketFactor: nativeFactor, NativeHistogramMaxBucketNumber: maxNativeBuckets,
		})
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	place, found := slices.BinarySearchFunc(f.sorted, s, compareSeries)
	if !found {
		f.byKey[s.key], f.sorted = s, slices.Insert(f.sorted, place, s)
	}
	return f.sorted[place]
}

func compareSeries(a, b *series) int { return slices.CompareFunc(a.values, b.values, strings.Compare) }

func (f *family) forget(match map[string]string) {
	wanted := make([]*string, len(f.names))
	for name, value := range match {
		i := slices.Index(f.names, name)
		if i < 0 {
			return
		}
		wanted[i] = &value
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sorted = slices.DeleteFunc(f.sorted, func(s *series) bool {
		matches := slices.EqualFunc(wanted, s.values, func(want *string, value string) bool { return want == nil || *want == value })
		if matches {
			delete(f.byKey, s.key)
		}
		return matches
	})
}

// appendAfter appends at most limit series that come after last, which is nil at the start.
func (f *family) appendAfter(to []*series, last *series, limit int) []*series {
	f.mu.RLock()
	defer f.mu.RUnlock()
	from, found := 0, false
	if last != nil {
		if from, found = slices.BinarySearchFunc(f.sorted, last, compareSeries); found {
			from++
		}
	}
	return append(to, f.sorted[from:min(from+limit, len(f.sorted))]...)
}

func (s *series) value() float64 { return math.Float64frombits(s.bits.Load()) }

func (s *series) add(value float64) {
	if value < 0 {
		panic("exporter: a counter cannot fall")
	}
	for value != 0 {
		if old := s.bits.Load(); s.bits.CompareAndSwap(old, math.Float64bits(math.Float64frombits(old)+value)) {
			return
		}
	}
}
