package measure

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/wire"
)

func join(parts ...[]read) []read { return slices.Concat(parts...) }

func TestTimesOfAChatStream(t *testing.T) {
	end := finish("length") + done
	for name, c := range map[string]struct {
		reads     []read
		request   string
		want      fields
		latencies []float64
	}{
		"a role is no token": {
			reads: join(at(0, delta(`"role":"assistant","content":""`)), at(300, word()), at(301, end)),
			want:  fields{"ttft_seconds": .3, "output_events": 1, "tpot_seconds": nil, "max_gap_seconds": nil}, latencies: []float64{},
		},
		"no text gives no TTFT": {
			reads: join(at(0, delta(`"role":"assistant"`)), at(50, end)),
			want:  fields{"outcome": "ok", "ttft_seconds": nil, "decode_seconds": nil, "output_tokens": nil},
		},
		"reasoning is the first token": {
			reads: join(at(100, delta(`"reasoning":"x"`)), at(900, word()+end)),
			want:  fields{"ttft_seconds": .1, "first_answer_seconds": .9},
		},
		"reasoning_content too": {
			reads: join(at(100, delta(`"reasoning_content":"x"`)), at(900, end)),
			want:  fields{"ttft_seconds": .1, "first_answer_seconds": nil},
		},
		"a tool's name is an answer": {
			reads: join(at(100, delta(`"tool_calls":[{"function":{"name":"f","arguments":""}}]`)), at(900, word()+end)),
			want:  fields{"ttft_seconds": .1, "first_answer_seconds": .1},
		},
		"a refusal is an answer": {
			reads: at(100, delta(`"refusal":"no"`)+end), want: fields{"first_answer_seconds": .1},
		},
		"hidden reasoning is outside the window": {
			reads: join(every(2000, 10, 11, same(word())), at(2100, finish("stop")+usage(211, 200))),
			want:  fields{"tpot_seconds": .01, "output_tokens": 211, "reasoning_tokens": 200, "hidden_work": true},
		},
		"streamed reasoning is inside it": {
			reads: join(every(0, 20, 10, same(delta(`"reasoning":"x"`))), every(200, 20, 11, same(word())), at(400, finish("stop")+usage(41, 20))),
			want:  fields{"tpot_seconds": .01, "hidden_work": nil},
		},
		"events of several tokens": {
			reads:     join(every(100, 30, 11, same(word())), at(400, finish("length")+usage(31, 0))),
			want:      fields{"tpot_seconds": .01, "max_gap_seconds": .03},
			latencies: slices.Repeat([]float64{30}, 10),
		},
		"running usage spreads a gap": {
			reads:     join(every(100, 30, 3, func(i int) string { return counted(0, "abc", 4+3*i) }), at(160, end)),
			want:      fields{"tpot_seconds": .01, "output_tokens": 10, "gaps_ms": []int{30, 30}},
			latencies: slices.Repeat([]float64{10}, 6),
		},
		"a count that rises only on some events": {
			reads:     join(every(100, 10, 5, func(i int) string { return counted(0, "a", 2+i/2*2) }), at(140, end)),
			want:      fields{"tpot_seconds": .01},
			latencies: slices.Repeat([]float64{10}, 4),
		},
		"text held back by a parser": {
			reads: join(every(10, 10, 10, func(i int) string { return counted(0, "", i+1) }), at(110, counted(0, "call", 11)+end)),
			want:  fields{"ttft_seconds": .11, "held_seconds": .1, "tpot_seconds": .01, "output_events": 1, "output_tokens": 11},
		},
		"a textless token before reasoning is no answer": {
			reads: join(at(10, counted(0, "", 1)), at(20, delta(`"reasoning":"x"`)), at(30, word()+end)),
			want:  fields{"ttft_seconds": .02, "held_seconds": .01, "first_answer_seconds": .03},
		},
		"final usage on an empty chunk is no token": {
			reads: join(every(100, 10, 3, same(word())), at(700, counted(0, "", 3)+done)),
			want:  fields{"decode_seconds": .02, "output_events": 3, "outcome": "ok"},
		},
		"all output in one event": {
			reads: at(100, word()+finish("stop")+usage(40, 0)), want: fields{"tpot_seconds": nil, "decode_seconds": 0},
		},
		"the first wait is no gap": {
			reads: join(every(500, 10, 3, same(word())), at(520, end)),
			want:  fields{"tpot_seconds": .01, "token_source": "events", "output_tokens": 3}, latencies: []float64{10, 10},
		},
		"late usage moves nothing": {
			reads: join(every(100, 10, 11, same(word())), at(700, finish("length")+usage(11, 0)+done)),
			want:  fields{"ttft_seconds": .1, "tpot_seconds": .01, "decode_seconds": .1, "token_source": "usage"},
		},
		"a long prefill changes no pace": {
			reads: join(every(9000, 10, 11, same(word())), at(9100, end)), want: fields{"tpot_seconds": .01},
		},
		"an end token that is not streamed": {
			reads: join(every(100, 10, 5, same(word())), at(150, finish("stop")+usage(6, 0))), want: fields{"tpot_seconds": .01},
		},
		"a last token that comes with the finish": {
			reads: join(every(100, 10, 10, same(word())), at(200, finish("length")+usage(11, 0))), want: fields{"tpot_seconds": .01},
		},
		"few events with unmatched tokens": {
			reads: join(every(100, 10, 7, same(word())), at(200, finish("stop")+usage(50, 0))), want: fields{"tpot_seconds": nil},
		},
		"few long events without usage": {
			reads: join(every(100, 10, 4, same(delta(`"content":"a sentence of clearly many tokens"`))), at(200, end)),
			want:  fields{"tpot_seconds": nil},
		},
		"two choices": {
			request: `{"stream":true,"n":2}`,
			reads: join(every(100, 5, 20, func(i int) string { return sse(`{"choices":[{"index":%d,"delta":{"content":"a"}}]}`, i%2) }),
				at(200, usage(20, 0)+done)),
			want:      fields{"tpot_seconds": .01, "choices": 2, "decode_seconds": .095, "gaps_ms": slices.Repeat([]int{10}, 9)},
			latencies: slices.Repeat([]float64{10}, 18),
		},
		"two choices, each with its own running count": {
			request: `{"stream":true,"n":2}`,
			reads:   join(every(100, 10, 8, func(i int) string { return counted(i%2, "ab", 2+i/2*2) }), at(200, done)),
			want:    fields{"tpot_seconds": .01, "output_tokens": 16}, latencies: slices.Repeat([]float64{10}, 12),
		},
		"two choices that llama.cpp closes one by one": {
			request: `{"stream":true,"n":2}`,
			reads: join(every(100, 5, 20, func(i int) string { return sse(`{"choices":[{"index":%d,"delta":{"content":"a"}}]}`, i%2) }),
				every(200, 0, 2, func(i int) string {
					return sse(`{"choices":[{"index":%d,"finish_reason":"length"}],"timings":{"prompt_n":7,"cache_n":0,"predicted_n":10}}`, i)
				})),
			want: fields{"tpot_seconds": .01, "output_tokens": 20, "input_tokens": 7},
		},
	} {
		t.Run(name, func(t *testing.T) {
			rec, h, _ := script{request: c.request, reads: c.reads}.play()
			expect(t, rec, c.want)
			if c.latencies != nil && !slices.Equal(h.latencies, c.latencies) {
				t.Errorf("latencies = %v, want %v", h.latencies, c.latencies)
			}
		})
	}
}

