package e2e

import (
	"bytes"
	"math"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/e2e/testmodel"
	"github.com/tokenpace/tokenpace/internal/request"
)

// engineRoute is a request to a real engine, and where its reply holds the engine's own figures.
type engineRoute struct {
	name, path, operation string
	body                  map[string]any
	input                 []string // to be added up
	output                string
}

const routeTokens = 24

// check sends the request and compares its record with the reply.
func (route engineRoute) check(t *testing.T, s *harness.Sidecar, next func() request.Record) (*harness.Reply, request.Record) {
	t.Helper()
	route.body["model"] = harness.ModelName
	reply := harness.Request{URL: s.URL + route.path, Body: route.body}.OK(t)
	r := next()
	streamed := route.body["stream"] != false
	if r.Outcome != request.OK || r.Model != harness.ModelName || r.Operation != route.operation || r.Stream != streamed {
		t.Errorf("recorded as %s, model %q, operation %q, stream %v", r.Outcome, r.Model, r.Operation, r.Stream)
	}
	var input int64
	for _, path := range route.input {
		input += reply.Last(path).Int()
	}
	wantUsage(t, r, input, reply.Last(route.output).Int())
	if !r.TimingDisturbed && ((r.TTFT != nil) != streamed || streamed && r.TPOT == nil) {
		t.Errorf("has TTFT: %v, has TPOT: %v, for stream %v", r.TTFT != nil, r.TPOT != nil, streamed)
	}
	if !streamed {
		wantServerPace(t, r, reply)
	}
	if streamed && r.OutputEvents != routeTokens {
		t.Errorf("%d output events, want %d", r.OutputEvents, routeTokens)
	}
	return reply, r
}

// wantServerPace wants the TPOT that follows from the engine's own decode time, or none if it gives none.
func wantServerPace(t *testing.T, r request.Record, reply *harness.Reply) {
	t.Helper()
	decode := reply.Last("timings.predicted_ms").Float()/1e3 + reply.Last("eval_duration").Float()/1e9
	if decode == 0 {
		if r.TPOT != nil {
			t.Errorf("a TPOT of %v with no evidence", *r.TPOT)
		}
		return
	}
	wantSeconds(t, "tpot_seconds", r.TPOT, decode/float64(request.Value(r.OutputTokens)-1), 1e-6)
	if r.TPOTSource != request.TPOTFromServer {
		t.Errorf("tpot_source is %q", r.TPOTSource)
	}
}

// compatibleRoutes are those that both engines serve.
func compatibleRoutes() []engineRoute {
	prompt := testmodel.Prompt(40, 1)
	usage := map[string]bool{"include_usage": true}
	return []engineRoute{
		{"chat", "/v1/chat/completions", request.Chat,
			map[string]any{"messages": userMessage(prompt), "max_tokens": routeTokens, "stream": true, "stream_options": usage},
			[]string{"usage.prompt_tokens"}, "usage.completion_tokens"},
		{"chat, not streamed", "/v1/chat/completions", request.Chat,
			map[string]any{"messages": userMessage(prompt), "max_tokens": routeTokens, "stream": false},
			[]string{"usage.prompt_tokens"}, "usage.completion_tokens"},
		{"completions", "/v1/completions", request.TextCompletion,
			map[string]any{"prompt": prompt, "max_tokens": routeTokens, "stream": true, "stream_options": usage},
			[]string{"usage.prompt_tokens"}, "usage.completion_tokens"},
		{"Responses", "/v1/responses", request.Chat,
			map[string]any{"input": prompt, "max_output_tokens": routeTokens, "stream": true},
			[]string{"response.usage.input_tokens"}, "response.usage.output_tokens"},
	}
}

