package measure

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tokenpace/tokenpace/internal/request"
)

// In these streams the engine's first token comes at 200 ms and each later one 50 ms on.
func tokenAt(n int) float64 { return 200 + 50*float64(n-1) }

func text(content string) string { return delta(fmt.Sprintf(`"content":%q`, content)) }

func words(n int) string { return text(strings.Repeat(" leaf", n)) }

// leaves gives tokens from to to, one in each event.
func leaves(from, to int) []read { return every(tokenAt(from), 50, to-from+1, same(words(1))) }

func ticks(from, to int) []read { return every(tokenAt(from), 50, to-from+1, same(text(""))) }

func role() string { return delta(`"role":"assistant","content":""`) }

func call(name, arguments string) string {
	return delta(fmt.Sprintf(`"tool_calls":[{"index":0,"function":{"name":%q,"arguments":%q}}]`, name, arguments))
}

// closing ends a stream at its last token, with usage.
func closing(reason string, tokens int) []read {
	return at(tokenAt(tokens), finish(reason)+usage(tokens, 0)+done)
}

// parsedCall is a call of 40 tokens behind a parser that waits for the name, and drops some punctuation.
func parsedCall() []read {
	return join(at(tokenAt(11), call("save", "")), every(tokenAt(17), 50, 20, same(call("", " leaf"))))
}

func delayed(reads []read, ms float64) []read {
	for i := range reads {
		reads[i].ms += ms
	}
	return reads
}