func TestOutcomes(t *testing.T) {
	failure := sse(`{"error":{"message":"boom","code":500}}`)
	for name, c := range map[string]struct {
		script
		body string
		want request.Outcome
	}{
		"an error, then the terminator":      {script{}, word() + word() + failure + done, request.Error},
		"an error alone":                     {script{}, failure + done, request.Error},
		"a named error event":                {script{}, word() + "event: error\ndata: overloaded\n\n", request.Error},
		"a null error":                       {script{}, sse(`{"error":null,"choices":[{"text":"a"}]}`) + done, request.OK},
		"only the terminator":                {script{}, done, request.Interrupted},
		"an empty body":                      {script{}, "", request.Interrupted},
		"tokens, then a clean end":           {script{}, word(), request.Interrupted},
		"tokens, then a reset":               {script{ending: UpstreamBroke}, word(), request.Interrupted},
		"a finish without the terminator":    {script{}, word() + finish("stop"), request.OK},
		"a finish, then a reset":             {script{ending: UpstreamBroke}, word() + finish("stop"), request.OK},
		"the client leaves after the finish": {script{ending: ClientLeft}, word() + done, request.OK},
		"the client leaves before it":        {script{ending: ClientLeft}, word(), request.Cancelled},
		"an abort":                           {script{}, word() + finish("abort") + done, request.Interrupted},
		"an empty finish reason":             {script{}, word() + finish(""), request.Interrupted},
		"one of two choices finished":        {script{request: `{"stream":true,"n":2}`}, word() + finish("stop"), request.Interrupted},
		"Triton's clean end":                 {script{path: "/v2/models/m/generate_stream"}, sse(`{"text_output":"a"}`), request.OK},
		"Triton's reset":                     {script{path: "/v2/models/m/generate_stream", ending: UpstreamBroke}, sse(`{"text_output":"a"}`), request.Interrupted},
		"an error in a whole reply":          {script{}, `{"error":{"message":"boom"}}`, request.Error},
		"a whole reply, cut":                 {script{request: "{}"}, `{"choices":[{"message":`, request.Interrupted},
		"a failed response":                  {script{path: "/v1/responses"}, sse(`{"type":"response.failed"}`), request.Error},
		"an incomplete response":             {script{path: "/v1/responses"}, sse(`{"type":"response.incomplete"}`), request.OK},
		"Ollama's error line":                {script{path: "/api/chat"}, `{"message":{"content":"a"},"done":false}` + "\n" + `{"error":"boom"}` + "\n", request.Error},
	} {
		t.Run(name, func(t *testing.T) {
			c.reads = at(10, c.body)
			if rec, _, _ := c.play(); rec.Outcome != c.want {
				t.Errorf("outcome = %s, want %s", rec.Outcome, c.want)
			}
		})
	}
}

