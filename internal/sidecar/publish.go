package sidecar

import (
	"encoding/json"
	"slices"

	"github.com/tokenpace/tokenpace/internal/pipeline"
	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/proxy"
)

const (
	exportFailures  = "tokenpace_export_failures_total"
	measureFailures = "tokenpace_measure_failures_total"
)

// declareCounters starts the counters that alerts watch at 0, so that their first increase shows in a rate.
func (s *Sidecar) declareCounters() {
	s.store.Add("tokenpace_starved_seconds_total", 0)
	s.store.Add("tokenpace_shed_requests_total", 0)
	s.store.Add(measureFailures, 0, "panic")
	for _, ending := range []proxy.Ending{proxy.Unreachable, proxy.NoReply} {
		s.store.Add("tokenpace_upstream_failures_total", 0, string(ending))
	}
}

// count feeds the counters, whatever the outcome.
func (s *Sidecar) count(rec *record.Record, model string, tenants []string, objective record.Objective) {
	add := func(name string, value float64, more ...string) {
		s.store.Add(name, value, slices.Concat([]string{model, rec.Operation}, more, tenants)...)
	}
	addTokens := func(name string, tokens *int64, more ...string) {
		if tokens != nil {
			add(name, float64(*tokens), more...)
		}
	}
	for _, outcome := range record.Outcomes() {
		add("tokenpace_requests_total", oneIf(outcome == rec.Outcome), string(outcome))
	}
	addTokens("tokenpace_input_tokens_total", rec.InputTokens)
	addTokens("tokenpace_cached_tokens_total", rec.CachedTokens)
	addTokens("tokenpace_output_tokens_total", rec.OutputTokens, rec.TokenSource)
	addTokens("tokenpace_reasoning_tokens_total", rec.ReasoningTokens)

	counted, good := objective.Judge(rec)
	add("tokenpace_slo_requests_total", oneIf(counted))
	add("tokenpace_slo_good_requests_total", oneIf(good))
	if rec.Stalls != nil {
		s.store.Add("tokenpace_stalls_total", float64(*rec.Stalls), model, rec.Operation)
		s.store.Add("tokenpace_stall_seconds_total", *rec.StallTime, model, rec.Operation)
	}
}

// observe feeds the histograms. All but the duration are for ok requests only.
func (s *Sidecar) observe(rec *record.Record, result pipeline.Result, traceID string) {
	sample := func(name string, value *float64, more ...string) {
		if value != nil {
			s.store.Histogram(name, append([]string{result.Label, rec.Operation}, more...)...).Observe(*value, traceID)
		}
	}
	if rec.Outcome != record.OK {
		sample("gen_ai_server_request_duration_seconds", &rec.Duration, string(rec.Outcome))
		return
	}
	sample("gen_ai_server_request_duration_seconds", &rec.Duration, "")
	sample("gen_ai_server_time_to_first_token_seconds", rec.TTFT)
	sample("gen_ai_server_time_per_output_token_seconds", rec.TPOT)
	sample("tokenpace_time_to_first_answer_token_seconds", rec.FirstAnswer)
	if rec.InputTokens != nil {
		sample("tokenpace_time_to_first_token_by_prompt_seconds", rec.TTFT, promptClass(*rec.InputTokens))
	}
	for _, phase := range phasesOf(rec) {
		sample("tokenpace_phase_duration_seconds", phase.seconds, phase.name, rec.PhaseSource)
	}
	sample("tokenpace_phase_estimate_error_ratio", result.EstimateError)

	sample("tokenpace_output_speed_tokens_per_second", ratio(1, record.Value(rec.TPOT)))
	sample("tokenpace_request_throughput_tokens_per_second", throughput(rec))
	if rec.TokenSource == record.TokensFromUsage && !rec.HiddenWork {
		sample("tokenpace_tokens_per_event", ratio(float64(record.Value(rec.OutputTokens)), float64(rec.OutputEvents)))
	}
	sample("tokenpace_itl_jitter_seconds", rec.Jitter)
	sample("tokenpace_longest_gap_seconds", rec.MaxGap)
	sample("tokenpace_fluidity_ratio", rec.Fluidity)
	sample("tokenpace_reply_slowdown_ratio", rec.SlowdownRatio)
}

func (s *Sidecar) countProbe(rec *record.Record, model string) {
	for _, outcome := range record.Outcomes() {
		s.store.Add("tokenpace_probe_requests_total", oneIf(outcome == rec.Outcome), model, string(outcome))
	}
	for name, value := range map[string]*float64{
		"tokenpace_probe_time_to_first_token_seconds":   rec.TTFT,
		"tokenpace_probe_time_per_output_token_seconds": rec.TPOT,
	} {
		if value != nil && rec.Outcome == record.OK {
			s.store.Histogram(name, model).Observe(*value, "")
		}
	}
}

func (s *Sidecar) log(rec *record.Record) {
	if s.requestLog == nil {
		return
	}
	line, err := json.Marshal(rec)
	if err != nil {
		s.store.Add(exportFailures, 1, "request_log")
		s.warnIf("cannot write the request log", err)
		return
	}
	_, _ = s.requestLog.Write(append(line, '\n'))
}

type phaseTime struct {
	name    string
	seconds *float64
}

// phasesOf lists a split in order of time; nothing for a request without one.
func phasesOf(rec *record.Record) []phaseTime {
	if rec.PhaseSource == "" {
		return nil
	}
	return []phaseTime{
		{"transit", rec.Transit}, {"model_load", rec.ModelLoad}, {"queue", rec.Queue}, {"prefill", rec.Prefill}, {"decode", rec.Decode},
	}
}

func promptClass(tokens int64) string {
	switch {
	case tokens < 256:
		return "0-256"
	case tokens < 1<<10:
		return "256-1k"
	case tokens < 4<<10:
		return "1k-4k"
	case tokens < 16<<10:
		return "4k-16k"
	}
	return "16k+"
}

func throughput(rec *record.Record) *float64 {
	tokens := float64(record.Value(rec.OutputTokens))
	switch {
	case rec.TimingDisturbed:
		return nil
	case !rec.Stream:
		return ratio(tokens, rec.Duration)
	case rec.TTFT != nil && rec.Decode != nil:
		return ratio(tokens, *rec.TTFT+*rec.Decode)
	}
	return nil
}

// ratio is nil unless both of its parts were observed.
func ratio(over, under float64) *float64 {
	if over <= 0 || under <= 0 {
		return nil
	}
	return new(over / under)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