func TestHeldOutput(t *testing.T) {
	wholeCall := call("save", strings.Repeat(" leaf", 24))
	interrupted := leaves(21, 220)
	for i := 10; i < len(interrupted); i += 20 {
		delayed(interrupted[i:], 199)
	}
	known := func(held any) fields {
		return fields{"tpot_seconds": .05, "tpot_source": "wire", "held_seconds": held, "hidden_work": true}
	}
	unknown := fields{"tpot_seconds": nil, "tpot_source": nil, "held_seconds": nil, "hidden_work": true}
	ordinary := fields{"tpot_seconds": .05, "held_seconds": nil, "hidden_work": nil}
	for name, c := range map[string]struct {
		script
		want fields
	}{
		"a whole call, with no evidence": {script{reads: join(at(tokenAt(30), wholeCall), closing("tool_calls", 30))}, unknown},
		"a whole call, with no usage":    {script{reads: at(tokenAt(30), wholeCall+finish("tool_calls")+done)}, unknown},
		"a whole call after a role chunk that was sent at once": {
			script{reads: join(at(3, role()), at(tokenAt(30), wholeCall), closing("tool_calls", 30))}, unknown,
		},
		"a whole call after a role chunk that came with the first token": {
			script{reads: join(at(200, role()), at(tokenAt(30), wholeCall), closing("tool_calls", 30))}, known(1.45),
		},
		"a whole call, with the server's times": {
			script{path: "/api/chat", request: "{}", reads: at(tokenAt(30),
				`{"message":{"tool_calls":[{"function":{"name":"f","arguments":{"a":1}}}]},"done":false}`+"\n"+
					`{"message":{},"done":true,"eval_count":30,"eval_duration":1450000000}`+"\n")},
			fields{"tpot_seconds": .05, "tpot_source": "server", "held_seconds": 1.45, "hidden_work": true},
		},
		"the same, where the server's total holds its work between steps": {
			script{path: "/api/chat", request: "{}", reads: at(1750,
				`{"message":{"tool_calls":[{"function":{"name":"f"}}]},"done":true,"eval_count":30,`+
					`"total_duration":1750000000,"prompt_eval_duration":200000000,"eval_duration":1450000000}`+"\n")},
			fields{"tpot_seconds": .05, "held_seconds": 1.55},
		},
		"a call that is held until its name": {script{reads: join(at(200, role()), parsedCall(), closing("tool_calls", 40))}, known(.5)},
		"the same after an early role chunk": {script{reads: join(at(1, role()), parsedCall(), closing("tool_calls", 40))}, known(.5)},
		"the same, with another's prefill in the silence": {
			script{reads: join(at(200, role()), delayed(parsedCall(), 195), delayed(closing("tool_calls", 40), 195))},
			fields{"tpot_seconds": .055, "held_seconds": .695},
		},
		"the same without usage": {
			script{reads: join(at(200, role()), parsedCall(), at(tokenAt(40), finish("tool_calls")+done))}, known(nil),
		},
		"arguments that are held after text": {
			script{reads: join(leaves(1, 10), at(tokenAt(11), call("save", "")), at(tokenAt(41), call("", strings.Repeat(" leaf", 25))), closing("tool_calls", 41))},
			fields{"tpot_seconds": .05, "held_seconds": 0, "hidden_work": true, "max_gap_seconds": 1.5, "stalls": 0},
		},
		"the same with no usage": {
			script{reads: join(leaves(1, 10), at(tokenAt(40), wholeCall+finish("tool_calls")+done))}, known(0),
		},
		"a few words, then a whole call": {script{reads: join(leaves(1, 3), at(tokenAt(40), wholeCall), closing("tool_calls", 40))}, known(0)},
		"a call with an event for each token": {
			script{reads: join(every(200, 50, 20, same(call("", "a"))), closing("tool_calls", 20))}, ordinary,
		},
		"a stall inside a call": {
			script{reads: join(every(200, 50, 10, same(call("", "a"))), at(9000, call("", "a")+finish("length")+usage(11, 0)))},
			fields{"stalls": 1, "hidden_work": nil},
		},

		"a stop string": {
			script{reads: join(at(200, role()), ticks(1, 5), leaves(6, 20), closing("length", 20))},
			fields{"ttft_seconds": .45, "held_seconds": .25, "tpot_seconds": .05, "hidden_work": nil, "output_events": 15, "gaps_ms": slices.Repeat([]int{50}, 14)},
		},
		"a stop string in completions, which have no role chunk": {
			script{reads: join(ticks(1, 5), leaves(6, 20), closing("length", 20))}, fields{"held_seconds": .25, "tpot_seconds": .05, "hidden_work": nil},
		},
		"a stop string after an early role chunk and a queue": {
			script{reads: join(at(1, role()), delayed(join(ticks(1, 5), leaves(6, 20), closing("stop", 20)), 2000))}, fields{"held_seconds": .25, "tpot_seconds": .05},
		},
		"a stop string where each event has the role": {
			script{reads: join(every(200, 50, 5, same(role())), leaves(6, 20), closing("stop", 20))}, fields{"held_seconds": .25, "tpot_seconds": .05},
		},
		"a stop string, and a finish that lags a little": {
			script{reads: join(at(200, role()), ticks(1, 5), leaves(6, 20), delayed(closing("length", 20), 3))}, fields{"held_seconds": .25, "tpot_seconds": .05},
		},
		"a stop string, and an empty event that is no token": {
			script{reads: join(at(200, role()), ticks(1, 5), leaves(6, 20), at(tokenAt(20)+3, text("")), delayed(closing("length", 20), 3))},
			fields{"held_seconds": .25, "tpot_seconds": .05},
		},
		"a stop string that shifts the text, with no usage": {
			script{reads: join(at(200, role()), ticks(1, 4), every(tokenAt(5), 50, 16, same(text("af le"))), at(tokenAt(20), finish("length")+done))},
			fields{"held_seconds": .2, "tpot_seconds": .05, "output_tokens": 20, "token_source": "events"},
		},
		"characters of three tokens, with no usage": {
			script{reads: join(at(200, role()), every(200, 50, 39, func(i int) string { return text([]string{"", "", "葉"}[i%3]) }),
				at(tokenAt(40), sse(`{"choices":[{"index":0,"delta":{"content":""},"finish_reason":"length"}]}`)+done))},
			fields{"output_tokens": 40, "tpot_seconds": .05, "ttft_seconds": .3, "held_seconds": .1},
		},
		"characters of three tokens, with no ticks": {
			script{reads: join(every(200, 150, 14, same(text("葉"))), closing("length", 40))}, ordinary,
		},
		"characters that may be several tokens, after a wait that may have been reasoning": {
			script{reads: join(every(9000, 150, 14, same(text("葉"))), at(10950, finish("length")+usage(40, 0)))}, unknown,
		},
		"empty events that keep a connection alive": {
			script{reads: join(every(1000, 1000, 3, same(text(""))), every(3800, 50, 10, same(words(1))), at(4250, finish("length")+done))},
			fields{"held_seconds": nil, "output_tokens": 10, "tpot_seconds": .05},
		},
		"empty events that usage does not count": {
			script{reads: join(every(50, 50, 3, same(text(""))), leaves(1, 10), closing("length", 10))}, ordinary,
		},
		"empty events do not hide a stall": {
			script{reads: join(leaves(1, 5), every(1100, 700, 3, same(text(""))), every(3000, 50, 5, same(words(1))), at(3200, done))},
			fields{"stalls": 1, "output_tokens": 10},
		},

		"reasoning that usage does not count apart": {script{reads: join(leaves(41, 50), closing("stop", 50))}, known(2)},
		"the same, in part of a long reply":         {script{reads: join(leaves(21, 120), closing("stop", 120))}, known(1)},
		"the same, where others' prefills took more time than it did": {
			script{reads: join(interrupted, delayed(closing("stop", 220), 1990))},
			fields{"tpot_seconds": .06, "hidden_work": true},
		},
		"reasoning that was made at a faster pace":        {script{reads: join(leaves(21, 120), at(tokenAt(120), finish("stop")+usage(140, 0)))}, known(nil)},
		"tokens that a wait or a silence could have made": {script{reads: join(leaves(41, 50), leaves(91, 100), at(tokenAt(100), finish("stop")+usage(60, 0)))}, unknown},
		"hidden reasoning after a role chunk and a queue": {
			script{reads: join(at(100, role()), every(3200, 50, 10, same(words(1))), at(3650, finish("stop")+usage(50, 0)))}, known(2),
		},
		"so much reasoning that its time is in doubt": {script{reads: join(leaves(1001, 1020), closing("stop", 1020))}, known(nil)},
		"hidden reasoning before events of several tokens": {
			script{reads: join(every(tokenAt(103), 150, 10, same(words(3))), closing("stop", 130))}, unknown,
		},
		"a request that hides reasoning, with no usage": {
			script{request: `{"stream":true,"include_reasoning":false}`, reads: join(leaves(41, 50), at(tokenAt(50), done))}, known(nil),
		},
		"tokens after the last event":          {script{reads: join(leaves(1, 10), closing("stop", 50))}, known(0)},
		"tokens after the finish":              {script{reads: join(leaves(1, 10), at(tokenAt(10), finish("stop")), at(tokenAt(50), usage(50, 0)))}, known(0)},
		"reasoning in the middle":              {script{reads: join(leaves(1, 10), leaves(41, 50), closing("stop", 50))}, known(0)},
		"a finish that is only late":           {script{reads: join(leaves(1, 10), at(3000, finish("stop")+usage(11, 0)))}, ordinary},
		"a first event that holds many tokens": {script{reads: join(at(tokenAt(30), words(30)), leaves(31, 40), closing("stop", 40))}, known(1.45)},
		"the same, by running usage": {
			script{reads: join(every(tokenAt(30), 50, 11, func(i int) string { return counted(0, "a", 30+i) }), closing("stop", 40))}, known(1.45),
		},
		"two batches from a filter": {
			script{reads: join(every(tokenAt(20), 1000, 2, same(strings.Repeat(words(1), 20))), closing("stop", 40))}, unknown,
		},
		"the same, each in parts": {
			script{reads: join(every(tokenAt(20), 3, 4, same(strings.Repeat(words(1), 5))), every(tokenAt(40), 3, 4, same(strings.Repeat(words(1), 5))),
				delayed(closing("stop", 40), 9))}, unknown,
		},
		"many batches from a filter": {
			script{reads: join(every(tokenAt(10), 500, 5, same(strings.Repeat(words(1), 10))), closing("stop", 50))},
			known(.45),
		},
		"a reply that was made first and sent in a rush": {
			script{reads: join(every(2150, 20, 8, same(strings.Repeat(words(1), 5))), at(2290, finish("stop")+usage(40, 0)))}, unknown,
		},
		"a gateway's text while the model loads": {
			script{reads: join(every(0, 60, 3, same(sse(`{"choices":[{"delta":{"reasoning_content":"."}}]}`))),
				every(200, 50, 10, same(sse(`{"id":"c","choices":[{"index":0,"delta":{"content":"a"}}]}`))), closing("length", 10))},
			fields{"ttft_seconds": .2, "tpot_seconds": .05, "output_events": 10},
		},

		"a role chunk before a long queue": {script{reads: join(at(60, role()), leaves(41, 60), at(tokenAt(60), finish("stop")+usage(20, 0)))}, ordinary},
		"an engine that is faster than a release is long": {
			script{reads: join(every(200, .4, 12, same(words(1))), at(204.4, finish("length")+usage(12, 0)))},
			fields{"tpot_seconds": .0004, "held_seconds": nil, "hidden_work": nil},
		},
		"speculative decoding": {
			script{reads: join(leaves(1, 1), every(tokenAt(4), 150, 13, same(words(3))), closing("stop", 40))}, ordinary,
		},
		"speculative decoding after a long queue": {
			script{reads: join(at(100, role()), at(9000, words(1)), every(9075, 75, 20, func(i int) string { return words(1 + i%2) }), at(10500, finish("stop")+usage(31, 0)))},
			ordinary,
		},
		"a stream that is flushed on a timer": {
			script{reads: join(every(tokenAt(5), 250, 10, same(words(5))), closing("stop", 50))},
			fields{"tpot_seconds": .05, "held_seconds": .2, "hidden_work": nil},
		},
		"events of several tokens, with no usage": {
			script{reads: join(leaves(1, 1), every(300, 100, 20, same(words(2))), at(2200, done))}, fields{"tpot_seconds": nil, "hidden_work": nil},
		},
		"two choices behind a stop string": {
			script{request: `{"stream":true,"n":2}`, reads: join(every(200, 50, 20, func(i int) string {
				content := strings.Repeat("a", min(i/5, 1))
				return sse(`{"choices":[{"index":0,"delta":{"content":%q}},{"index":1,"delta":{"content":%[1]q}}]}`, content)
			}), at(tokenAt(20), usage(40, 0)+done))},
			fields{"tpot_seconds": .05, "held_seconds": .25, "hidden_work": nil},
		},
	} {
		t.Run(name, func(t *testing.T) {
			rec, _, _ := c.play()
			expect(t, rec, c.want)
		})
	}
}

