package sidecar

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tokenpace/tokenpace/exporter"
	"github.com/tokenpace/tokenpace/internal/baseline"
	"github.com/tokenpace/tokenpace/internal/buildinfo"
	"github.com/tokenpace/tokenpace/internal/drift"
)

// reportGauges gives the values that are read afresh for each scrape and export.
func (s *Sidecar) reportGauges(report exporter.Report) {
	defer s.survivePanic()
	build := buildinfo.Read()
	report("tokenpace_build_info", 1, build.Version, build.Revision, build.GoVersion)
	report("tokenpace_baseline_info", 1, cmp.Or(s.options.BaselineID, baseline.DefaultID))
	if s.configFile != nil {
		report("tokenpace_config_reload_successful", oneIf(!s.configRefused.Load()))
	}
	if lost := s.options.LostLogLines; lost != nil {
		report(exportFailures, float64(lost()), "log")
	}
	if roundTrip := time.Duration(s.roundTrip.Load()); roundTrip > 0 {
		report("tokenpace_upstream_round_trip_seconds", roundTrip.Seconds())
	}
	if s.engine != nil {
		reading, preemptions, up := s.engine.Latest()
		report("tokenpace_engine_up", oneIf(up))
		reportKnown(report, map[string]*float64{
			"tokenpace_engine_running_requests":     reading.Running,
			"tokenpace_engine_waiting_requests":     reading.Waiting,
			"tokenpace_engine_kv_cache_usage_ratio": reading.KVCacheUsage,
			"tokenpace_engine_preemptions_total":    preemptions,
		})
	}
	for key, counts := range s.active.count(time.Now()) {
		report("tokenpace_active_requests", counts.waiting, key.model, key.operation, "waiting")
		report("tokenpace_active_requests", counts.decoding, key.model, key.operation, "decoding")
		report("tokenpace_stalled_streams", counts.stalled, key.model, key.operation)
	}
	for _, status := range s.pipeline.Status() {
		reportVerdict(report, status)
	}
}

func reportVerdict(report exporter.Report, status drift.Status) {
	for _, state := range drift.States() {
		report("tokenpace_capacity_state", oneIf(state == status.State), status.Model, string(state))
	}
	reportKnown(report, map[string]*float64{
		"tokenpace_itl_pace_seconds":          status.Pace,
		"tokenpace_itl_expected_pace_seconds": status.ExpectedPace,
		"tokenpace_itl_baseline_seconds":      status.Baseline,
		"tokenpace_itl_drift_ratio":           status.DriftRatio,
		"tokenpace_itl_unexplained_ratio":     status.UnexplainedRatio,
		"tokenpace_itl_stability_ratio":       status.Stability,
		"tokenpace_queue_pressure_requests":   status.QueuePressure,
		"tokenpace_headroom_streams":          status.Headroom,
		"tokenpace_decode_seconds_total":      &status.DecodeSeconds,
		"tokenpace_decode_tokens_total":       &status.DecodeTokens,
	}, status.Model)
	for hour, pace := range status.Hours {
		if pace != nil {
			report("tokenpace_itl_hourly_pace_seconds", *pace, status.Model, fmt.Sprintf("%02d", hour))
		}
	}
}

func reportKnown(report exporter.Report, values map[string]*float64, labels ...string) {
	for name, value := range values {
		if value != nil {
			report(name, *value, labels...)
		}
	}
}
