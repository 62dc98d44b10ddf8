package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokenpace/tokenpace/internal/eval/testmodel"
	"github.com/tokenpace/tokenpace/internal/record"
)

func llamaRows(ctx context.Context, requests int, seed uint64) []row {
	at := func(load float64) func() ([]trial, error) {
		return func() ([]trial, error) { return runLlama(ctx, load, requests, seed) }
	}
	limits := bar{0.07, 0.20}
	return []row{{"llama.cpp, light", limits, at(light)}, {"llama.cpp, overloaded", limits, at(2)}}
}

// runLlama loads a new llama.cpp through a new sidecar, and sets the sidecar's
// log beside the times that llama.cpp gave the client.
func runLlama(ctx context.Context, load float64, requests int, seed uint64) ([]trial, error) {
	stack, err := startStack(ctx)
	if err != nil {
		return nil, err
	}
	defer stack.stop()
	random := rand.New(rand.NewPCG(seed, uint64(load*100)))

	// The sidecar sees nothing of the burst that measures this machine.
	const burst = 12
	start := time.Now()
	if _, err := offer(ctx, stack.llamaURL, burst, 1000, random); err != nil {
		return nil, err
	}
	capacity := burst / time.Since(start).Seconds()
	prefills, err := offer(ctx, stack.proxyURL, requests, load*capacity, random)
	if err != nil {
		return nil, err
	}
	stopProgram(stack.sidecar)

	log, err := os.ReadFile(stack.logPath)
	if err != nil {
		return nil, err
	}
	var trials []trial
	for line := range bytes.Lines(log) {
		rec := new(record.Record)
		if err := json.Unmarshal(line, rec); err != nil {
			return nil, fmt.Errorf("request log: %w", err)
		}
		if prefill, ok := prefills[rec.RequestID]; ok && rec.TTFT != nil && rec.PhaseSource != record.PhasesFromServer {
			trials = append(trials, trial{rec, *rec.TTFT - prefill, prefill})
		}
	}
	if len(trials) != requests {
		return nil, fmt.Errorf("the request log matches %d of %d requests", len(trials), requests)
	}
	return trials, nil
}

// offer sends requests at random moments, and gives the prefill seconds of each by its id.
func offer(ctx context.Context, url string, requests int, perSecond float64, random *rand.Rand) (map[string]float64, error) {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 10 * time.Minute}
	prefills := map[string]float64{}
	var failure error
	var mu sync.Mutex
	var running sync.WaitGroup
	for range requests {
		prompt, tokens := testmodel.Prompt(20+random.IntN(400), random.Uint64()), 20+random.IntN(100)
		running.Go(func() {
			id, prefill, err := chat(ctx, client, url, prompt, tokens)
			mu.Lock()
			defer mu.Unlock()
			if prefills[id] = prefill; failure == nil {
				failure = err
			}
		})
		select {
		case <-ctx.Done():
		case <-time.After(record.Span(random.ExpFloat64() / perSecond)):
		}
	}
	running.Wait()
	return prefills, failure
}

func chat(ctx context.Context, client *http.Client, url, prompt string, tokens int) (id string, prefill float64, err error) {
	body := fmt.Sprintf(`{"model":"tiny","stream":true,"stream_options":{"include_usage":true},"max_tokens":%d,"messages":[{"role":"user","content":%q}]}`, tokens, prompt)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/v1/chat/completions", strings.NewReader(body))
	if err != nil {
		return "", 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return "", 0, err
	}
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		event := strings.TrimPrefix(lines.Text(), "data: ")
		if milliseconds := gjson.Get(event, "timings.prompt_ms"); milliseconds.Exists() {
			id, prefill = gjson.Get(event, "id").String(), milliseconds.Float()/1000
		}
	}
	if id == "" {
		return "", 0, errors.Join(fmt.Errorf("a reply with status %d has no timings", response.StatusCode), lines.Err())
	}
	return id, prefill, nil
}