// Another request's prefill stretches the silence after the role chunk, as a queue would.
func TestARoleChunkIsTrustedOnceTheServerHasBorneItOut(t *testing.T) {
	stretched := join(at(200, role()), delayed(join(parsedCall(), closing("tool_calls", 40)), 780))
	habits := &Habits{}
	play := func(times int, reads []read) (rec *request.Record) {
		for range times {
			rec, _, _ = script{habits: habits, reads: reads}.play()
		}
		return rec
	}
	expect(t, play(1, stretched), fields{"held_seconds": .5, "tpot_seconds": .05})

	play(trustedAfter, join(at(200, role()), leaves(1, 10), closing("length", 10)))
	expect(t, play(1, stretched), fields{"held_seconds": 1.28, "tpot_seconds": .07})
	expect(t, play(1, join(at(200, role()), parsedCall(), at(tokenAt(40), done))), fields{"held_seconds": .5})

	play(1, join(at(100, role()), leaves(9, 18), at(tokenAt(18), finish("length")+usage(10, 0))))
	expect(t, play(1, stretched), fields{"held_seconds": .5})
}

// No figure may hang on events arriving exactly together.
func TestHeldOutputSurvivesALittleLag(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for name, reads := range map[string][]read{
		"a stop string":    join(at(200, role()), ticks(1, 7), leaves(8, 20), closing("length", 20)),
		"a tool call":      join(at(200, role()), parsedCall(), closing("tool_calls", 40)),
		"hidden reasoning": join(leaves(41, 60), closing("stop", 60)),
		"held arguments":   join(leaves(1, 10), at(tokenAt(40), call("save", strings.Repeat(" leaf", 25))), closing("tool_calls", 40)),
	} {
		for range 300 {
			lagged, last := slices.Clone(reads), 0.0
			for i := range lagged {
				last = max(last, lagged[i].ms+5*random.Float64())
				lagged[i].ms = last
			}
			rec, _, _ := script{reads: lagged}.play()
			if first, known := rec.FirstToken(); !known || math.Abs(first-.2) > .06 || math.Abs(request.Value(rec.TPOT)-.05) > .001 {
				t.Fatalf("%s: first token at %v (known: %v), TPOT %v", name, first, known, request.Value(rec.TPOT))
			}
		}
	}
}

