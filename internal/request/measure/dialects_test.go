package measure

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/wire"
)

// sample is a stream of 10 tokens after 25 input tokens, in one dialect.
type sample struct {
	script
	head  string
	token func(i int) string
	tail  string
	// noUsage says that the dialect reports no tokens.
	noUsage bool
}

func (s sample) timed() []read {
	return join(at(0, s.head), every(100, 10, 10, s.token), at(300, s.tail))
}

func (s sample) body() (body string) {
	for _, r := range s.timed() {
		body += r.data
	}
	return body
}

func dialects() map[string]sample {
	named := func(name, fields string) string { return "event: " + name + "\n" + sse(`{"type":%q%s}`, name, fields) }
	gemini := func(i int, finish string) string {
		return fmt.Sprintf(`{"candidates": [{"content": {"parts": [{"text": "a\"]}"}]}%s}],`+"\r\n"+
			`"usageMetadata": {"promptTokenCount": 25, "candidatesTokenCount": %d}}`, finish, i+1)
	}
	const geminiEnd = `{"candidates":[{"finishReason":"STOP"}]}`
	const responseUsage = `,"response":{"usage":{"input_tokens":25,"output_tokens":10}}`
	return map[string]sample{
		"openai chat": {
			head: ":\n\n" + delta(`"role":"assistant"`), token: same(word()),
			tail: finish("length") + sse(`{"choices":[],"usage":{"prompt_tokens":25,"completion_tokens":10}}`) + done,
		},
		"openai completions": {
			script: script{path: "/inference/v1/completions"},
			token: func(i int) string {
				return sse(`{"choices":[{"text":"a","finish_reason":""}],"usage":{"prompt_tokens":25,"completion_tokens":%d}}`, i+1)
			},
			tail: done,
		},
		"responses": {
			script: script{path: "/v1/responses"}, head: named("response.created", `,"response":{"error":null,"usage":null}`),
			token: same(named("response.output_text.delta", `,"delta":"a"`)), tail: named("response.completed", responseUsage),
		},
		"responses without event lines": {
			script: script{path: "/api/v1/responses"}, token: same(sse(`{"type":"response.output_text.delta","delta":"a"}`)),
			tail: sse(`{"type":"response.completed"%s}`, responseUsage) + done,
		},
		"anthropic": {
			script: script{path: "/v1/messages"},
			head:   named("message_start", `,"message":{"usage":{"input_tokens":20,"cache_read_input_tokens":5,"output_tokens":1}}`) + named("ping", ""),
			token:  same(named("content_block_delta", `,"delta":{"type":"text_delta","text":"a"}   `)),
			tail: named("message_delta", `,"delta":{"stop_reason":"max_tokens"},"usage":{"input_tokens":20,"cache_read_input_tokens":5,"output_tokens":10}`) +
				named("message_stop", ""),
		},
		"gemini": {
			script: script{path: "/v1beta/models/g:streamGenerateContent", request: "{}"},
			token:  func(i int) string { return "data: " + strings.Replace(gemini(i, ""), "\r\n", "", 1) + "\r\n\r\n" }, tail: sse(geminiEnd),
		},
		"gemini array": {
			script: script{path: "/v1beta/models/g:streamGenerateContent", request: "{}"},
			head:   "[", token: func(i int) string { return gemini(i, "") + ",\r\n" }, tail: geminiEnd + "]",
		},
		"ollama": {
			script: script{path: "/api/chat", request: "{}"}, token: same(`{"message":{"content":"a"},"done":false}` + "\n"),
			tail: `{"message":{"content":""},"done":true,"done_reason":"length","prompt_eval_count":25,"eval_count":10}`,
		},
		"llama.cpp": {
			script: script{path: "/completions"},
			token:  func(i int) string { return sse(`{"content":"a","stop":false,"tokens_predicted":%d}`, i+1) },
			tail:   sse(`{"content":"","stop":true,"stop_type":"limit","timings":{"cache_n":5,"prompt_n":20,"predicted_n":10}}`),
		},
		"tgi on an unknown path": {
			script: script{path: "/"}, token: same(`data:{"token":{"text":"a"},"generated_text":null,"details":null}` + "\n\n"),
			tail: sse(`{"token":{"text":""},"generated_text":"aaa","details":{"finish_reason":"length","generated_tokens":10,"input_length":25}}`),
		},
		"sglang": {
			script: script{path: "/generate"},
			token: func(i int) string {
				return sse(`{"text":%q,"meta_info":{"finish_reason":null,"prompt_tokens":25,"completion_tokens":%d}}`, strings.Repeat("a", i+1), i+1)
			},
			tail: sse(`{"text":"aaaaaaaaaa","meta_info":{"finish_reason":{"type":"length"},"completion_tokens":10}}`) + done,
		},
		"token ids": {
			script: script{path: "/inference/v1/generate"}, token: same(sse(`{"request_id":"r","choices":[{"index":0,"token_ids":[7]}]}`)),
			tail: sse(`{"choices":[],"usage":{"prompt_tokens":25,"completion_tokens":10}}`) + done,
		},
		"token ids beside no text": {
			script: script{path: "/v1/completions"}, token: same(sse(`{"choices":[{"index":0,"text":"","token_ids":[7]}]}`)),
			tail: sse(`{"choices":[],"usage":{"prompt_tokens":25,"completion_tokens":10}}`) + done,
		},
		"speech in chat": {
			token: same(delta(`"audio":{"data":"QUJD"}`)),
			tail:  sse(`{"choices":[],"usage":{"prompt_tokens":25,"completion_tokens":10}}`) + delta(`"audio":{"expires_at":1}`) + done,
		},
		"transcription": {
			script: script{path: "/v1/audio/transcriptions"}, token: same(sse(`{"type":"transcript.text.delta","delta":"a"}`)),
			tail: sse(`{"type":"transcript.text.done","text":"aaa","usage":{"input_tokens":25,"output_tokens":10}}`),
		},
		"cohere": {
			script: script{path: "/v2/chat"}, head: named("message-start", `,"id":"c"`), token: same(named("content-delta", `,"delta":{"message":{"content":{"text":"a"}}}`)),
			tail: named("message-end", `,"delta":{"finish_reason":"COMPLETE","usage":{"tokens":{"input_tokens":25,"output_tokens":10}}}`),
		},
		"cohere's first API": {
			script: script{path: "/v1/chat", header: http.Header{"Content-Type": {"application/stream+json"}}},
			token:  same(`{"is_finished":false,"event_type":"text-generation","text":"a"}` + "\n"),
			tail:   `{"is_finished":true,"finish_reason":"COMPLETE","response":{"text":"aaa","meta":{"tokens":{"input_tokens":25,"output_tokens":10}}}}` + "\n",
		},
		"triton": {script: script{path: "/v2/models/t/generate_stream", request: "{}"}, token: same(sse(`{"text_output":"a"}`)), noUsage: true},
	}
}

