// Package tap writes a simulated reply as a server would, and reads it back with
// the sidecar's own meter. An evaluation then knows no more of held output and
// of several choices than the wire shows.
package tap

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/request/measure"
	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/verdict"
	"github.com/tokenpace/tokenpace/internal/wire"
)

const tokenText = " bad"

// Server says what a server tells of its own work.
type Server struct {
	// Timings adds llama.cpp's prefill and decode times to a reply that is not streamed.
	Timings bool
	// HidesCache leaves the cached tokens out of the usage.
	HidesCache bool

	habits measure.Habits
}

// Needed says whether sim.Job.Record would not describe the job's reply.
func (s *Server) Needed(j *sim.Job) bool {
	return j.Refusal == 0 && (j.Hold != sim.NotHeld || j.Choices > 1 || j.Unstreamed && s.Timings)
}

// Reply is one reply on its way into a pipeline.
type Reply struct {
	server *Server
	job    *sim.Job
	meter  *measure.Meter
	made   []int // tokens of each choice
	buffer []byte
}

// Begin starts the reply to a job, whose outputs go to flight.
func (s *Server) Begin(j *sim.Job, flight *verdict.Flight) *Reply {
	arrival := j.Arrival()
	head := wire.Head{
		Route: wire.MatchRoute("/v1/chat/completions"),
		Request: wire.Request{
			Model: arrival.Model, Stream: arrival.Stream, Choices: arrival.Choices,
			Operation: arrival.Operation, Prompts: 1, OffersTools: arrival.MayHold,
		},
		Header: func(string) string { return "" },
	}
	options := measure.Options{
		Objective: verdict.DefaultConfig().Limits.Objective, StallThreshold: time.Second, MaxEvent: wire.DefaultMaxEvent,
		Habits: &s.habits,
	}
	r := &Reply{server: s, job: j, meter: measure.New(arrival.At, head, options, listener{flight}), made: make([]int, 1+len(j.Others))}
	if j.Hold == sim.Reasoning && arrival.Stream {
		r.delta(0, role, "", "")
		r.send(arrival.At)
	}
	return r
}

type listener struct{ *verdict.Flight }

func (listener) Latency(time.Duration, int64) {}
func (listener) Named(string)                 {}

// The starts of deltas. Each but role is followed by text and by what closes it.
const (
	role      = `"role":"assistant","content":""`
	content   = `"content":"`
	callName  = `"tool_calls":[{"index":0,"id":"call_1","type":"function","function":{"name":"lookup","arguments":"`
	callText  = `"tool_calls":[{"index":0,"function":{"arguments":"`
	closeText = `"`
	closeCall = `"}}]`
)

// Output takes the tokens that the engine has made for one choice.
func (r *Reply) Output(choice *sim.Job, o request.Output) {
	index, before := choice.Choice, r.made[choice.Choice]
	r.made[index] += int(o.Tokens)
	made, held := r.made[index], min(choice.Held, choice.Output-1)
	done := made >= choice.Output
	shown := max(0, made-max(before, held))
	text := func(tokens int) string { return strings.Repeat(tokenText, tokens) }

	if before == 0 && choice.Hold != sim.WholeCall && choice.Hold != sim.Reasoning {
		r.delta(index, role, "", "")
	}
	finish := "length"
	switch choice.Hold {
	case sim.WholeCall:
		finish = "tool_calls"
		if done {
			r.delta(index, `"role":"assistant",`+callName, text(made), closeCall)
		}
	case sim.CallName:
		finish = "tool_calls"
		if shown > 0 && before <= held {
			r.delta(index, callName, text(shown-1), closeCall)
		} else if shown > 0 {
			r.delta(index, callText, text(shown), closeCall)
		}
	case sim.StopString:
		if done {
			shown += held
		}
		r.delta(index, content, text(shown), closeText)
	case sim.Reasoning, sim.NotHeld:
		if shown > 0 {
			r.delta(index, content, text(shown), closeText)
		}
	}
	if done {
		r.buffer = fmt.Appendf(r.buffer, `%s%d,"delta":{},"finish_reason":%q}]}`+"\n\n", chunk, index, finish)
	}
	r.send(o.At)
}

const chunk = `data: {"object":"chat.completion.chunk","choices":[{"index":`

func (r *Reply) delta(index int, open, text, closing string) {
	r.buffer = strconv.AppendInt(append(r.buffer, chunk...), int64(index), 10)
	for _, part := range [...]string{`,"delta":{`, open, text, closing, "}}]}\n\n"} {
		r.buffer = append(r.buffer, part...)
	}
}

func (r *Reply) send(at time.Time) {
	if len(r.buffer) > 0 {
		r.meter.Read(r.buffer, measure.Timing{Arrived: at, Written: at})
		r.buffer = r.buffer[:0]
	}
}

// End gives the record of the ended job, and what the server said of its phases.
func (r *Reply) End() (*request.Record, verdict.PhaseEvidence) {
	j, tokens := r.job, r.job.Output
	for _, other := range j.Others {
		tokens += other
	}
	usage := fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d`, j.Input, tokens)
	if !r.server.HidesCache {
		usage += fmt.Sprintf(`,"prompt_tokens_details":{"cached_tokens":%d}`, j.Cached)
	}
	usage += "}"
	if j.Unstreamed && r.server.Timings {
		usage += fmt.Sprintf(`,"timings":{"prompt_n":%d,"prompt_ms":%f,"predicted_n":%d,"predicted_ms":%f}`,
			j.Input-j.Cached, 1000*j.Prefill.Seconds(), j.Output, 1000*(j.Last-j.First).Seconds())
	}
	if j.Unstreamed {
		r.buffer = fmt.Appendf(r.buffer,
			`{"object":"chat.completion","choices":[{"index":0,"message":{"content":%q},"finish_reason":"length"}],%s}`,
			strings.Repeat(tokenText, j.Output), usage)
	} else {
		r.buffer = fmt.Appendf(r.buffer, `data: {"object":"chat.completion.chunk","choices":[],%s}`+"\n\ndata: [DONE]\n\n", usage)
	}
	r.send(sim.Epoch().Add(j.Last))

	arrival := j.Arrival()
	rec := &request.Record{
		V: request.Version, Start: request.Time{Time: arrival.At}, Model: arrival.Model,
		Operation: arrival.Operation, Stream: arrival.Stream,
		Status: 200, Choices: arrival.Choices, RequestBytes: arrival.Bytes, Duration: (j.Last - j.At).Seconds(),
	}
	r.meter.Finish(measure.Complete, rec)
	return rec, verdict.PhaseEvidence{Reported: r.meter.Reply().Timing}
}