// Uneven steps must not make an ordinary stream look held, however long it waited.
func TestJitterIsNotHeldOutput(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		first := 60 + 5000*random.Float64()
		reads := join(at(first*random.Float64(), role()), at(first, words(1)))
		now := first
		tokens := 1
		for range 20 + random.IntN(100) {
			steps, event := 1, words(1)
			if random.IntN(30) == 0 { // a character of two tokens
				steps, event = 2, text("葉")
			}
			now += float64(steps) * (27 + 6*random.Float64())
			if random.IntN(10) == 0 { // another's prefill
				now += 300 * random.Float64()
			}
			reads, tokens = append(reads, read{ms: now, data: event}), tokens+steps
		}
		rec, _, _ := script{reads: join(reads, at(now, finish("length")+usage(tokens, 0)))}.play()
		want := (now - first) / float64(tokens-1) / 1000
		if got := request.Value(rec.TPOT); rec.HiddenWork || request.Value(rec.Held) > .1 || got < .98*want || got > 1.02*want {
			t.Fatalf("TPOT %v, want %v; held %v, hidden %v", got, want, request.Value(rec.Held), rec.HiddenWork)
		}
	}
}

func TestHeldOutputIsToldLive(t *testing.T) {
	// Each output is a letter: p plain, t textless, h held, and a capital where the stream is holding.
	for name, c := range map[string]struct {
		script
		want   string
		opened bool
	}{
		"text":          {script{reads: leaves(1, 3)}, "ppp", false},
		"a stop string": {script{reads: join(at(200, role()), ticks(1, 4), leaves(5, 6))}, "httpp", true},
		"a call after text": {
			script{reads: join(leaves(1, 3), at(tokenAt(9), call("save", "")), at(tokenAt(10), call("", "a")), at(tokenAt(30), call("", "b c d e f g")))}, "pppHPH", false,
		},
		"batches":          {script{reads: join(every(1000, 1000, 2, same(strings.Repeat(words(1), 5))), at(9000, words(1)))}, "pppPPhhhHHp", false},
		"tools on offer":   {script{request: `{"stream":true,"tools":[{}]}`, reads: leaves(1, 2)}, "PP", false},
		"a gateway's text": {script{reads: join(at(10, sse(`{"choices":[{"delta":{"reasoning_content":"."}}]}`)), at(200, sse(`{"id":"c","choices":[{"text":"a"}]}`)))}, "p", false},
	} {
		_, h, _ := c.play()
		if got := letters(h.outputs); got != c.want || (len(h.progress) > 0 && h.progress[0].Opened.Equal(clock(200))) != c.opened {
			t.Errorf("%s: outputs %s, want %s; progress %+v", name, got, c.want, h.progress)
		}
	}
}

