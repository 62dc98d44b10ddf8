// Package engine reads inference servers' own metrics under one set of names, and
// turns two readings into the values that the detector takes.
package engine

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// Engine describes the metrics of one kind of server. Each has a file of its own.
type Engine struct {
	Name string
	// Note is what a reader of its verdicts should know, as a sentence.
	Note string
	// rules are in order of preference: of those that give the same figure, only the first on a page counts.
	rules []rule
	// copyOf names the scheduler that a series describes, where several series repeat one scheduler's figures.
	copyOf func(Labels) string
	// derive fills in the figures that take several series.
	derive func(*Reading)

	// decodeAtEnd and promptAtEnd mean that a request's decoding, or its prompt, is counted only when it ends.
	decodeAtEnd, promptAtEnd bool
	// gapPerStep means that Gaps counts a stream's steps, however many tokens each gave.
	gapPerStep bool
	// decodeHoldsPrefill means that DecodeSeconds includes PrefillSeconds.
	decodeHoldsPrefill bool
	// gaugesLinger means that the gauges keep their last values when the engine falls idle.
	gaugesLinger bool
	// waitingHoldsPrefill means that a request counts as waiting until its first token.
	waitingHoldsPrefill bool
	// rounding is the relative error of the counters as printed.
	rounding float64
}

// All lists the engines. Where a page has the metrics of several, the first counts.
func All() []*Engine { return []*Engine{VLLM, SGLang, TensorRTLLM, TGI, LlamaCpp, Dynamo, NIM} }

// Labels are those of one series.
type Labels map[string]string

// rule says which figure a metric gives.
type rule struct {
	name   string
	figure Figure
	// when picks the series that count; nil for all.
	when func(Labels) bool
	// fromLabels gives the value of an info metric.
	fromLabels func(Labels) float64
}

func labelIs(name string, values ...string) func(Labels) bool {
	return func(labels Labels) bool { return slices.Contains(values, labels[name]) }
}

type rankedRule struct {
	*rule
	engine *Engine
	rank   uint8
}

// rulesByName also has each name with an underscore for its colon, as OpenMetrics clients and some collectors write it.
var rulesByName = sync.OnceValue(func() map[string][]rankedRule {
	byName := map[string][]rankedRule{}
	for _, engine := range All() {
		for i := range engine.rules {
			r := &engine.rules[i]
			for spelling, name := range slices.Compact([]string{r.name, strings.ReplaceAll(r.name, ":", "_")}) {
				byName[name] = append(byName[name], rankedRule{r, engine, uint8(ranksPerRule*i + 2*spelling)})
			}
		}
	}
	return byName
})

// ranksPerRule leaves room for two spellings, each as a classic and as a native histogram.
const ranksPerRule = 4

// MetricNames lists every name that is read, with those of the histograms behind _sum and _count.
func MetricNames() []string {
	names := slices.Collect(maps.Keys(rulesByName()))
	for name := range rulesByName() {
		for _, suffix := range []string{"_sum", "_count"} {
			if histogram, ok := strings.CutSuffix(name, suffix); ok {
				names = append(names, histogram)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// TelltaleNames lists the metrics by which engines are found: their gauges of running requests.
func TelltaleNames() []string {
	var names []string
	for _, engine := range All() {
		for _, r := range engine.rules {
			if r.figure == Running {
				names = append(names, r.name)
			}
		}
	}
	return slices.Compact(names)
}

// IsOwnLabel says whether a label tells one engine's gauges apart, rather than one engine from another.
func IsOwnLabel(name string) bool {
	switch name {
	case "model_name", "model", "engine", "engine_type", "priority", "pid":
		return true
	}
	return strings.HasSuffix(name, "_rank")
}
