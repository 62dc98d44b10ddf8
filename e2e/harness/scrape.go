package harness

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Series is one line of a scrape or one result of a query.
type Series struct {
	Name   string
	Labels map[string]string
	Value  float64
}

// Metrics is a set of series. A histogram is its _bucket, _sum and _count.
type Metrics []Series

// Scrape reads a page in the Prometheus text format.
func Scrape(t T, url string) Metrics {
	t.Helper()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(Get(t, url)))
	Check(t, err)
	var metrics Metrics
	for _, family := range families {
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{Timestamp: model.TimeFromUnix(time.Now().Unix())}, family)
		Check(t, err)
		metrics = append(metrics, fromVector(samples)...)
	}
	return metrics
}

func fromVector(samples model.Vector) (metrics Metrics) {
	for _, sample := range samples {
		labels := map[string]string{}
		for name, value := range sample.Metric {
			labels[string(name)] = string(value)
		}
		name := labels[model.MetricNameLabel]
		delete(labels, model.MetricNameLabel)
		metrics = append(metrics, Series{name, labels, float64(sample.Value)})
	}
	return metrics
}

// Select keeps the series of one name that have all the labels, each given as "name=value".
func (m Metrics) Select(name string, labels ...string) (selected Metrics) {
	for _, series := range m {
		differs := func(pair string) bool {
			label, value, _ := strings.Cut(pair, "=")
			return series.Labels[label] != value
		}
		if series.Name == name && !slices.ContainsFunc(labels, differs) {
			selected = append(selected, series)
		}
	}
	return selected
}

// Sum adds up the series that Select keeps. It is 0 if there are none.
func (m Metrics) Sum(name string, labels ...string) (sum float64) {
	for _, series := range m.Select(name, labels...) {
		sum += series.Value
	}
	return sum
}

// LabelValues lists the distinct values of a label, sorted.
func (m Metrics) LabelValues(label string) (values []string) {
	for _, series := range m {
		if value, ok := series.Labels[label]; ok {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}