func allDialects() map[string]sample {
	all := dialects()
	maps.Copy(all, bedrockDialects())
	return all
}

func TestEveryDialect(t *testing.T) {
	for name, c := range allDialects() {
		t.Run(name, func(t *testing.T) {
			c.reads = c.timed()
			rec, _, reply := c.play()
			want := fields{"outcome": "ok", "stream": true, "ttft_seconds": .1, "tpot_seconds": .01, "output_events": 10, "output_tokens": 10, "input_tokens": 25, "token_source": "usage"}
			if c.noUsage {
				want["input_tokens"], want["token_source"] = nil, "events"
			}
			expect(t, rec, want)
			if reply.Failures != nil {
				t.Errorf("failures: %v", reply.Failures)
			}
		})
	}
}

func TestWholeReplies(t *testing.T) {
	long := strings.Repeat("word ", 1<<20)
	for path, c := range map[string]struct {
		body string
		want fields
	}{
		chatPath:                           {"\n\n" + `{"choices":[{"message":{"content":"` + long + `"}},{}],"usage":{"prompt_tokens":3,"completion_tokens":4}}`, fields{"choices": 2}},
		"/v1/responses":                    {`{"object":"response","output":[{"usage":1}],"usage":{"input_tokens":3,"output_tokens":4}}`, nil},
		"/v1/messages":                     {`{"type":"message","usage":{"input_tokens":1,"cache_creation_input_tokens":2,"output_tokens":4}}`, nil},
		"/v1beta/models/g:generateContent": {`{"candidates":[{}],"usageMetadata":{"promptTokenCount":3,"candidatesTokenCount":1,"thoughtsTokenCount":3}}`, fields{"reasoning_tokens": 3}},
		"/api/generate":                    {`{"response":"a","done":true,"context":[1,2],"total_duration":5,"prompt_eval_count":3,"eval_count":4}`, nil},
		"/completion":                      {`{"content":"a","stop":true,"tokens_evaluated":3,"tokens_predicted":4}`, nil},
		"/generate":                        {`[{"meta_info":{"prompt_tokens":1,"completion_tokens":2}},{"meta_info":{"prompt_tokens":2,"completion_tokens":2}}]`, nil},
		"/v1/embeddings":                   {`{"data":[{"embedding":[0.5,1]}],"usage":{"prompt_tokens":3,"completion_tokens":0}}`, fields{"output_tokens": nil}},
		"/api/embed":                       {`{"embeddings":[[0.5]],"total_duration":5,"prompt_eval_count":3}`, fields{"output_tokens": nil}},
		"/embed":                           {`[[0.5,1]]`, fields{"input_tokens": nil, "output_tokens": nil}},
	} {
		t.Run(path, func(t *testing.T) {
			rec, _, reply := script{path: path, request: `{"stream":false}`, reads: at(10, c.body)}.play()
			want := fields{"outcome": "ok", "stream": false, "input_tokens": 3, "output_tokens": 4, "ttft_seconds": nil}
			maps.Copy(want, c.want)
			expect(t, rec, want)
			if reply.Failures != nil {
				t.Errorf("failures: %v", reply.Failures)
			}
		})
	}
}

