package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/e2e/testmodel"
	"github.com/tokenpace/tokenpace/internal/request"
)

func TestOllamaRoutes(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, harness.Ollama(t).URL)
	prompt := testmodel.Prompt(40, 1)
	options := map[string]int{"num_predict": routeTokens}
	counted := []string{"prompt_eval_count"}
	next := nextRecord(s)
	for i, route := range append([]engineRoute{
		{"native chat", "/api/chat", request.Chat, map[string]any{"messages": userMessage(prompt), "options": options}, counted, "eval_count"},
		{"native generate", "/api/generate", request.TextCompletion, map[string]any{"prompt": prompt, "options": options}, counted, "eval_count"},
		{"native, not streamed", "/api/generate", request.TextCompletion, map[string]any{"prompt": prompt, "options": options, "stream": false}, counted, "eval_count"},
		{"Messages", "/v1/messages", request.Chat,
			map[string]any{"messages": userMessage(prompt), "max_tokens": routeTokens, "stream": true}, []string{"usage.input_tokens"}, "usage.output_tokens"},
	}, compatibleRoutes()...) {
		t.Run(route.name, func(t *testing.T) {
			reply, r := route.check(t, s, next)
			if load := reply.Last("load_duration"); load.Exists() && r.Stream && !r.TimingDisturbed {
				wantSeconds(t, "model_load_seconds", r.ModelLoad, load.Float()/1e9, 1e-3)
				wantServerPhases(t, r, reply.Last("prompt_eval_duration").Float()/1e9)
				if i == 0 && request.Value(r.Queue) > request.Value(r.ModelLoad) {
					t.Errorf("the first request's wait for the model counts as %v s of queue", *r.Queue)
				}
			}
		})
	}

	harness.Chat{NoUsage: true, MaxTokens: routeTokens}.To(s.URL).OK(t)
	if r := next(); r.TokenSource != request.TokensFromEvents || request.Value(r.OutputTokens) != routeTokens || r.InputTokens != nil {
		t.Errorf("a stream without usage gave %+v", r)
	}
	harness.Chat{Model: "absent"}.To(s.URL).Expect(t, http.StatusNotFound)
	if r := next(); r.Outcome != request.Rejected || len(s.Scrape().Select("tokenpace_requests_total", "gen_ai_request_model=absent")) > 0 {
		t.Errorf("a model that Ollama lacks is %s, or has a label", r.Outcome)
	}
}

// With one slot, Ollama names no queue time; the wait has to be found all the same.
func TestOllamaQueue(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, harness.Ollama(t, "OLLAMA_NUM_PARALLEL=1").URL)
	generate := func(tokens int) harness.Request {
		return harness.Request{URL: s.URL + "/api/generate", Body: map[string]any{
			"model": harness.ModelName, "prompt": testmodel.Prompt(10, uint64(tokens)), "options": map[string]int{"num_predict": tokens},
		}}
	}
	occupant := generate(4000).Begin(t, 1)
	sendAndWait(t, generate(10))
	s.AwaitSum(1, "tokenpace_active_requests", "stage=waiting")
	const gaps = "tokenpace_inter_token_latency_seconds_sum"
	s.AwaitAbove(s.Scrape().Sum(gaps)+1.5, gaps)
	occupant.Close()

	for _, r := range wantOutcomes(t, s, request.Cancelled, request.OK) {
		if queue := request.Value(r.Queue); r.Outcome == request.OK && !r.TimingDisturbed && queue < 0.5 {
			t.Errorf("a wait of 1.5 s for the slot gave a queue of %v s in a TTFT of %v s", queue, request.Value(r.TTFT))
		}
	}
}

// Ollama sends a tool call only when it is whole. A schema makes the test model write one.
func TestOllamaHeldToolCall(t *testing.T) {
	t.Parallel()
	const template = `{{ .Tools }}{{ range .Messages }}{{ .Content }}` +
		`{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}{{ end }}`
	s := harness.Serve(t, harness.Ollama(t).URL)
	harness.Request{URL: s.URL + "/api/create", Body: map[string]any{"model": "caller", "from": harness.ModelName, "template": template, "stream": false}}.OK(t)
	schema := map[string]any{"const": map[string]any{"name": "save", "arguments": map[string]string{"text": strings.Repeat("bad ", 100)}}}
	next := nextRecord(s)
	call := func(path string, body map[string]any) (*harness.Reply, request.Record) {
		body["model"], body["messages"], body["stream"] = "caller", userMessage(testmodel.Prompt(20, 1)), true
		body["tools"] = []any{map[string]any{"type": "function", "function": map[string]any{"name": "save"}}}
		reply := harness.Request{URL: s.URL + path, Body: body}.OK(t)
		r := next()
		if r.Outcome != request.OK || r.OutputEvents != 1 || !r.HiddenWork || request.Value(r.OutputTokens) < 100 {
			t.Fatalf("%s: %s, with %d tokens in %d events, hidden_work %v", path, r.Outcome, request.Value(r.OutputTokens), r.OutputEvents, r.HiddenWork)
		}
		return reply, r
	}

	reply, r := call("/api/chat", map[string]any{"format": schema, "options": map[string]int{"num_predict": 900}})
	wantServerPace(t, r, reply)
	decode := reply.Last("eval_duration").Float() / 1e9
	held := request.Value(r.Held)
	t.Logf("held %.3f s of Ollama's %.3f s of decoding; queue %.3f s, transit %.3f s", held, decode, request.Value(r.Queue), request.Value(r.Transit))
	if !r.TimingDisturbed && (held < 0.8*decode || request.Value(r.Transit) > decode/4) {
		t.Error("the time in which the call was made is not booked as held")
	}

	_, r = call("/v1/chat/completions", map[string]any{
		"response_format": map[string]any{"type": "json_schema", "json_schema": map[string]any{"schema": schema}},
		"max_tokens":      900, "stream_options": map[string]bool{"include_usage": true},
	})
	if r.TPOT != nil || r.Queue != nil || r.Prefill != nil || r.Held != nil {
		t.Errorf("with no times from the server there is no evidence for a TPOT or a split: %+v", r)
	}
}

// Ollama on loopback refuses a foreign Host, as a guard against DNS rebinding.
func TestOllamaHostRule(t *testing.T) {
	t.Parallel()
	engine := harness.Ollama(t)
	foreign := func(server string) harness.Request {
		return harness.Request{URL: server + "/api/version", Header: http.Header{"Host": {"llm.example.com"}}}
	}
	foreign(engine.URL).Expect(t, http.StatusForbidden)

	onLoopback := harness.Serve(t, engine.URL)
	harness.Get(t, onLoopback.URL+"/api/version")
	foreign(onLoopback.URL).Expect(t, http.StatusForbidden)

	foreign(harness.Serve(t, engine.URL, "--upstream.host", "upstream").URL).OK(t)
}
