package promquery

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/tokenpace/tokenpace/exporter/labels"
	"github.com/tokenpace/tokenpace/internal/engine"
)

// sameScrape is how far apart, in milliseconds, the samples of one scrape may be stamped. Prometheus gives them all one time.
const sameScrape = 1000

// source is the series of one scrape target within a piece. Several sources may have the same instance.
type source struct {
	instance, hardware string
	version            engine.Version
	// labels are those that the scraper added, and key their text.
	labels model.LabelSet
	key    string
	// gauge is the name of its series of running requests.
	gauge model.LabelValue
	// times are those of its scrapes.
	times   []model.Time
	columns []column
}

// column is one figure's samples that have not been read yet.
type column struct {
	series  []engine.Series
	samples []model.SamplePair
}

// sourcesOf sorts series by the target that they came from. A target is known by its gauge of running requests.
func (c *Client) sourcesOf(matrix model.Matrix) []*source {
	type found struct {
		labels  model.LabelSet
		columns []column
	}
	var all []found
	var sources []*source
	byInstance := map[string][]*source{}
	for _, stream := range matrix {
		columns := columnsOf(stream)
		if len(columns) == 0 {
			continue
		}
		set := model.LabelSet(stream.Metric)
		all = append(all, found{set, columns})
		if !columns[0].series[0].IsTelltale() || c.selector.needsModel && set["model_name"] == "" {
			continue
		}
		target := set.Clone()
		maps.DeleteFunc(target, func(name model.LabelName, _ model.LabelValue) bool {
			return name == model.MetricNameLabel ||
				engine.IsOwnLabel(string(name)) && !slices.Contains(c.options.ReplicaLabels, string(name))
		})
		instance := c.instanceOf(set)
		i := slices.IndexFunc(byInstance[instance], func(s *source) bool { return s.labels.Equal(target) })
		if i < 0 {
			s := &source{instance: instance, hardware: joinLabels(set, c.options.HardwareLabels), labels: target, key: target.String()}
			s.gauge, s.version = set[model.MetricNameLabel], c.versionOf(set)
			i = len(byInstance[instance])
			byInstance[instance] = append(byInstance[instance], s)
			sources = append(sources, s)
		}
		s := byInstance[instance][i]
		for _, sample := range columns[0].samples {
			s.times = append(s.times, sample.Timestamp)
		}
	}
	for _, f := range all {
		if s := closest(byInstance[c.instanceOf(f.labels)], f.labels); s != nil {
			s.columns = append(s.columns, f.columns...)
		}
	}
	for _, s := range sources {
		slices.Sort(s.times)
		s.times = slices.Compact(s.times)
	}
	return sources
}

func columnsOf(stream *model.SampleStream) (columns []column) {
	of := make(engine.Labels, len(stream.Metric))
	for name, value := range stream.Metric {
		of[string(name)] = string(value)
	}
	name := of[model.MetricNameLabel]
	columns = append(columns, column{engine.Identify(name, of), stream.Values})
	if len(stream.Histograms) > 0 {
		var sum, count column
		sum.series, count.series = engine.IdentifyNative(name, of)
		for _, h := range stream.Histograms {
			sum.samples = append(sum.samples, model.SamplePair{Timestamp: h.Timestamp, Value: model.SampleValue(h.Histogram.Sum)})
			count.samples = append(count.samples, model.SamplePair{Timestamp: h.Timestamp, Value: model.SampleValue(h.Histogram.Count)})
		}
		columns = append(columns, sum, count)
	}
	return slices.DeleteFunc(columns, func(c column) bool { return len(c.series) == 0 || len(c.samples) == 0 })
}

// closest picks, of an instance's sources, the one with the most labels that a series also has.
func closest(sources []*source, series model.LabelSet) (best *source) {
	if len(sources) == 1 {
		return sources[0]
	}
	for _, s := range sources {
		if len(differing(s.labels, series)) == 0 && (best == nil || len(s.labels) > len(best.labels)) {
			best = s
		}
	}
	return best
}

// differing lists the labels of a set that another has not, or has with another value.
func differing(set, other model.LabelSet) (names []string) {
	for name, value := range set {
		if other[name] != value {
			names = append(names, string(name))
		}
	}
	return names
}

func (c *Client) instanceOf(set model.LabelSet) string {
	if named := joinLabels(set, c.options.ReplicaLabels); named != "" {
		return named
	}
	target := labels.Clean(string(cmp.Or(set["instance"], set["pod"], set["job"], "unnamed")))
	if replica := joinLabels(set, engine.ReplicaLabels()); replica != "" {
		return target + "/" + replica
	}
	return target
}

func joinLabels(set model.LabelSet, names []string) string {
	var values []string
	for _, name := range names {
		if value := set[model.LabelName(name)]; value != "" {
			values = append(values, string(value))
		}
	}
	return labels.Clean(strings.Join(values, "/"))
}

// fill puts on a page each column's sample of the scrape at a time, and counts them. Times must not go back.
func (s *source) fill(page *engine.Page, at model.Time) (count int) {
	distance := func(sample model.SamplePair) model.Time { return max(sample.Timestamp-at, at-sample.Timestamp) }
	for i := range s.columns {
		c := &s.columns[i]
		for len(c.samples) > 1 && distance(c.samples[1]) <= distance(c.samples[0]) {
			c.samples = c.samples[1:]
		}
		if distance(c.samples[0]) < sameScrape {
			count++
			for j := range c.series {
				page.Add(&c.series[j], float64(c.samples[0].Value))
			}
		}
	}
	return count
}