func TestOutcomeOfStatus(t *testing.T) {
	for status, want := range map[int]request.Outcome{200: "", 307: request.Rejected, 400: request.Rejected, 429: request.Throttled, 503: request.Error} {
		if got := OutcomeOfStatus(status); got != want {
			t.Errorf("%d gives %q, want %q", status, got, want)
		}
	}
}

func TestGapsAfterAHoldUpAreDropped(t *testing.T) {
	for name, holdUp := range map[string][]read{
		"a slow client":     {{ms: 50, data: word(), blocked: 500}, {ms: 550, data: strings.Repeat(word(), 50)}},
		"a starved sidecar": {{ms: 50, data: word()}, {ms: 550, data: strings.Repeat(word(), 50), late: true}},
	} {
		t.Run(name, func(t *testing.T) {
			rec, h, _ := script{reads: join(every(10, 10, 4, same(word())), holdUp, every(553, 10, 10, same(word())), at(650, done))}.play()
			expect(t, rec, fields{"timing_disturbed": true, "tpot_seconds": .01, "fluidity": 1, "ttft_seconds": .01, "max_gap_seconds": .01, "output_tokens": 65})
			if want := slices.Repeat([]float64{10}, 12); !slices.Equal(h.latencies, want) {
				t.Errorf("latencies = %v, want those before and after the hold-up: %v", h.latencies, want)
			}
			if !h.outputs[5].Disturbed || h.outputs[64].Disturbed {
				t.Error("only the outputs of the backlog must be marked as disturbed")
			}
		})
	}
}

func TestManyShortBlockedWritesAddUp(t *testing.T) {
	reads := every(10, 5, 30, same(word()))
	for i := range reads {
		reads[i].blocked = 5
	}
	rec, _, _ := script{reads: join(reads, at(200, done))}.play()
	expect(t, rec, fields{"timing_disturbed": true, "tpot_seconds": nil})
}

func TestAFirstTokenReadAfterAPauseHasNoTTFT(t *testing.T) {
	rec, _, _ := script{reads: []read{{ms: 900, data: word() + done, late: true}}}.play()
	expect(t, rec, fields{"ttft_seconds": nil, "outcome": "ok", "timing_disturbed": true})
}

func TestStabilityFigures(t *testing.T) {
	// 2 s of slack from the TTFT objective, less 0.1; each 50 ms gap adds 50 ms; then 3 s of silence.
	rec, _, _ := script{reads: join(every(100, 50, 3, same(word())), at(3200, word()+done))}.play()
	expect(t, rec, fields{"stalls": 1, "stall_seconds": 3, "max_gap_seconds": 3, "fluidity": 3.0 / 13, "jitter_seconds": 1.390643336, "slowdown_ratio": nil})

	rec, _, _ = script{reads: join(every(100, 10, 501, same(word())), every(5115, 15, 500, same(word())), at(13000, done))}.play()
	expect(t, rec, fields{"slowdown_ratio": 1.5, "stalls": 0, "fluidity": 1, "jitter_seconds": .0025})

	rec, _, _ = script{reads: join(every(2250, 10, 2, same(word())), at(2300, done))}.play()
	expect(t, rec, fields{"fluidity": .25})
}