func TestLlamaCppRoutes(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, harness.LlamaServer(t).URL)
	prompt := testmodel.Prompt(40, 1)
	timings := []string{"timings.prompt_n", "timings.cache_n"}
	next := nextRecord(s)
	for _, route := range append(compatibleRoutes(),
		engineRoute{"chat without usage", "/v1/chat/completions", request.Chat,
			map[string]any{"messages": userMessage(prompt), "max_tokens": routeTokens, "stream": true}, timings, "timings.predicted_n"},
		engineRoute{"Messages", "/v1/messages", request.Chat,
			map[string]any{"messages": userMessage(prompt), "max_tokens": routeTokens, "stream": true},
			[]string{"message.usage.input_tokens", "message.usage.cache_read_input_tokens"}, "usage.output_tokens"},
		engineRoute{"native", "/completion", request.TextCompletion,
			map[string]any{"prompt": prompt, "n_predict": routeTokens, "stream": true}, timings, "timings.predicted_n"},
	) {
		t.Run(route.name, func(t *testing.T) {
			reply, r := route.check(t, s, next)
			if timings := reply.Last("timings"); timings.Exists() && r.Stream {
				wantServerPhases(t, r, timings.Get("prompt_ms").Float()/1000)
				if got, want := request.Value(r.CachedTokens), timings.Get("cache_n").Int(); got != want {
					t.Errorf("%d cached tokens, the server says %d", got, want)
				}
			}
		})
	}
	if failures := s.Scrape().Select("tokenpace_measure_failures_total"); failures.Sum("tokenpace_measure_failures_total") > 0 {
		t.Errorf("failures to measure: %v", failures)
	}
}

// Six clients share four slots, so that requests both batch and queue.
func TestLlamaCppPaceUnderLoad(t *testing.T) {
	const clients, each = 6, 3
	s := harness.Serve(t, harness.LlamaServer(t).URL)
	var replies sync.Map
	var running sync.WaitGroup
	for client := range clients {
		running.Go(func() {
			for i := range each {
				chat := harness.Chat{Prompt: testmodel.Prompt(30, uint64(client*each+i)), MaxTokens: 60 + 10*client}
				reply, err := chat.To(s.URL).Do(t.Context())
				if err != nil {
					t.Error(err)
					return
				}
				if reply.Status != http.StatusOK || reply.Last("error").Exists() {
					t.Errorf("status %d: %s", reply.Status, reply.Last("error"))
				}
				replies.Store(reply.Last("id").Str, reply)
			}
		})
	}
	running.Wait()

	var errs, queues, decodes []float64
	var outputTokens float64
	for _, r := range wantOutcomes(t, s, slices.Repeat([]request.Outcome{request.OK}, clients*each)...) {
		found, ok := replies.Load(r.RequestID)
		if !ok {
			t.Fatalf("no reply had the id %q", r.RequestID)
		}
		reply := found.(*harness.Reply)
		timings := reply.Last("timings")
		tokens := timings.Get("predicted_n")
		wantUsage(t, r, reply.Last("usage.prompt_tokens").Int(), tokens.Int())
		outputTokens += tokens.Float()
		if !r.TimingDisturbed {
			wantServerPhases(t, r, timings.Get("prompt_ms").Float()/1000)
			own := timings.Get("predicted_ms").Float() / 1000 / (tokens.Float() - 1)
			errs = append(errs, math.Abs(request.Value(r.TPOT)/own-1))
			queues = append(queues, request.Value(r.Queue))
			decodes = append(decodes, request.Value(r.Decode))
		}
	}
	if len(errs) < clients*each/2 {
		t.Fatalf("only %d of %d requests were timed", len(errs), clients*each)
	}
	median := harness.Quantile(errs, .5)
	t.Logf("TPOT against llama.cpp's own in %d requests: median error %.3f%%, worst %.3f%%", len(errs), 100*median, 100*slices.Max(errs))
	if median > .01 {
		t.Error("the median error is above 1%")
	}
	if longest, reply := slices.Max(queues), slices.Min(decodes); longest < reply/2 {
		t.Errorf("the longest queue is %.3f s, though some requests waited for a reply of %.3f s to end", longest, reply)
	}
	s.AwaitSum(outputTokens, "tokenpace_output_tokens_total", "token_source=usage")
}