func TestWorkThatIsNotStreamed(t *testing.T) {
	responses := func(before string, reasoning int) []read {
		return join(every(100, 500, 3, same(before)), every(2000, 10, 10, same(sse(`{"type":"response.output_text.delta","delta":"a"}`))),
			at(2100, sse(`{"type":"response.completed","response":{"usage":{"output_tokens":310,"output_tokens_details":{"reasoning_tokens":%d}}}}`, reasoning)))
	}
	anthropic := func(block, usage string) []read {
		return join(at(50, sse(`{"type":"content_block_start","content_block":{"type":%q}}`, block)),
			every(100, 500, 3, same(sse(`{"type":"content_block_delta","delta":{"thinking":"a"}}`))),
			every(2000, 10, 10, same(sse(`{"type":"content_block_delta","delta":{"text":"a"}}`))),
			at(2100, sse(`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":310%s}}`, usage)))
	}
	summary := sse(`{"type":"response.reasoning_summary_text.delta","delta":"a"}`)
	for name, c := range map[string]struct {
		reads []read
		tpot  any
	}{
		"a summary":                       {responses(summary, 300), .01},
		"a summary without a count":       {responses(summary, 0), nil},
		"a server-side tool":              {responses(sse(`{"type":"response.output_item.added","item":{"type":"web_search_call"}}`), 300), nil},
		"thinking with its count":         {anthropic("thinking", `,"output_tokens_details":{"thinking_tokens":300}`), .01},
		"thinking that may be summarised": {anthropic("thinking", ""), nil},
		"redacted thinking":               {anthropic("redacted_thinking", ""), nil},
	} {
		t.Run(name, func(t *testing.T) {
			rec, _, _ := script{request: `{"model":"claude-sonnet-4-5","stream":true}`, reads: c.reads}.play()
			expect(t, rec, fields{"tpot_seconds": c.tpot, "hidden_work": true, "first_answer_seconds": 2, "output_tokens": 310})
		})
	}
}

func TestACutAnthropicStreamCountsItsEvents(t *testing.T) {
	c := dialects()["anthropic"]
	c.reads, c.ending = c.timed()[:8], UpstreamBroke
	rec, _, _ := c.play()
	expect(t, rec, fields{"outcome": "interrupted", "input_tokens": 25, "cached_tokens": 5, "output_tokens": 7, "token_source": "events"})
}

