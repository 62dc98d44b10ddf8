package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/request"
)

const (
	steadyModel = "steady"
	kindHeader  = "X-Soak-Kind"
	chatPath    = "/v1/chat/completions"
	// These kinds come only in surges.
	image, slowReader = "image", "slow reader"
)

// kind is one sort of request: what the upstream does, and what must come of it.
type kind struct {
	name    string
	weight  int
	path    string
	script  harness.Script
	status  int
	outcome request.Outcome
	tokens  int64
	// unread events are too large to be counted, which shows where memory was too short to ask for usage.
	unread int64
	// leaves says that the client hangs up after the first event, and breaks that the upstream does.
	leaves, breaks bool
	// prompt is the size of a large one, and pause how long the client waits before it reads.
	prompt int
	pause  time.Duration
}

func kinds() []kind {
	const gap = 10 * time.Millisecond
	as := func(contentType string) harness.Step {
		return func(x *harness.Exchange) bool {
			x.Writer.Header().Set("Content-Type", contentType)
			return true
		}
	}
	few, pause := harness.Tokens(5, gap), harness.Sleep(gap)
	ollama := harness.Raw(`{"message":{"content":" bad"},"done":false}` + "\n")
	anthropic := harness.Raw("event: content_block_delta\n" +
		`data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":" bad"}}` + "\n\n")
	return []kind{
		{name: "short", weight: 40, path: chatPath, script: harness.Completion(20, gap), status: 200, outcome: request.OK, tokens: 20},
		{name: "long", weight: 4, path: chatPath, script: harness.Completion(200, gap), status: 200, outcome: request.OK, tokens: 200},
		{name: "huge event", weight: 2, path: chatPath, status: 200, outcome: request.OK, tokens: 11, unread: 1,
			script: harness.Script{few, harness.Text(strings.Repeat("x", 200*harness.KiB)), few, harness.Finish()}},
		{name: "Ollama", weight: 8, path: "/api/chat", status: 200, outcome: request.OK, tokens: 2,
			script: harness.Script{
				as("application/x-ndjson"), ollama, pause, ollama,
				harness.Raw(`{"done":true,"done_reason":"length","prompt_eval_count":7,"eval_count":2}` + "\n"),
			}},
		{name: "Messages", weight: 8, path: "/v1/messages", status: 200, outcome: request.OK, tokens: 2,
			script: harness.Script{anthropic, pause, anthropic,
				harness.Raw(`data: {"type":"message_delta","delta":{"stop_reason":"max_tokens"},"usage":{"output_tokens":2}}` +
					"\n\n" + `data: {"type":"message_stop"}` + "\n\n")}},
		{name: "embeddings", weight: 8, path: "/v1/embeddings", status: 200, outcome: request.OK,
			script: harness.Script{
				as("application/json"), pause, harness.Raw(`{"data":[{"embedding":[0.5]}],"usage":{"prompt_tokens":7}}`),
			}},
		{
			name: "long prompt", weight: 4, path: chatPath, script: harness.Completion(5, gap),
			status: 200, outcome: request.OK, tokens: 5, prompt: 200e3,
		},
		{name: image, path: chatPath, status: 200, outcome: request.OK, tokens: 5, prompt: 3e6,
			script: harness.Script{harness.Sleep(2 * time.Second), few, harness.Finish()}},
		{name: slowReader, path: "/v1/embeddings", status: 200, outcome: request.OK, pause: 2 * time.Second,
			script: harness.Script{
				as("application/json"),
				harness.Raw(`{"data":[{"embedding":"` + strings.Repeat("A", 8e6) + `"}],"usage":{"prompt_tokens":7}}`),
			}},
		{
			name: "rejected", weight: 3, path: chatPath, script: harness.Script{harness.Refuse(404, "no such model")},
			status: 404, outcome: request.Rejected,
		},
		{
			name: "throttled", weight: 3, path: chatPath, script: harness.Script{harness.Refuse(429, "slow down")},
			status: 429, outcome: request.Throttled,
		},
		{
			name: "failed", weight: 3, path: chatPath, script: harness.Script{harness.Refuse(500, "out of memory")},
			status: 500, outcome: request.Error,
		},
		{name: "error in a 200", weight: 3, path: chatPath, status: 200, outcome: request.Error, tokens: 5,
			script: harness.Script{few, harness.Raw(`data: {"error":{"message":"out of memory"}}` + "\n\n")}},
		{name: "no reply", weight: 3, path: chatPath, script: harness.Script{harness.Reset()}, status: 502, outcome: request.Error},
		{
			name: "reset", weight: 4, path: chatPath, script: harness.Script{few, pause, harness.Reset()},
			status: 200, outcome: request.Interrupted, breaks: true,
		},
		{
			name: "client leaves", weight: 6, path: chatPath, script: harness.Script{few, harness.Hold(nil)},
			status: 200, outcome: request.Cancelled, leaves: true,
		},
	}
}

// engine answers each request as its kind says.
func engine(kinds []kind) http.Handler {
	scripts := map[string]harness.Script{}
	for _, k := range kinds {
		scripts[k.name] = k.script
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { scripts[r.Header.Get(kindHeader)].ServeHTTP(w, r) })
}

type client struct {
	*soak
	http   *http.Client
	random *rand.Rand
	mix    []kind
}

func newClient(s *soak, seed, index uint64) *client {
	// One in four speaks HTTP/2.
	transport := &http.Transport{Protocols: protocols(index%4 != 3, index%4 == 3)}
	c := &client{soak: s, random: rand.New(rand.NewPCG(seed, index)), http: &http.Client{Timeout: harness.Patience, Transport: transport}}
	for _, k := range s.kinds {
		for range k.weight {
			c.mix = append(c.mix, k)
		}
	}
	return c
}

func (c *client) run(ctx context.Context) {
	for ctx.Err() == nil && !c.t.Failed() {
		c.send(&c.mix[c.random.IntN(len(c.mix))], true)
		time.Sleep(time.Duration(c.random.Int64N(int64(100 * time.Millisecond))))
	}
}

func (c *client) send(k *kind, mayMakeUp bool) {
	entry, traceID := c.ledger.open(k)
	chat := harness.Chat{Model: steadyModel, Prompt: strings.Repeat("x", k.prompt), NoUsage: c.random.IntN(2) == 0, Header: http.Header{
		kindHeader: {k.name}, "Traceparent": {"00-" + traceID + "-00000000000000a1-01"}, "X-Tenant": {"regular"},
	}}
	if mayMakeUp && c.random.IntN(10) == 0 {
		chat.Model = fmt.Sprint("made-up-", c.random.Uint32())
		chat.Header.Set("X-Tenant", chat.Model)
	}
	request := chat.To(c.sidecar.URL)
	request.URL, request.Client = c.sidecar.URL+k.path, c.http

	// A surge moves so many bytes that its own requests take as long as the machine needs.
	if k.weight > 0 {
		defer func(began time.Time) { c.slowest.note(time.Since(began)) }(time.Now())
	}
	crashesBefore := c.ledger.crashes.Load()
	reply, err := request.Open(context.Background())
	if err != nil {
		c.t.Errorf("%s: no answer: %v", k.name, err)
		return
	}
	time.Sleep(k.pause)
	if k.leaves {
		_, err = reply.Next()
		reply.Close()
	} else {
		err = reply.ReadAll()
	}
	entry.crashed = crashesBefore%2 == 1 || c.ledger.crashes.Load() != crashesBefore
	if !entry.crashed && (reply.Status != k.status || (err != nil) != k.breaks) {
		c.t.Errorf("%s: status %d and error %v", k.name, reply.Status, err)
	}
}