func TestAStallShowsWhileItLasts(t *testing.T) {
	m := script{}.meter(&heard{})
	if m.Stalled(clock(5000)) {
		t.Error("a request that waits for its first token is queued, not stalled")
	}
	pass(m, []byte(word()), clock(4990))
	pass(m, []byte(word()), clock(5000))
	if m.Stalled(clock(5999)) || !m.Stalled(clock(6000)) {
		t.Error("a stall must begin at the threshold")
	}
	pass(m, []byte(finish("stop")), clock(6000))
	if m.Stalled(clock(9000)) {
		t.Error("a finished stream owes no token")
	}
}

func TestEventsPastALimitAreSkipped(t *testing.T) {
	for reason, event := range map[wire.Failure]string{
		wire.EventTooLarge: delta(`"content":"` + strings.Repeat("x", 10<<20) + `"`),
		wire.EventTooDeep:  delta(`"content":"a","x":` + strings.Repeat("[", 1000) + strings.Repeat("]", 1000)),
	} {
		rest := join(every(120, 10, 9, same(word())), at(200, finish("length")+usage(11, 0)))
		rec, h, reply := script{reads: join(at(100, word()), at(110, event), rest)}.play()
		expect(t, rec, fields{"outcome": "ok", "output_tokens": 11, "output_events": 10, "ttft_seconds": .1, "tpot_seconds": .01})
		if !slices.Equal(reply.Failures, []wire.Failure{reason}) || slices.Max(h.latencies) != 10 {
			t.Errorf("%s: failures %v, latencies %v", reason, reply.Failures, h.latencies)
		}
		// What was skipped may have been the first token.
		rec, _, _ = script{reads: join(at(110, event), rest)}.play()
		expect(t, rec, fields{"outcome": "ok", "output_tokens": 11, "ttft_seconds": nil, "tpot_seconds": nil})
	}
}

type deaf struct{}

func (deaf) Output(request.Output)        {}
func (deaf) Progress(request.Progress)    {}
func (deaf) Named(string)                 {}
func (deaf) Latency(time.Duration, int64) {}

func TestAMillionTokensTakeConstantMemory(t *testing.T) {
	m := script{}.meter(deaf{})
	event := []byte(sse(`{"choices":[{"text":"a"}]}`))
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	var before int64
	for i := range 1_000_000 {
		if i == request.MaxGaps+1 {
			before = heap()
		}
		pass(m, event, clock(float64(i)))
	}
	if grown := heap() - before; grown > 64<<10 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	var rec request.Record
	m.Finish(Complete, &rec)
	if len(rec.GapsMS) != request.MaxGaps || rec.OutputEvents != 1_000_000 {
		t.Errorf("%d gaps of %d events", len(rec.GapsMS), rec.OutputEvents)
	}
}

func TestNoDialectAllocatesForAnEvent(t *testing.T) {
	for name, c := range dialects() {
		m := c.meter(deaf{})
		m.options.KeepGaps = false
		pass(m, []byte(c.head), clock(0))
		events := make([][]byte, 102)
		for i := range events {
			events[i] = []byte(c.token(i))
		}
		i := 0
		allocations := testing.AllocsPerRun(100, func() {
			pass(m, events[i][:9], clock(float64(i)))
			pass(m, events[i][9:], clock(float64(i)))
			i++
		})
		if allocations > 0 || m.choices[0].all.events() != int64(i) {
			t.Errorf("%s: %v allocations for each of %d events", name, allocations, m.choices[0].all.events())
		}
	}
}

func BenchmarkEvent(b *testing.B) {
	m := script{}.meter(deaf{})
	event := fmt.Appendf(nil, `data: {"id":"chatcmpl-%032d","object":"chat.completion.chunk","created":1798180269,"model":"m",`+
		`"choices":[{"index":0,"delta":{"content":" word"},"logprobs":null,"finish_reason":null}]}`+"\n\n", 0)
	for now := clock(0); b.Loop(); now = now.Add(time.Millisecond) {
		pass(m, event, now)
	}
}
