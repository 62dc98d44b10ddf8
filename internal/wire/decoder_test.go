package wire

import (
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tokenpace/tokenpace/internal/request"
)

type collected struct {
	deltas  []Delta
	skipped int
}

func (c *collected) Delta(d Delta) {
	c.deltas = append(c.deltas, d)
	c.deltas[len(c.deltas)-1].Text = slices.Clone(d.Text)
}

func (c *collected) Skipped() { c.skipped++ }

func decode(path string, header http.Header, maxEvent int, pieces ...string) (Reply, collected) {
	var c collected
	var d Decoder
	d.Open(Head{Route: MatchRoute(path), Request: Request{Stream: true, Choices: 1}, Header: header.Get}, maxEvent, Unlimited{}, &c)
	for _, piece := range pieces {
		d.Write([]byte(piece))
	}
	d.Close(true)
	return d.Reply, c
}

func TestServerTimings(t *testing.T) {
	const chat = "/v1/chat/completions"
	split := request.Reported{Queue: new(.25), Prefill: new(.5)}
	for name, c := range map[string]struct {
		path, body string
		header     http.Header
		want       request.Reported
	}{
		"vLLM":           {path: chat, body: `{"choices":[],"metrics":{"queue_time_ms":250,"time_to_first_token_ms":500}}`, want: split},
		"vLLM with null": {path: chat, body: `{"choices":[],"metrics":{"queue_time_ms":null,"time_to_first_token_ms":500}}`, want: request.Reported{Prefill: new(.5)}},
		"Groq":           {path: chat, body: `{"choices":[],"x_groq":{"usage":{"queue_time":0.25,"prompt_time":0.5,"prompt_tokens":1}}}`, want: split},
		"Groq, whole":    {path: chat, body: `{"choices":[],"usage":{"queue_time":0.25,"prompt_time":0.5,"prompt_tokens":1}}`, want: split},
		"Cerebras":       {path: chat, body: `{"choices":[],"time_info":{"queue_time":0.25,"prompt_time":0.5}}`, want: split},
		"llama.cpp":      {path: chat, body: `{"choices":[],"timings":{"prompt_ms":500}}`, want: request.Reported{Prefill: new(.5)}},
		"SGLang":         {path: "/generate", body: `{"meta_info":{"queue_time":0.25,"forward_entry_time":1700000000,"prefill_finished_time":1700000000.5}}`, want: split},
		"Fireworks":      {path: chat, body: `{"choices":[],"perf_metrics":{"server-time-to-first-token":"0.5"}}`, want: request.Reported{FirstToken: new(.5)}},
		"Fireworks, in a header": {
			path: chat, body: `{"choices":[]}`, header: http.Header{"Fireworks-Server-Time-To-First-Token": {"0.5"}}, want: request.Reported{FirstToken: new(.5)},
		},
		"TGI": {path: chat, body: `{"choices":[]}`, header: http.Header{"X-Queue-Time": {"250"}, "X-Inference-Time": {"900"}}, want: request.Reported{Queue: new(.25)}},
		"TensorRT-LLM": {
			path: chat, body: `{"choices":[]}`, header: http.Header{"Server-Timing": {"server_queue;dur=250, server_ttft;dur=750.0;desc=x, gfet4t7; dur=9"}},
			want: request.Reported{Queue: new(.25), FirstToken: new(.75)},
		},
		"vLLM's Responses": {
			path: "/v1/responses", want: split,
			body: `{"type":"response.completed","object":"response","metrics":{"queue_time_ms":250,"time_to_first_token_ms":500},"response":{"metrics":{"queue_time_ms":250,"time_to_first_token_ms":500}}}`,
		},
		"Ollama": {
			path: "/generate", body: `{"done":true,"total_duration":3750000000,"load_duration":1000000000,"prompt_eval_duration":500000000,"eval_duration":2000000000}`,
			want: request.Reported{ModelLoad: new(1.0), Queue: new(.25), Prefill: new(.5), QueueIsBound: true},
		},
	} {
		for _, body := range []string{c.body, "data: " + c.body + "\n\n"} {
			if reply, _ := decode(c.path, c.header, DefaultMaxEvent, body); !reflect.DeepEqual(reply.Timing, c.want) {
				got, _ := json.Marshal(reply.Timing)
				t.Errorf("%s, streamed %v: %s", name, reply.Streamed, got)
			}
		}
	}
}

