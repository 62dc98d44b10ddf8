package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	maxBodyBytes     = 4 << 20
	maxOutputTokens  = 1 << 15
	defaultMaxTokens = 128
	tokenText        = " word"
)

type chatRequest struct {
	Model               string `json:"model"`
	Stream              bool   `json:"stream"`
	MaxTokens           int    `json:"max_tokens"`
	MaxCompletionTokens int    `json:"max_completion_tokens"`
	StreamOptions       struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	Messages []json.RawMessage `json:"messages"`
}

// prefix names what the prompt may share with others: its first message, if more follow.
func (c *chatRequest) prefix() (name uint64, tokens int) {
	if len(c.Messages) < 2 {
		return 0, 0
	}
	return uint64(crc32.ChecksumIEEE(c.Messages[0])), len(c.Messages[0]) / bytesPerToken
}

func (s *Server) chat(w http.ResponseWriter, r *http.Request) {
	var asked chatRequest
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err == nil {
		err = json.Unmarshal(body, &asked)
	}
	output := cmp.Or(asked.MaxCompletionTokens, asked.MaxTokens, defaultMaxTokens)
	if err == nil && (output < 1 || output > maxOutputTokens) {
		err = fmt.Errorf("max_tokens must be from 1 to %d", maxOutputTokens)
	}
	if err != nil {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error":{"type":"invalid_request_error","message":%s}}`, quote(err.Error()))
		return
	}

	var job *Job
	var id int
	events := make(chan uint16, output)
	prefix, prefixTokens := asked.prefix()
	s.change(func(now time.Duration) {
		job = s.cluster.Submit(Request{
			At: now, Model: asked.Model, Input: len(body) / bytesPerToken, Output: output, Unstreamed: !asked.Stream,
			Prefix: prefix, PrefixTokens: prefixTokens,
		})
		job.Tag = reply{events}
		s.requests++
		id = s.requests
	})
	defer s.change(func(time.Duration) { s.cluster.Cancel(job) })

	head := fmt.Sprintf(`"id":"chatcmpl-%d","created":%d,"model":%s`, id, time.Now().Unix(), quote(job.Model))
	if !asked.Stream {
		s.await(r, events)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{%s,"object":"chat.completion",`+
			`"choices":[{"index":0,"message":{"role":"assistant","content":"%s"},"finish_reason":"length"}],%s}`,
			head, strings.Repeat(tokenText, output), s.usage(job))
		return
	}

	w.Header().Set("Content-Type", "text/event-stream")
	flusher := http.NewResponseController(w)
	chunk := `data: {` + head + `,"object":"chat.completion.chunk",`
	delta := func(delta, finish string) {
		fmt.Fprint(w, chunk+`"choices":[{"index":0,"delta":{`+delta+`},"finish_reason":`+finish+"}]}\n\n")
	}
	delta(`"role":"assistant","content":""`, "null")
	for flusher.Flush() == nil {
		tokens := s.await(r, events)
		if tokens == 0 {
			break
		}
		delta(`"content":"`+strings.Repeat(tokenText, tokens)+`"`, "null")
	}
	delta("", `"length"`)
	if asked.StreamOptions.IncludeUsage {
		fmt.Fprint(w, chunk+`"choices":[],`+s.usage(job)+"}\n\n")
	}
	fmt.Fprint(w, "data: [DONE]\n\n")
}

// usage names the cached tokens of a job that has ended, where the engine has a prefix cache.
func (s *Server) usage(j *Job) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	details := ""
	if s.cluster.engines[0].cfg.PrefixCache {
		details = fmt.Sprintf(`,"prompt_tokens_details":{"cached_tokens":%d}`, j.Cached)
	}
	return fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d%s}`,
		j.Input, j.Output, j.Input+j.Output, details)
}

// await gives the tokens in the next event, or 0 at the end. It aborts the
// handler if the client leaves or the server closes.
func (s *Server) await(r *http.Request, events <-chan uint16) int {
	select {
	case tokens := <-events:
		return int(tokens)
	case <-r.Context().Done():
	case <-s.closed:
	}
	panic(http.ErrAbortHandler)
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // a string always marshals
	return quoted
}
