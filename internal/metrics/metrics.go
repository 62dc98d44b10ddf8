// Package metrics writes tokenpace's figures to the exporter's store, through typed handles.
package metrics

import (
	"github.com/tokenpace/tokenpace/exporter"
	"github.com/tokenpace/tokenpace/internal/buildinfo"
)

const (
	modelLabel    = "gen_ai_request_model"
	providerLabel = "gen_ai_provider_name"
)

// Set is every metric of one process.
type Set struct {
	Store *exporter.Store

	Shed, Starved Counter
	// UpstreamFailures and MeasureFailures go by reason, and ExportFailures by output.
	UpstreamFailures, MeasureFailures, ExportFailures CounterBy
	RoundTrip, ConfigReloaded                         Gauge
	MemoryBudget, MemoryUsed                          Gauge
	// MemoryShed goes by what was given up.
	MemoryShed CounterBy

	replicas                     bool
	build, baselineID, lostLines gauge
	request                      requestMetrics
	verdict                      verdictMetrics
	engine                       engineMetrics
}

// New returns a set with no series yet.
func New(options exporter.Options) (*Set, error) {
	store, err := exporter.NewStore(options)
	if err != nil {
		return nil, err
	}
	b := binder{store, exporter.Catalogue()}
	return &Set{
		Store:            store,
		Shed:             Counter{b.counter("tokenpace_shed_requests_total", 0)},
		Starved:          Counter{b.counter("tokenpace_starved_seconds_total", 0)},
		UpstreamFailures: CounterBy{b.counter("tokenpace_upstream_failures_total", 1)},
		MeasureFailures:  CounterBy{b.counter("tokenpace_measure_failures_total", 1)},
		ExportFailures:   CounterBy{b.counter("tokenpace_export_failures_total", 1)},
		RoundTrip:        Gauge{b.gauge("tokenpace_upstream_round_trip_seconds", 0)},
		ConfigReloaded:   Gauge{b.gauge("tokenpace_config_reload_successful", 0)},
		MemoryBudget:     Gauge{b.gauge("tokenpace_memory_budget_bytes", 0)},
		MemoryUsed:       Gauge{b.gauge("tokenpace_memory_used_bytes", 0)},
		MemoryShed:       CounterBy{b.counter("tokenpace_memory_shed_total", 1)},

		replicas:   options.Replicas,
		build:      b.gauge("tokenpace_build_info", 3),
		baselineID: b.gauge("tokenpace_baseline_info", 1),
		lostLines:  b.gauge("tokenpace_export_failures_total", 1),
		request:    b.requestMetrics(), verdict: b.verdictMetrics(), engine: b.engineMetrics(),
	}, nil
}

// OnRead has read called at each scrape and export.
func (s *Set) OnRead(read func(Reading)) {
	s.Store.OnRead(func(report exporter.Report) { read(Reading{set: s, report: report}) })
}

// ForgetModel removes a model's series.
func (s *Set) ForgetModel(model string) { s.Store.Forget(modelLabel, model) }

// Build reports the version.
func (r Reading) Build() {
	build := buildinfo.Read()
	r.give(r.set.build, 1, build.Version, build.Revision, build.GoVersion)
}

// BaselineID reports the name of a target's hardware and engine.
func (r Reading) BaselineID(id string) { r.give(r.set.baselineID, 1, id) }

// LostLogLines reports the lines that the process's own log has dropped.
func (r Reading) LostLogLines(lines int64) { r.give(r.set.lostLines, float64(lines), "log") }