func TestTensorRTTimingsFollowTheTerminator(t *testing.T) {
	reply, _ := decode("/v1/completions", nil, DefaultMaxEvent, "data: {\"choices\":[{\"text\":\"a\"}]} \n\ndata: [DONE]\n\n",
		"event: trtllm.perf_metrics\ndata: {\"Server-Timing\":\"server_queue;dur=250, server_ttft;dur=750\"}\n\n")
	if want := (request.Reported{Queue: new(.25), FirstToken: new(.75)}); !reflect.DeepEqual(reply.Timing, want) {
		t.Errorf("timing = %+v", reply.Timing)
	}
}

func TestALastEventPastTheLimitStillFinishes(t *testing.T) {
	padding := strings.Repeat("1,", 200)
	for path, body := range map[string]string{
		"/v1/responses": "data: {\"type\":\"response.created\"}\n\ndata: {\"type\":\"response.completed\",\"response\":[" + padding + "1]}\n\n",
		"/api/generate": "{\"response\":\"\",\"done\":false}\n{\"response\":\"\",\"done\":true,\"context\":[" + padding + "1]}\n",
	} {
		reply, got := decode(path, nil, 100, body)
		if got.deltas[len(got.deltas)-1].Finish == Unfinished || !slices.Equal(reply.Failures, []Failure{EventTooLarge}) {
			t.Errorf("%s: %+v, %v", path, got, reply.Failures)
		}
	}
}

func TestARepeatedEnvelopeHidesNothing(t *testing.T) {
	event := func(envelope, rest string) string {
		return `data: {` + envelope + `,"choices":[{"text":"a"}]` + rest + "\n\n"
	}
	const usual, counted = `"id":"c","created":1`, `"id":"c","usage":{"prompt_tokens":1,"completion_tokens":7}`
	reply, got := decode("/v1/completions", nil, DefaultMaxEvent, event(usual, "}"), event(usual, "}"), event(usual, ""),
		event(counted, "}"), event(counted, "}"), event(`"id":"c","error":"x"`, "}"), event(usual, `,"usage":{"completion_tokens":9}}`))
	var tokens []int64
	for _, delta := range got.deltas {
		tokens = append(tokens, delta.Tokens)
	}
	if !slices.Equal(tokens, []int64{0, 0, 7, 7, 0, 9}) || !reply.Failed || !slices.Equal(reply.Failures, []Failure{Malformed}) {
		t.Errorf("counts %v, failed %v, failures %v", tokens, reply.Failed, reply.Failures)
	}
}

func TestFailuresAreNamed(t *testing.T) {
	for body, want := range map[string]Failure{
		"data: {\"choices\":[{\"text\":\"a\"}]}\n\ndata: {\"choices\":[\n\n": Malformed,
		"data: {\"something\":\"else\"}\n\n":                                 UnknownDialect,
	} {
		if reply, _ := decode("/v1/completions", nil, DefaultMaxEvent, body); !slices.Equal(reply.Failures, []Failure{want}) {
			t.Errorf("%q: failures = %v, want %s", body, reply.Failures, want)
		}
	}
}

// FuzzFramers holds each framer to the same events for any split, also around a small size limit.
func FuzzFramers(f *testing.F) {
	f.Add(uint8(0), "data: {\"choices\":\r\ndata:[{\"text\":\"a\"}]}\r\n\r\n: ping\rdata: [DONE]\n\n", uint8(7), uint8(60))
	f.Add(uint8(1), "{\"response\":\"a\",\"done\":false}\n{\"done\":true,\"eval_count\":3}", uint8(3), uint8(30))
	f.Add(uint8(2), `[{"candidates":[{"content":{"parts":[{"text":"]\""}]}}]},{"candidates":[]}]`, uint8(1), uint8(90))
	f.Add(uint8(3), "\x00\x00\x00\x20"+strings.Repeat("a", 40), uint8(2), uint8(20))
	f.Add(uint8(0), `{"id":"x","choices":[{}],"usage":{"prompt_tokens":3}}`, uint8(5), uint8(90))
	f.Fuzz(func(t *testing.T, route uint8, body string, size, limit uint8) {
		path := []string{"/v1/completions", "/api/generate", "/models/g:streamGenerateContent", "/model/m/converse-stream"}[route%4]
		var pieces []string
		for piece := range slices.Chunk([]byte(body), int(size)+1) {
			pieces = append(pieces, string(piece))
		}
		wholeReply, whole := decode(path, nil, int(limit)+1, body)
		splitReply, split := decode(path, nil, int(limit)+1, pieces...)
		if !reflect.DeepEqual(whole, split) || !reflect.DeepEqual(wholeReply, splitReply) {
			t.Fatalf("whole: %+v %+v\nsplit: %+v %+v", whole, wholeReply, split, splitReply)
		}
	})
}
