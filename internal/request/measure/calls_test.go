package measure

import (
	"bytes"
	"encoding/base64"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/aws/smithy-go/eventstream"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/wire"
)

func message(kind, header, name, payload string) string {
	m := eventstream.Message{Payload: []byte(payload)}
	m.Headers.Set(":message-type", eventstream.StringValue(kind))
	m.Headers.Set(header, eventstream.StringValue(name))
	var encoded bytes.Buffer
	if err := eventstream.NewEncoder().Encode(&encoded, m); err != nil {
		panic(err)
	}
	return encoded.String()
}

func converse(name, payload string) string { return message("event", ":event-type", name, payload) }

func chunk(event string) string {
	return converse("chunk", `{"bytes":"`+base64.StdEncoding.EncodeToString([]byte(event))+`","p":"abc"}`)
}

// bedrockDialects are kept apart from the others because their framing allocates.
func bedrockDialects() map[string]sample {
	invoke := script{path: "/model/m/invoke-with-response-stream", request: "{}"}
	const metrics = `"amazon-bedrock-invocationMetrics":{"inputTokenCount":20,"cacheReadInputTokenCount":5,"outputTokenCount":10}`
	return map[string]sample{
		"converse": {
			script: script{path: "/model/m/converse-stream", request: "{}"}, head: converse("messageStart", `{"role":"assistant"}`),
			token: same(converse("contentBlockDelta", `{"delta":{"text":"a"}}`)),
			tail: converse("messageStop", `{"stopReason":"end_turn"}`) +
				converse("metadata", `{"usage":{"inputTokens":15,"cacheReadInputTokens":6,"cacheWriteInputTokens":4,"outputTokens":10}}`),
		},
		"claude on bedrock": {
			script: invoke, head: chunk(`{"type":"message_start","message":{"usage":{"input_tokens":25}}}`),
			token: same(chunk(`{"type":"content_block_delta","delta":{"text":"a"}}`)),
			tail:  chunk(`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":10}}`) + chunk(`{"type":"message_stop",`+metrics+`}`),
		},
		"nova": {
			script: invoke, head: chunk(`{"messageStart":{"role":"assistant"}}`), token: same(chunk(`{"contentBlockDelta":{"delta":{"text":"a"}}}`)),
			tail: chunk(`{"messageStop":{"stopReason":"end_turn"}}`) + chunk(`{"metadata":{"usage":{"inputTokens":25,"outputTokens":10}}}`),
		},
		"llama on bedrock": {
			script: invoke, token: same(chunk(`{"generation":"a","prompt_token_count":null,"stop_reason":null}`)),
			tail: chunk(`{"generation":"","stop_reason":"stop",` + metrics + `}`),
		},
		"titan": {
			script: invoke, token: same(chunk(`{"outputText":"a","completionReason":null}`)), tail: chunk(`{"outputText":"","completionReason":"FINISH",` + metrics + `}`),
		},
		"mistral on bedrock": {
			script: invoke, token: same(chunk(`{"outputs":[{"text":"a","stop_reason":null}]}`)), tail: chunk(`{"outputs":[{"text":"","stop_reason":"stop"}],` + metrics + `}`),
		},
	}
}

