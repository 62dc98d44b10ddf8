package main

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/sim"
)

// vllmRows are two runs of vLLM 0.19 from casys-kaist/LLMServingSim (MIT), and
// three logs of a sidecar before the vLLM of e2e/vllm.
func vllmRows(dataDir string) []row {
	run := func(name string) func() ([]trial, error) {
		return func() ([]trial, error) {
			return readVLLM(filepath.Join(dataDir, "traces", "vllm-"+name+"-llama8b.requests.jsonl"))
		}
	}
	logged := func(name string) func() ([]trial, error) {
		return func() ([]trial, error) { return readLogged(filepath.Join(dataDir, "vllm-logs", name+".jsonl.gz")) }
	}
	return []row{
		{"vLLM, RTX PRO 6000, no token times", bar{median: 0.25}, run("rtxpro6000")},
		{"vLLM, RTX 4090, no token times, starts overloaded", bar{median: 0.35}, run("rtx4090")},
		{"vLLM, made-up steps, synchronous, light", bar{0.05, 0.35}, logged("sync-light")},
		{"vLLM, made-up steps, asynchronous, light", bar{0.05, 0.35}, logged("async-light")},
		{"vLLM, made-up steps, asynchronous, overloaded", bar{0.05, 0.35}, logged("async-overloaded")},
	}
}

// readLogged reads a sidecar's log to which the engine's own times have been added.
func readLogged(path string) ([]trial, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var trials []trial
	for lines := json.NewDecoder(text); lines.More(); {
		var r struct {
			request.Record
			Queue   float64 `json:"true_queue_seconds"`
			Prefill float64 `json:"true_prefill_seconds"`
		}
		if err := lines.Decode(&r); err != nil {
			return nil, fmt.Errorf("%s: request %d: %w", path, len(trials)+1, err)
		}
		trials = append(trials, trial{&r.Record, r.Queue, r.Prefill})
	}
	return estimate(trials), nil
}

func readVLLM(path string) ([]trial, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var trials []trial
	for lines := json.NewDecoder(file); lines.More(); {
		var r struct {
			Input     int64   `json:"input_toks"`
			Output    int64   `json:"output_toks"`
			Queued    float64 `json:"queued_ts"`
			Scheduled float64 `json:"scheduled_ts"`
			First     float64 `json:"first_token_ts"`
			Last      float64 `json:"last_token_ts"`
		}
		if err := lines.Decode(&r); err != nil {
			return nil, fmt.Errorf("%s: request %d: %w", path, len(trials)+1, err)
		}
		rec := &request.Record{
			V: request.Version, Start: request.Time{Time: sim.Epoch().Add(request.Span(r.Queued))}, Model: "llama-8b",
			Stream: true, Outcome: request.OK, InputTokens: &r.Input, OutputTokens: &r.Output,
			TTFT: new(r.First - r.Queued), Decode: new(r.Last - r.First), Duration: r.Last - r.Queued,
		}
		trials = append(trials, trial{rec, r.Scheduled - r.Queued, r.First - r.Scheduled})
	}
	return estimate(trials), nil
}