func letters(outputs []request.Output) (all string) {
	for _, o := range outputs {
		letter := "p"
		if o.Held {
			letter = "h"
		} else if o.Textless {
			letter = "t"
		}
		if o.Holding {
			letter = strings.ToUpper(letter)
		}
		all += letter
	}
	return all
}

func TestChoicesAreToldAsTheyComeAndEnd(t *testing.T) {
	second := sse(`{"choices":[{"index":1,"delta":{"content":"a"}}]}`)
	rec, h, _ := script{request: `{"stream":true,"n":8}`, ending: ClientLeft, reads: join(at(10, word()+second), at(20, finish("stop")))}.play()
	if want := (request.Progress{At: clock(20), Seen: 2, Ended: 1, FirstEnded: true}); len(h.progress) != 3 || h.progress[2] != want {
		t.Errorf("progress = %+v", h.progress)
	}
	expect(t, rec, fields{"choices": 2})
}

func TestAHeldCallIsNoStallForAWhile(t *testing.T) {
	m := script{request: `{"stream":true,"tools":[{}]}`}.meter(&heard{})
	pass(m, []byte(word()), clock(100))
	if m.Stalled(clock(10_000)) || !m.Stalled(clock(100).Add(longestHold)) {
		t.Error("a stream that may be holding a call stalls after longestHold")
	}
}