func TestTheWholeSSEGrammar(t *testing.T) {
	plain := dialects()["openai chat"]
	plain.reads = plain.timed()
	want, _, _ := plain.play()
	for name, change := range map[string]*strings.Replacer{
		"CRLF":           strings.NewReplacer("\n", "\r\n"),
		"CR":             strings.NewReplacer("\n", "\r"),
		"no space":       strings.NewReplacer("data: ", "data:"),
		"other fields":   strings.NewReplacer("data: ", ": ping\nid: 1\nretry: 5\nevent: message\ndata: "),
		"several lines":  strings.NewReplacer(`"choices":`, "\ndata: \"choices\":\n: comment\ndata:"),
		"no blank lines": strings.NewReplacer("\n\n", "\n"),
		"a BOM":          strings.NewReplacer(":\n\n", "\uFEFF:\n\n"),
	} {
		changed := script{reads: plain.timed()}
		for i := range changed.reads {
			changed.reads[i].data = change.Replace(changed.reads[i].data)
		}
		if got, _, reply := changed.play(); !reflect.DeepEqual(got, want) || reply.Failures != nil {
			t.Errorf("%s: got %+v with %v, want %+v", name, got, reply.Failures, want)
		}
	}
}

func gzipped(reads []read) []read {
	var buffer bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&buffer, gzip.DefaultCompression)
	for i := range reads {
		_, _ = writer.Write([]byte(reads[i].data))
		_ = writer.Flush()
		if i == len(reads)-1 {
			_ = writer.Close()
		}
		reads[i].data = string(buffer.Next(buffer.Len()))
	}
	return reads
}

func TestEncodedStreams(t *testing.T) {
	timed := dialects()["openai chat"].timed
	var members []read
	for _, r := range timed() {
		members = append(members, gzipped([]read{r})...)
	}
	measured := fields{"outcome": "ok", "ttft_seconds": .1, "tpot_seconds": .01, "output_tokens": 10}
	unmeasured := fields{"outcome": "ok", "ttft_seconds": nil, "output_tokens": nil}
	padding := strings.Repeat("x", 1<<19)
	// Each member decodes to half a MiB, a thousand times its size.
	midStream := func(member string, times int) []read {
		bomb := slices.Repeat(gzipped(at(members[4].ms, member)), times)
		return slices.Concat(members[:5], bomb, members[5:])
	}
	for name, c := range map[string]struct {
		encoding string
		reads    []read
		want     fields
		failure  wire.Failure
	}{
		"flushed for each event":  {"gzip", gzipped(timed()), measured, ""},
		"a member for each event": {"gzip", members, measured, ""},
		"empty":                   {"gzip", nil, fields{"outcome": "interrupted"}, ""},
		"corrupt":                 {"gzip", timed(), unmeasured, wire.CorruptGzip},
		"events past the ratio":   {"gzip", midStream(`data: {"choices":[],"padding":"`+padding+"\"}\n\n", 200), measured, wire.GzipRatio},
		"a huge line":             {"gzip", midStream(":"+padding+padding+"\n\n", 200), measured, wire.EventTooLarge},
		"a reply past the ratio":  {"gzip", append(gzipped(at(1, `{"a":"`)), slices.Repeat(gzipped(at(1, padding)), 200)...), unmeasured, wire.GzipRatio},
		"too much to decode":      {"gzip", midStream(strings.Repeat(":"+padding[:62]+"\n", 1<<13), 600), fields{"outcome": "ok", "tpot_seconds": nil}, wire.GzipRatio},
		"another encoding":        {"br", timed(), unmeasured, wire.UnsupportedEncoding},
	} {
		t.Run(name, func(t *testing.T) {
			rec, _, reply := script{header: http.Header{"Content-Encoding": {c.encoding}}, reads: c.reads}.play()
			expect(t, rec, c.want)
			if (c.failure == "") != (reply.Failures == nil) || c.failure != "" && !slices.Contains(reply.Failures, c.failure) {
				t.Errorf("failures = %v, want %q", reply.Failures, c.failure)
			}
		})
	}
}

// playSplit plays a body that arrives all at once, but in pieces that end at the cuts.
func playSplit(s script, body string, cuts []int) *request.Record {
	s.reads = nil
	from := 0
	for _, to := range append(slices.Sorted(slices.Values(cuts)), len(body)) {
		s.reads, from = append(s.reads, read{ms: 10, data: body[from:to]}), to
	}
	rec, _, _ := s.play()
	return rec
}

