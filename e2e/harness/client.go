package harness

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"time"

	"github.com/tidwall/gjson"
)

// Request is one HTTP call.
type Request struct {
	URL string
	// Method is GET without a body and POST with one, unless set.
	Method string
	// Body is a string, an io.Reader, or a value to be sent as JSON.
	Body any
	// Header may hold Host.
	Header http.Header
	// Client is, unless set, one that opens a connection for this call alone,
	// leaves bodies as they are and gives up after twice Patience.
	Client *http.Client
}

// Chat is a streamed OpenAI chat completion.
type Chat struct {
	Model     string // "tiny" unless set
	Prompt    string // "bad" unless set
	MaxTokens int    // 16 unless set
	NoUsage   bool   // leaves out stream_options
	// Extra adds to the body's fields, or replaces them.
	Extra  map[string]any
	Header http.Header
}

// To addresses the chat to a server, given as http://host:port.
func (c Chat) To(server string) Request {
	body := map[string]any{
		"model":      cmp.Or(c.Model, ModelName),
		"messages":   []map[string]string{{"role": "user", "content": cmp.Or(c.Prompt, "bad")}},
		"max_tokens": cmp.Or(c.MaxTokens, 16),
		"stream":     true,
	}
	if !c.NoUsage {
		body["stream_options"] = map[string]bool{"include_usage": true}
	}
	maps.Copy(body, c.Extra)
	return Request{URL: server + "/v1/chat/completions", Body: body, Header: c.Header}
}

// Event is the payload of one SSE data line or one line of JSON, with its arrival.
type Event struct {
	At   time.Time
	Data string
}

// Get reads a field by its gjson path.
func (e Event) Get(path string) gjson.Result { return gjson.Get(e.Data, path) }

// Reply is a response, as far as it has been read.
type Reply struct {
	Sent   time.Time
	Status int
	Header http.Header
	Body   []byte
	Events []Event

	source io.Closer
	lines  *bufio.Reader
}

// Open sends the request and returns with the reply's headers.
func (r Request) Open(ctx context.Context) (*Reply, error) {
	var body io.Reader
	switch value := r.Body.(type) {
	case nil:
	case io.Reader:
		body = value
	case string:
		body = bytes.NewBufferString(value)
	default:
		encoded, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		body = bytes.NewReader(encoded)
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, r.URL, body)
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Method = cmp.Or(r.Method, http.MethodPost)
		request.Header.Set("Content-Type", "application/json")
	}
	maps.Copy(request.Header, r.Header)
	request.Host = cmp.Or(r.Header.Get("Host"), request.Host)
	client := r.Client
	if client == nil {
		client = &http.Client{Timeout: 2 * Patience, Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}
	}
	sent := time.Now()
	response, err := client.Do(request) //nolint:bodyclose // Reply.Close does
	if err != nil {
		return nil, err
	}
	return &Reply{
		Sent: sent, Status: response.StatusCode, Header: response.Header, source: response.Body, lines: bufio.NewReader(response.Body),
	}, nil
}

// Do sends the request and reads the whole reply. A broken stream gives both what came and an error.
func (r Request) Do(ctx context.Context) (*Reply, error) {
	reply, err := r.Open(ctx)
	if err != nil {
		return nil, err
	}
	return reply, reply.ReadAll()
}

// OK is Do for a request that must give 200.
func (r Request) OK(t T) *Reply {
	t.Helper()
	return r.Expect(t, http.StatusOK)
}

// Expect is Do for a request that must give a whole reply of that status.
func (r Request) Expect(t T, status int) *Reply {
	t.Helper()
	reply, err := r.Do(context.Background())
	Check(t, err)
	if reply.Status != status {
		t.Fatalf("%s gave %d, want %d: %.500s", r.URL, reply.Status, status, reply.Body)
	}
	return reply
}

// Begin opens a stream and reads its first n events. The stream is closed when the test ends.
func (r Request) Begin(t T, n int) *Reply {
	t.Helper()
	reply, err := r.Open(context.Background())
	Check(t, err)
	t.Cleanup(reply.Close)
	for len(reply.Events) < n {
		if _, err := reply.Next(); err != nil {
			t.Fatalf("status %d, then %v after %d of %d events", reply.Status, err, len(reply.Events), n)
		}
	}
	return reply
}

// Get returns the body of a page that must give 200.
func Get(t T, url string) []byte {
	t.Helper()
	return Request{URL: url}.OK(t).Body
}

// Next reads the next event. It returns io.EOF at the clean end of the body.
func (r *Reply) Next() (Event, error) {
	for {
		line, err := r.lines.ReadBytes('\n')
		r.Body = append(r.Body, line...)
		data, isSSE := bytes.CutPrefix(line, []byte("data:"))
		whole := err == nil || errors.Is(err, io.EOF)
		if whole && (isSSE || bytes.HasPrefix(line, []byte("{"))) {
			event := Event{time.Now(), string(bytes.TrimSpace(data))}
			r.Events = append(r.Events, event)
			return event, nil
		}
		if err != nil {
			return Event{}, err
		}
	}
}

// ReadAll reads the rest of the body and closes it.
func (r *Reply) ReadAll() error {
	defer r.Close()
	for {
		if _, err := r.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// Close hangs up.
func (r *Reply) Close() { _ = r.source.Close() }

// Last reads a field from the last event that has it, such as "usage.completion_tokens".
func (r *Reply) Last(path string) (found gjson.Result) {
	for i := len(r.Events) - 1; i >= 0 && found.Type == gjson.Null; i-- {
		found = r.Events[i].Get(path)
	}
	return found
}
