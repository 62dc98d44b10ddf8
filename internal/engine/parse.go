// Package engine reads an inference server's own load figures under one set of names.
package engine

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Reading is one scrape. A nil field is one that the engine does not have.
type Reading struct {
	Running, Waiting *float64
	KVCacheUsage     *float64 // from 0 to 1
	// Preempted is a running total, and Paused the number preempted at present.
	Preempted, Paused *float64
}

// field finds the place of an engine's metric, and whether its series add up or the highest counts.
func (r *Reading) field(name string) (place **float64, adds bool) {
	switch name {
	case "vllm:num_requests_running", "sglang:num_running_reqs", "trtllm_num_requests_running",
		"tgi_batch_current_size", "llamacpp:requests_processing":
		return &r.Running, true
	case "vllm:num_requests_waiting", "sglang:num_queue_reqs", "trtllm_num_requests_waiting",
		"tgi_queue_size", "llamacpp:requests_deferred":
		return &r.Waiting, true
	case "vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc", "sglang:token_usage",
		"trtllm_kv_cache_utilization", "llamacpp:kv_cache_usage_ratio":
		return &r.KVCacheUsage, false
	case "vllm:num_preemptions_total", "sglang:num_retracted_requests_total":
		return &r.Preempted, true
	case "trtllm_num_paused_requests":
		return &r.Paused, true
	}
	return nil, false
}

// Parse reads a page in Prometheus's text format.
func Parse(page io.Reader) (Reading, error) {
	var reading Reading
	// An engine's page is mostly histograms, which need not be parsed.
	var wanted bytes.Buffer
	lines := bufio.NewScanner(page)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		line := bytes.TrimSpace(lines.Bytes())
		if end := bytes.IndexAny(line, "{ \t"); end > 0 {
			if place, _ := reading.field(string(line[:end])); place != nil {
				wanted.Write(line)
				wanted.WriteByte('\n')
			}
		}
	}
	if err := lines.Err(); err != nil {
		return Reading{}, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&wanted)
	if err != nil {
		return Reading{}, err
	}
	for name, family := range families {
		place, adds := reading.field(name)
		for _, series := range family.GetMetric() {
			if value := series.GetUntyped().GetValue(); value >= 0 && !repeatsFirstRank(series) {
				combine(place, value, adds)
			}
		}
	}
	if reading.Running == nil {
		return Reading{}, errors.New("the page has no gauge of running requests from vLLM, SGLang, TGI, TensorRT-LLM or llama.cpp")
	}
	return reading, nil
}

// repeatsFirstRank is true of SGLang's tensor- and pipeline-parallel ranks, which all run the same requests.
func repeatsFirstRank(series *dto.Metric) bool {
	later := false
	for _, label := range series.GetLabel() {
		switch label.GetName() {
		case "dp_rank":
			return false
		case "tp_rank", "pp_rank":
			later = later || label.GetValue() != "0"
		}
	}
	return later
}

func combine(place **float64, value float64, adds bool) {
	switch {
	case *place == nil:
		*place = &value
	case adds:
		**place += value
	default:
		**place = max(**place, value)
	}
}