func TestWholeRepliesOnOtherRoutes(t *testing.T) {
	const both = `"usage":{"prompt_tokens":3,"completion_tokens":4}`
	inputOnly := fields{"output_tokens": nil}
	for name, c := range map[string]struct {
		script
		body string
		want fields
	}{
		"rerank":             {script{path: "/v1/rerank"}, `{"usage":{"total_tokens":3},"results":[{"index":0}]}`, inputOnly},
		"SGLang's rerank":    {script{path: "/v1/rerank"}, `[{"score":1,"meta_info":{"prompt_tokens":1}},{"meta_info":{"prompt_tokens":2}}]`, inputOnly},
		"score":              {script{path: "/score"}, `{"data":[],` + both + `}`, inputOnly},
		"classify":           {script{path: "/classify"}, `{"data":[],` + both + `}`, inputOnly},
		"encode":             {script{path: "/encode"}, `{"embedding":[1],"meta_info":{"prompt_tokens":3}}`, inputOnly},
		"an embedding model": {script{path: "/invocations", request: `{"input":"a"}`}, `{"data":[],` + both + `}`, inputOnly},
		"a chat model":       {script{path: "/invocations"}, `{"choices":[{}],` + both + `}`, nil},
		"a chat batch":       {script{path: "/v1/chat/completions/batch"}, `{"choices":[{},{},{}],` + both + `}`, fields{"choices": 3}},
		"a transcript":       {script{path: "/v1/audio/transcriptions"}, `{"text":"a","usage":{"type":"tokens","input_tokens":3,"output_tokens":4}}`, nil},
		"a plain transcript": {script{path: "/v1/audio/transcriptions"}, "[music] Hello", fields{"input_tokens": nil, "output_tokens": nil}},
		"speech":             {script{path: "/v1/audio/speech"}, "RIFF\x00", fields{"input_tokens": nil, "output_tokens": nil}},
		"Cohere's chat": {
			script{path: "/v2/chat"}, `{"message":{},"finish_reason":"COMPLETE","usage":{"billed_units":{"input_tokens":1,"output_tokens":1},"tokens":{"input_tokens":3,"output_tokens":4}}}`, nil,
		},
		"Cohere's embed":   {script{path: "/v2/embed"}, `{"embeddings":{},"meta":{"billed_units":{"input_tokens":3}}}`, inputOnly},
		"Converse":         {script{path: "/model/m/converse"}, `{"stopReason":"end_turn","usage":{"inputTokens":1,"cacheReadInputTokens":2,"outputTokens":4}}`, fields{"cached_tokens": 2}},
		"Titan":            {script{path: "/model/m/invoke"}, `{"inputTextTokenCount":3,"results":[{"tokenCount":4,"outputText":"a"}]}`, nil},
		"Titan's vectors":  {script{path: "/model/titan-embed/invoke"}, `{"embedding":[1],"inputTextTokenCount":3}`, inputOnly},
		"Llama on Bedrock": {script{path: "/model/m/invoke"}, `{"generation":"a","prompt_token_count":3,"generation_token_count":4}`, nil},
		"any on Bedrock": {
			script{path: "/model/m/invoke", header: http.Header{"X-Amzn-Bedrock-Input-Token-Count": {"3"}, "X-Amzn-Bedrock-Output-Token-Count": {"4"}}}, `{"text":"a"}`, nil,
		},
		"Claude on Vertex": {script{path: "/publishers/anthropic/models/m:rawPredict"}, `{"type":"message","usage":{"input_tokens":3,"output_tokens":4}}`, nil},
		"Gemini's tools": {
			script{path: "/models/g:generateContent"}, `{"usageMetadata":{"promptTokenCount":1,"toolUsePromptTokenCount":2,"candidatesTokenCount":4}}`, nil,
		},
		"Ollama's cache": {script{path: "/api/chat"}, `{"done":true,"prompt_eval_count":3,"prompt_eval_cached_count":2,"eval_count":4}`, fields{"cached_tokens": 2}},
	} {
		t.Run(name, func(t *testing.T) {
			c.reads = at(10, c.body)
			if c.request == "" {
				c.request = `{"stream":false}`
			}
			rec, _, reply := c.play()
			want := fields{"outcome": "ok", "stream": false, "input_tokens": 3, "output_tokens": 4}
			maps.Copy(want, c.want)
			expect(t, rec, want)
			if reply.Failures != nil {
				t.Errorf("failures: %v", reply.Failures)
			}
		})
	}
}

func TestWhatUsageCounts(t *testing.T) {
	const counts = `"usage":{"prompt_tokens":10,"completion_tokens":20,`
	for name, c := range map[string]struct {
		fields            string
		output, reasoning any
	}{
		"reasoning inside the output": {counts + `"total_tokens":30,"completion_tokens_details":{"reasoning_tokens":5}}`, 20, 5},
		"reasoning beside it":         {counts + `"total_tokens":35,"completion_tokens_details":{"reasoning_tokens":5}}`, 25, 5},
		"more reasoning than output":  {counts + `"reasoning_tokens":50}`, 70, 50},
		"reasoning only in the total": {counts + `"total_tokens":130}`, 120, 100},
		"tokens cut at a stop string": {counts + `"total_tokens":33}`, 20, nil},
		"many of them, from Cerebras": {counts + `"total_tokens":50},"time_info":{}`, 20, nil},
		"audio input":                 {counts + `"total_tokens":405,"prompt_audio_seconds":5}`, 20, nil},
		"a cache counted apart":       {counts + `"total_tokens":130,"prompt_tokens_details":{"cached_tokens":100}}`, 20, nil},
	} {
		t.Run(name, func(t *testing.T) {
			for _, body := range []string{`{"choices":[],` + c.fields + `}`, sse(`{"choices":[],%s}`, c.fields)} {
				rec, _, _ := script{reads: at(10, body)}.play()
				expect(t, rec, fields{"input_tokens": 10, "output_tokens": c.output, "reasoning_tokens": c.reasoning})
			}
		})
	}
}

