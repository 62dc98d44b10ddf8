package metrics

import (
	"fmt"
	"slices"

	"github.com/tokenpace/tokenpace/exporter"
)

// binder makes handles. It panics where one does not fit the catalogue, so that
// a wrong name, kind or number of labels fails every test and never a request.
type binder struct {
	store     *exporter.Store
	catalogue []exporter.Metric
}

type handle struct {
	store *exporter.Store
	name  string
}

type (
	counter   handle
	histogram handle
	// gauge is a value that is read at each scrape: a gauge, or a counter that is kept elsewhere.
	gauge handle
)

// bind takes the number of labels that a caller gives: the store adds the provider.
func (b binder) bind(name string, labels int, kinds ...exporter.Kind) handle {
	fits := func(m exporter.Metric) bool {
		own := slices.DeleteFunc(slices.Clone(m.Labels), func(label string) bool { return label == providerLabel })
		return m.Name == name && slices.Contains(kinds, m.Kind) && len(own) == labels
	}
	if !slices.ContainsFunc(b.catalogue, fits) {
		panic(fmt.Sprintf("metrics: the catalogue has no %s named %s with %d labels", kinds[0], name, labels))
	}
	return handle{b.store, name}
}

func (b binder) counter(name string, labels int) counter {
	return counter(b.bind(name, labels, exporter.Counter))
}

func (b binder) histogram(name string, labels int) histogram {
	return histogram(b.bind(name, labels, exporter.Histogram))
}

func (b binder) gauge(name string, labels int) gauge {
	return gauge(b.bind(name, labels, exporter.Gauge, exporter.Counter))
}

func (c counter) add(value float64, labels ...string) { c.store.Add(c.name, value, labels...) }

func (h histogram) series(labels ...string) exporter.Series {
	return h.store.Histogram(h.name, labels...)
}

// Counter is a counter without labels.
type Counter struct{ counter }

// Add raises it. Adding 0 makes it appear, so that its first increase shows in a rate.
func (c Counter) Add(value float64) { c.add(value) }

// CounterBy is a counter with one label.
type CounterBy struct{ counter }

// Add raises one series. Adding 0 makes it appear, so that its first increase shows in a rate.
func (c CounterBy) Add(value float64, label string) { c.add(value, label) }

// Gauge is a gauge without labels.
type Gauge struct{ gauge }

// Reading is one scrape or export, to which gauges are given. One that is not given is absent.
type Reading struct {
	set    *Set
	report exporter.Report
	// replica is the instance label's value, where there is that label.
	replica []string
}

// Of gives a reading for the verdicts and engine gauges of one replica.
func (r Reading) Of(instance string) Reading {
	if r.set.replicas {
		r.replica = []string{instance}
	}
	return r
}

// Set gives a gauge its value.
func (r Reading) Set(g Gauge, value float64) { r.give(g.gauge, value) }

// SetIf gives a gauge 1 or 0.
func (r Reading) SetIf(g Gauge, condition bool) { r.give(g.gauge, oneIf(condition)) }

func (r Reading) give(g gauge, value float64, labels ...string) {
	r.report(g.name, value, append(labels, r.replica...)...)
}

func (r Reading) giveKnown(g gauge, value *float64, labels ...string) {
	if value != nil {
		r.give(g, *value, labels...)
	}
}