func TestLlamaCppGaugesAndCancellation(t *testing.T) {
	t.Parallel()
	engine := harness.LlamaServer(t, "--parallel", "2")
	s := harness.Serve(t, engine.URL, "--upstream.metrics-url", engine.URL+"/metrics")
	endless := harness.Chat{MaxTokens: 8000}.To(s.URL)
	running := []*harness.Reply{endless.Begin(t, 3), endless.Begin(t, 3)}
	leave := sendAndWait(t, endless)
	s.AwaitSum(2, "tokenpace_active_requests", "stage=decoding")
	s.AwaitSum(1, "tokenpace_active_requests", "stage=waiting")
	s.AwaitSum(1, "tokenpace_engine_up")
	s.AwaitSum(2, "tokenpace_engine_running_requests")
	s.AwaitSum(1, "tokenpace_engine_waiting_requests")

	leave()
	for _, reply := range running {
		reply.Close()
	}
	s.AwaitSum(0, "tokenpace_engine_running_requests")
	s.AwaitSum(0, "tokenpace_engine_waiting_requests")
	wantOutcomes(t, s, request.Cancelled, request.Cancelled, request.Cancelled)

	engine.Kill()
	s.AwaitSum(0, "tokenpace_engine_up")
	harness.Get(t, s.WebURL+"/readyz")
}

// llama.cpp closes a connection after 100 requests, and says so. It also closes
// it after every stream, though the reply's headers promise to keep it alive.
func TestLlamaCppConnectionTurnover(t *testing.T) {
	t.Parallel()
	const plain, streams = 110, 400
	s := harness.Serve(t, harness.LlamaServer(t).URL)
	short := func(stream bool) harness.Request {
		return harness.Request{URL: s.URL + "/completion", Body: map[string]any{"prompt": "bad", "n_predict": 1, "stream": stream}}
	}
	for range plain {
		short(false).OK(t)
	}
	sendMany(t, 0, streams, http.StatusOK, func(int) harness.Request { return short(true) })
	harness.Request{URL: s.URL + "/v1/chat/completions", Body: `{"model":"tiny"}`}.Expect(t, http.StatusBadRequest)
	wantOutcomes(t, s, append(slices.Repeat([]request.Outcome{request.OK}, plain+streams), request.Rejected)...)
}

func TestLlamaCppEmbeddings(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, harness.LlamaServer(t, "--embeddings", "--pooling", "mean").URL)
	reply := harness.Request{URL: s.URL + "/v1/embeddings", Body: map[string]any{"model": harness.ModelName, "input": testmodel.Prompt(20, 1)}}.OK(t)
	r := wantOutcomes(t, s, request.OK)[0]
	if want := reply.Last("usage.prompt_tokens").Int(); r.Operation != request.Embeddings || want == 0 || request.Value(r.InputTokens) != want || r.TTFT != nil {
		t.Errorf("got %+v for embeddings of %d tokens", r, want)
	}
}

func TestLlamaCppBatchOfPrompts(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, harness.LlamaServer(t).URL)
	next := nextRecord(s)
	send := func(prompt any, stream bool) request.Record {
		harness.Request{URL: s.URL + "/completion", Body: map[string]any{"prompt": prompt, "n_predict": routeTokens, "stream": stream}}.OK(t)
		return next()
	}
	prompts := []string{testmodel.Prompt(30, 1), testmodel.Prompt(50, 2)}
	input := request.Value(send(prompts[0], false).InputTokens) + request.Value(send(prompts[1], false).InputTokens)
	for _, stream := range []bool{true, false} {
		r := send(prompts, stream)
		wantUsage(t, r, input, 2*routeTokens)
		if r.Choices != 2 || r.Outcome != request.OK {
			t.Errorf("stream %v: %d choices, outcome %s", stream, r.Choices, r.Outcome)
		}
	}
}

func TestLlamaCppNeverShowsInjectedUsage(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, harness.LlamaServer(t).URL, "--inject-usage")
	asked := harness.Chat{}.To(s.URL).OK(t)
	unasked := harness.Chat{NoUsage: true}.To(s.URL).OK(t)
	if bytes.Contains(unasked.Body, []byte(`"choices":[]`)) || len(unasked.Events) != len(asked.Events)-1 {
		t.Errorf("a client that did not ask for usage got\n%s", unasked.Body)
	}
	for _, r := range wantOutcomes(t, s, request.OK, request.OK) {
		wantUsage(t, r, asked.Last("usage.prompt_tokens").Int(), asked.Last("usage.completion_tokens").Int())
	}
}