func TestAnInputOfNoTokensIsAPlaceholder(t *testing.T) {
	start := func(input int) string {
		return sse(`{"type":"message_start","message":{"usage":{"input_tokens":%d}}}`, input)
	}
	end := sse(`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":0,"output_tokens":4}}`)
	for body, input := range map[string]any{
		start(0) + end: nil,
		start(9) + end: 9,
		sse(`{"choices":[],"usage":{"prompt_tokens":0,"completion_tokens":4}}`): nil,
	} {
		rec, _, _ := script{reads: at(10, body)}.play()
		expect(t, rec, fields{"input_tokens": input, "output_tokens": 4})
	}
}

func TestEachPromptOfABatchCountsOnce(t *testing.T) {
	stream := func(choices int) []read {
		return every(10, 10, 5*choices, func(i int) string {
			return sse(`{"index":%d,"output_ids":[1],"meta_info":{"prompt_tokens":100,"completion_tokens":%d}}`, i%choices, 1+i/choices)
		})
	}
	rec, _, _ := script{path: "/generate", request: `{"input_ids":[[1],[2]],"stream":true}`, reads: stream(2)}.play()
	expect(t, rec, fields{"input_tokens": 200, "output_tokens": 10, "tpot_seconds": .02})
	rec, _, _ = script{path: "/generate", request: `{"input_ids":[1,2],"sampling_params":{"n":3},"stream":true}`, reads: stream(3)}.play()
	expect(t, rec, fields{"input_tokens": 100, "output_tokens": 15})
	rec, _, _ = script{path: "/v1/completions", request: `{"prompt":["a","b"],"stream":true}`, reads: every(10, 10, 2, func(i int) string {
		return sse(`{"choices":[{"index":%d,"text":"a","finish_reason":"length"}],"usage":{"prompt_tokens":%d,"completion_tokens":1}}`, i, 30+i)
	})}.play()
	expect(t, rec, fields{"input_tokens": 61, "output_tokens": 2})
}

func TestErrorsInsideASuccess(t *testing.T) {
	responses := script{path: "/v1/responses"}
	bedrock := script{path: "/model/m/converse-stream"}
	whole := func(path string) script { return script{path: path, request: `{"stream":false}`} }
	output := sse(`{"type":"response.output_text.delta","delta":"a"}`)
	for name, c := range map[string]struct {
		script
		body string
		want request.Outcome
	}{
		"a code of 400":             {script{}, role() + sse(`{"error":{"code":400}}`) + done, request.Rejected},
		"a code of 429, as text":    {script{}, sse(`{"error":{"code":"429"}}`), request.Throttled},
		"a code beside the error":   {script{}, sse(`{"error":{"message":"a"},"status_code":413}`), request.Rejected},
		"fields at the top":         {script{}, sse(`{"object":"error","type":"BadRequestError"}`), request.Rejected},
		"the code before the type":  {script{}, sse(`{"error":{"type":"invalid_request_error","code":503}}`), request.Error},
		"a code that is no status":  {script{}, sse(`{"error":{"code":40001}}`), request.Error},
		"a 400 after output":        {script{}, word() + sse(`{"error":{"code":400}}`), request.Error},
		"llama.cpp's error field":   {script{}, `error: {"code":400}` + "\n\n" + done, request.Rejected},
		"TGI's 422 for everything":  {script{}, sse(`{"error":{"message":"Model is overloaded","http_status_code":422}}`), request.Error},
		"in a whole reply":          {whole(chatPath), `{"error":{"type":"invalid_request_error"}}`, request.Rejected},
		"Anthropic's rate limit":    {script{}, "event: error\n" + sse(`{"type":"error","error":{"type":"rate_limit_error"}}`), request.Throttled},
		"Anthropic's overload":      {script{}, sse(`{"type":"message_start"}`) + sse(`{"type":"error","error":{"type":"overloaded_error"}}`), request.Error},
		"SGLang's abort with a 400": {script{path: "/generate"}, sse(`{"text":"","meta_info":{"finish_reason":{"type":"abort","status_code":400}}}`), request.Rejected},
		"a Responses error event":   {responses, sse(`{"type":"response.created"}`) + sse(`{"type":"error","code":"context_length_exceeded"}`), request.Rejected},
		"a failed response":         {responses, sse(`{"type":"response.failed","response":{"error":{"code":"rate_limit_exceeded"}}}`), request.Throttled},
		"a cancelled response":      {responses, output + sse(`{"type":"response.completed","response":{"status":"cancelled"}}`), request.Interrupted},
		"a response with no end":    {responses, output + done, request.Interrupted},
		"a whole cancelled one":     {whole("/v1/responses"), `{"object":"response","status":"cancelled"}`, request.Interrupted},
		"a whole aborted reply":     {whole(chatPath), `{"choices":[{"finish_reason":"abort"}]}`, request.Interrupted},
		"Ollama's done:false":       {whole("/api/generate"), `{"response":"a","done":false}`, request.Interrupted},
		"Bedrock's throttling":      {bedrock, message("exception", ":exception-type", "throttlingException", "{}"), request.Throttled},
		"Bedrock's own failure":     {bedrock, message("exception", ":exception-type", "modelStreamErrorException", "{}"), request.Error},
		"Cohere's error":            {script{path: "/v2/chat"}, sse(`{"type":"message-end","delta":{"finish_reason":"ERROR"}}`), request.Error},
	} {
		c.reads = at(10, c.body)
		if rec, _, _ := c.play(); rec.Outcome != c.want {
			t.Errorf("%s: outcome = %s, want %s", name, rec.Outcome, c.want)
		}
	}
}

