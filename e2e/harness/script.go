package harness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/tidwall/gjson"
)

// ScriptInputTokens is the prompt size that Finish reports.
const ScriptInputTokens = 7

// Script answers every request by taking its steps in order. Its events are
// OpenAI chat chunks, and the headers leave with the first of them.
type Script []Step

// Step is one act of a Script. It returns false to end the reply.
type Step func(*Exchange) bool

// Exchange is the request that a Script is answering.
type Exchange struct {
	Writer  http.ResponseWriter
	Request *http.Request
	Body    []byte
	// Tokens counts the output events sent.
	Tokens int

	modelJSON []byte
}

// Completion is a whole reply of n tokens, gap apart.
func Completion(n int, gap time.Duration) Script { return Script{Tokens(n, gap), Finish()} }

// ServeHTTP implements http.Handler.
func (s Script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	x := &Exchange{Writer: w, Request: r, Body: body}
	x.modelJSON, _ = json.Marshal(cmp.Or(gjson.GetBytes(body, "model").Str, ModelName))
	w.Header().Set("Content-Type", "text/event-stream")
	for _, step := range s {
		if !step(x) {
			return
		}
	}
}

// Send writes text and flushes it.
func (x *Exchange) Send(text string) bool {
	_, err := io.WriteString(x.Writer, text)
	return err == nil && http.NewResponseController(x.Writer).Flush() == nil
}

func (x *Exchange) chunk(fields string) string {
	return fmt.Sprintf(`data: {"id":"chatcmpl-mock","object":"chat.completion.chunk","model":%s,%s}`+"\n\n", x.modelJSON, fields)
}

// Raw sends text as it is. Raw("") sends only the headers.
func Raw(text string) Step { return func(x *Exchange) bool { return x.Send(text) } }

// Text sends one output event.
func Text(content string) Step {
	quoted, _ := json.Marshal(content)
	fields := fmt.Sprintf(`"choices":[{"index":0,"delta":{"content":%s},"finish_reason":null}]`, quoted)
	return func(x *Exchange) bool {
		x.Tokens++
		return x.Send(x.chunk(fields))
	}
}

// Tokens sends n output events: the first at once, the others on a schedule of one each gap.
func Tokens(n int, gap time.Duration) Step {
	word := Text(" bad")
	return func(x *Exchange) bool {
		start := time.Now()
		for i := range n {
			if !Sleep(time.Until(start.Add(time.Duration(i)*gap)))(x) || !word(x) {
				return false
			}
		}
		return true
	}
}

// Finish sends the finish reason, usage if the request asked for it, and [DONE].
func Finish() Step {
	return func(x *Exchange) bool {
		text := x.chunk(`"choices":[{"index":0,"delta":{},"finish_reason":"length"}]`)
		if gjson.GetBytes(x.Body, "stream_options.include_usage").Bool() {
			text += x.chunk(fmt.Sprintf(`"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d}`, ScriptInputTokens, x.Tokens))
		}
		return x.Send(text + "data: [DONE]\n\n")
	}
}

// Refuse answers with a status and an OpenAI-style error.
func Refuse(status int, message string) Step {
	return func(x *Exchange) bool {
		x.Writer.Header().Set("Content-Type", "application/json")
		x.Writer.WriteHeader(status)
		_ = json.NewEncoder(x.Writer).Encode(map[string]any{"error": map[string]any{"message": message, "code": status}})
		return false
	}
}

// Sleep pauses.
func Sleep(d time.Duration) Step {
	return func(x *Exchange) bool { return d <= 0 || waitFor(x, time.After(d)) }
}

// Hold pauses until gate is closed or sent to. Hold(nil) hangs until the client leaves.
func Hold(gate <-chan struct{}) Step { return func(x *Exchange) bool { return waitFor(x, gate) } }

func waitFor[V any](x *Exchange, signal <-chan V) bool {
	select {
	case <-signal:
		return true
	case <-x.Request.Context().Done():
		return false
	}
}

// Reset ends the connection with a TCP reset.
func Reset() Step {
	return func(x *Exchange) bool {
		conn, _, err := http.NewResponseController(x.Writer).Hijack()
		if err != nil {
			panic(http.ErrAbortHandler) // HTTP/2 resets the stream
		}
		if tcp, ok := conn.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0)
		}
		_ = conn.Close()
		return false
	}
}

// ByModel answers each request with the script of the model that it names, or else that of "".
func ByModel(scripts map[string]Script) Script {
	return Script{func(x *Exchange) bool {
		script, ok := scripts[gjson.GetBytes(x.Body, "model").Str]
		if !ok {
			script = scripts[""]
		}
		for _, step := range script {
			if !step(x) {
				break
			}
		}
		return false
	}}
}