func TestThinkTags(t *testing.T) {
	for name, c := range map[string]struct {
		pieces []string
		answer any // the piece that starts it, from 1
	}{
		"whole tags":             {[]string{`<think>`, `a`, `</think>`, `b`}, 4},
		"split and escaped":      {[]string{`\n\u003cth`, `ink\u003E`, `a<`, `\/think`, `>\n`, `\n`, `b`}, 7},
		"the answer in the same": {[]string{`<think>a`, `</think>b`, `c`}, 2},
		"opened by the template": {[]string{`a`, `b`, `</think>`, `c`}, 4},
		"never closed":           {[]string{`<think>`, `a`}, nil},
		"an answer about tags":   {[]string{`Use `, `<think>`, `a`, `</think>`, `b`}, 1},
		"another tag":            {[]string{`<thin`, `g>`}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			rec, _, _ := script{reads: every(1000, 1000, len(c.pieces), func(i int) string { return delta(`"content":"` + c.pieces[i] + `"`) })}.play()
			expect(t, rec, fields{"ttft_seconds": 1, "first_answer_seconds": c.answer, "hidden_work": nil})
		})
	}
}

func TestAWholeReplyHasTheServersPace(t *testing.T) {
	const counts = `"usage":{"prompt_tokens":3,"completion_tokens":41`
	for name, c := range map[string]struct {
		path, body string
		tpot       any
	}{
		"llama.cpp":            {chatPath, `{"choices":[{}],"timings":{"prompt_n":3,"predicted_n":41,"predicted_ms":2000}}`, .05},
		"Ollama":               {"/api/chat", `{"done":true,"eval_count":41,"eval_duration":2e9}`, .05},
		"vLLM":                 {chatPath, `{"choices":[{}],` + counts + `},"metrics":{"generation_time_ms":2000}}`, .05},
		"Groq":                 {chatPath, `{"choices":[{}],` + counts + `,"prompt_time":0.1,"completion_time":2}}`, .05},
		"SambaNova":            {chatPath, `{"choices":[{}],` + counts + `,"time_to_first_token":0.1,"total_latency":2.1}}`, .05},
		"SGLang":               {"/generate", `{"meta_info":{"completion_tokens":41,"prefill_finished_time":100,"request_finished_ts":102}}`, .05},
		"no times":             {chatPath, `{"choices":[{}],` + counts + `}}`, nil},
		"longer than the call": {chatPath, `{"choices":[{}],` + counts + `},"metrics":{"generation_time_ms":9000}}`, nil},
		"several choices":      {chatPath, `{"choices":[{},{}],` + counts + `},"metrics":{"generation_time_ms":2000}}`, nil},
	} {
		t.Run(name, func(t *testing.T) {
			rec, _, _ := script{path: c.path, request: `{"stream":false}`, reads: at(2200, c.body)}.play()
			want := fields{"tpot_seconds": c.tpot, "tpot_source": nil, "ttft_seconds": nil, "held_seconds": nil}
			if c.tpot != nil {
				want["tpot_source"] = "server"
			}
			expect(t, rec, want)
		})
	}
}