func TestAnySplitGivesTheSameRecord(t *testing.T) {
	samples := allDialects()
	for name, c := range samples {
		body := c.body()
		whole := playSplit(c.script, body, nil)
		for cut := range len(body) {
			if got := playSplit(c.script, body, []int{cut}); !reflect.DeepEqual(got, whole) {
				t.Fatalf("%s, cut at %d: got %+v, want %+v", name, cut, got, whole)
			}
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		c := samples[rapid.SampledFrom(slices.Sorted(maps.Keys(samples))).Draw(t, "dialect")]
		body := c.body()
		whole := playSplit(c.script, body, nil)
		if rapid.Bool().Draw(t, "gzip") {
			c.header, body = http.Header{"Content-Encoding": {"gzip"}, "Content-Type": {c.header.Get("Content-Type")}}, gzipped(at(0, body))[0].data
		}
		cuts := rapid.SliceOfN(rapid.IntRange(0, len(body)), 1, 200).Draw(t, "cuts")
		if got := playSplit(c.script, body, cuts); !reflect.DeepEqual(got, whole) {
			t.Fatalf("got %+v, want %+v", got, whole)
		}
	})
}

// FuzzDialects starts from a stream in each dialect. Whatever it becomes, its
// record must be fit to log, and the same however the bytes are split.
func FuzzDialects(f *testing.F) {
	samples := allDialects()
	names := slices.Sorted(maps.Keys(samples))
	for i, name := range names {
		c := samples[name]
		f.Add(uint8(i), c.head+c.token(0)+c.token(1)+c.tail, uint16(40))
	}
	f.Fuzz(func(t *testing.T, dialect uint8, body string, cut uint16) {
		s := samples[names[int(dialect)%len(names)]].script
		whole := playSplit(s, body, nil)
		if got := playSplit(s, body, []int{int(cut) % (len(body) + 1)}); !reflect.DeepEqual(got, whole) {
			t.Fatalf("split: %+v\nwhole: %+v", got, whole)
		}
		for i, line := range strings.SplitAfter(body, "\n") {
			s.reads = append(s.reads, read{ms: float64(10 * i), data: line})
		}
		rec, h, _ := s.play()
		line, err := json.Marshal(rec)
		if err != nil || bytes.Contains(line, []byte(":-")) || slices.ContainsFunc(h.latencies, func(ms float64) bool { return ms < 0 }) {
			t.Fatalf("%s (%v), latencies %v", line, err, h.latencies)
		}
	})
}

func TestRecordedReplies(t *testing.T) {
	for _, folder := range []string{"recordings", "more-recordings"} {
		t.Run(folder, func(t *testing.T) { checkRecordings(t, folder) })
	}
}

func checkRecordings(t *testing.T, folder string) {
	data := os.Getenv("TOKENPACE_TEST_DATA")
	if data == "" {
		t.Skip("TOKENPACE_TEST_DATA does not name the recorded streams")
	}
	load := func(name string) []byte {
		content, err := os.ReadFile(filepath.Join(data, folder, name))
		if err != nil {
			t.Fatal(err)
		}
		return content
	}
	var index []struct {
		Name, Path  string
		ContentType string `json:"content_type"`
		Request     json.RawMessage
		Streamed    *bool
		Expect      fields
	}
	if err := json.Unmarshal(load("index.json"), &index); err != nil || len(index) == 0 {
		t.Fatalf("%d recordings: %v", len(index), err)
	}
	for _, entry := range index {
		t.Run(entry.Name, func(t *testing.T) {
			s := script{path: entry.Path, request: string(entry.Request), header: http.Header{"Content-Type": {entry.ContentType}}}
			if entry.Streamed != nil {
				s.request = fmt.Sprintf(`{"stream":%v}`, *entry.Streamed)
			}
			body := string(load(entry.Name + ".body"))
			for i := range len(body) {
				s.reads = append(s.reads, read{ms: 10, data: body[i : i+1]})
			}
			rec, _, reply := s.play()
			if whole := playSplit(s, body, nil); !reflect.DeepEqual(rec, whole) {
				t.Errorf("byte by byte: %+v\nwhole: %+v", rec, whole)
			}
			if rec.TokenSource == request.TokensFromEvents {
				rec.OutputTokens = nil
			}
			expect(t, rec, entry.Expect)
			if reply.Failures != nil || reply.Operation == "" && entry.Expect["outcome"] != "interrupted" {
				t.Errorf("failures %v, operation %q", reply.Failures, reply.Operation)
			}
		})
	}
}