func TestWhatAReplySaysOfItself(t *testing.T) {
	body := sse(`{"id":"c1","model":"m\u0007","choices":[{"index":0,"text":"a","finish_reason":"stop"},{"index":1,"finish_reason":"length"}]}`)
	s := script{request: `{"stream":true,"n":2}`, header: http.Header{"X-Request-Id": {"r1"}}, reads: at(10, body)}
	rec, h, reply := s.play()
	want := request.Response{ID: "c1", Model: "m\uFFFD", FinishReasons: []string{"stop", "length"}}
	if !reflect.DeepEqual(rec.Response, want) || reply.ID != "r1" || !slices.Equal(h.names, []string{want.Model}) {
		t.Errorf("response %+v, request id %q, names %q", rec.Response, reply.ID, h.names)
	}
	s.request = `{"model":"asked","stream":true}`
	_, h, _ = s.play()
	if h.names != nil {
		t.Errorf("the reply renamed the request's model to %q", h.names)
	}
}

func TestFailuresAreRecordedWhereSuccessesAre(t *testing.T) {
	habits := &Habits{}
	operation := func(path, sent string, status int, body string) string {
		s := script{path: path, request: sent}
		rec := &request.Record{Status: status}
		meter := s.meter(&heard{})
		asked := *meter.request
		pass(meter, []byte(body), clock(1))
		if status != http.StatusOK {
			meter = nil
		}
		return habits.Operation(path, asked, meter, rec)
	}
	const stream = `{"inputs":"a","stream":true}`
	for i, c := range []struct{ got, want string }{
		{operation("/", stream, 429, ""), request.Chat},
		{operation("/", stream, 200, sse(`{"error":"a"}`)), request.Chat},
		{operation("/", stream, 404, ""), ""},
		{operation("/", stream, 200, sse(`{"progress":1}`)), ""},
		{operation("/api/pull", `{"model":"m","stream":true}`, 500, ""), ""},
		{operation("/mine", "{}", 500, ""), ""},
		{operation("/mine", stream, 200, sse(`{"token":{"text":"a"}}`)), request.TextCompletion},
		{operation("/mine", "{}", 500, ""), request.TextCompletion},
	} {
		if c.got != c.want {
			t.Errorf("call %d is recorded as %q, want %q", i, c.got, c.want)
		}
	}
}

// meagre is a budget that knows the most that was ever taken of it.
type meagre struct{ left, taken, peak int }

func (b *meagre) Take(bytes int) bool {
	if b.taken+bytes > b.left {
		return false
	}
	b.taken += bytes
	b.peak = max(b.peak, b.taken)
	return true
}

func (b *meagre) Give(bytes int) { b.taken -= bytes }

func TestALargeEventKeepsItsCountsOnAnyBudget(t *testing.T) {
	for size, budget := range map[int]*meagre{3 << 20: {left: 8 << 20}, 200 << 10: {left: 0}, 300 << 10: {left: 8 << 20}} {
		last := sse(`{"type":"response.completed","response":{"output":[{"text":"%s"}],"usage":{"input_tokens":3,"output_tokens":10}}}`, strings.Repeat(`a\"`, size/3))
		reads := every(10, 10, 10, same(sse(`{"type":"response.output_text.delta","delta":"a"}`)))
		for piece := range slices.Chunk([]byte(last), 1000) {
			reads = append(reads, read{ms: 100, data: string(piece)})
		}
		rec, _, reply := script{path: "/v1/responses", budget: budget, reads: reads}.play()
		expect(t, rec, fields{"outcome": "ok", "input_tokens": 3, "output_tokens": 10, "tpot_seconds": .01})
		held := size <= min(budget.left, wire.DefaultMaxEvent)
		if (reply.Failures == nil) != held || held && budget.peak < size || budget.peak > wire.DefaultMaxEvent || budget.taken != 0 {
			t.Errorf("%d bytes: failures %v, budget %+v", size, reply.Failures, budget)
		}
	}
}
