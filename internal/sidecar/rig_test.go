package sidecar

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokenpace/tokenpace/internal/daemon"
	"github.com/tokenpace/tokenpace/internal/request"
)

// pipes is a listener in memory. A socket would stop the fake clock.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newPipes() *pipes { return &pipes{conns: make(chan net.Conn), closed: make(chan struct{})} }

func (p *pipes) Addr() net.Addr { return &net.TCPAddr{} }

func (p *pipes) Close() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case p.conns <- far:
		return near, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// rig is a running sidecar between a client and an upstream, on a fake clock.
type rig struct {
	*Sidecar
	t               *testing.T
	client          *http.Client
	upstreamPipes   *pipes
	requests, notes lockedBuffer
	// stop is the SIGTERM, and returns once the sidecar has.
	stop func()
}

func withRig(t *testing.T, upstream http.HandlerFunc, adjust func(*Options), test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, upstreamPipes: newPipes()}
		server := &http.Server{Handler: upstream}
		go func() { _ = server.Serve(r.upstreamPipes) }()
		defer server.Close()

		options := DefaultOptions()
		options.Upstream, _ = daemon.ParseURL("engine:8000")
		options.Dial = r.upstreamPipes.dial
		options.RequestLog = "-"
		options.Stdout = &r.requests
		options.Instance = "pod"
		options.Logger = slog.New(slog.NewTextHandler(&r.notes, nil))
		if adjust != nil {
			adjust(&options)
		}
		front := newPipes()
		options.Listener = front
		var err error
		r.Sidecar, err = New(options)
		if err != nil {
			t.Fatal(err)
		}
		r.client = &http.Client{Transport: &http.Transport{DialContext: front.dial, DisableCompression: true}}
		defer r.client.CloseIdleConnections()

		ctx, cancel := context.WithCancel(context.Background())
		stopped := make(chan error, 1)
		go func() { stopped <- r.Run(ctx) }()
		r.stop = sync.OnceFunc(func() {
			cancel()
			if err := <-stopped; err != nil {
				t.Error(err)
			}
		})
		defer r.stop()
		test(t, r)
	})
}

const chatPath = "/v1/chat/completions"

func chat(model string) string { return fmt.Sprintf(`{"model":%q,"stream":true}`, model) }

// open sends a request and returns once its reply's header has come. The header is pairs of name and value.
func (r *rig) open(path string, body io.Reader, header ...string) io.ReadCloser {
	req, _ := http.NewRequest(http.MethodPost, "http://sidecar"+path, body)
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	resp, err := r.client.Do(req)
	if err != nil {
		return io.NopCloser(strings.NewReader(err.Error()))
	}
	return resp.Body
}

func (r *rig) post(path, body string, header ...string) string {
	return drain(r.open(path, strings.NewReader(body), header...))
}

func drain(reply io.ReadCloser) string {
	defer reply.Close()
	body, _ := io.ReadAll(reply)
	return string(body)
}

func (r *rig) records(want int) (records []request.Record) {
	r.t.Helper()
	synctest.Wait()
	for line := range strings.Lines(r.requests.String()) {
		var rec request.Record
		if err := json.Unmarshal([]byte(line), &rec); err != nil {
			r.t.Fatal(err)
		}
		records = append(records, rec)
	}
	if len(records) != want {
		r.t.Fatalf("%d records, want %d:\n%.2000s\n%s", len(records), want, r.requests.String(), r.notes.String())
	}
	return records
}

func (r *rig) get(path string) *httptest.ResponseRecorder {
	synctest.Wait()
	recorder := httptest.NewRecorder()
	r.Handler().ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, path, nil))
	return recorder
}

// series gives the lines of a scrape that hold every one of the parts.
func (r *rig) series(parts ...string) (lines []string) {
	for line := range strings.Lines(r.get("/metrics").Body.String()) {
		matches := !strings.HasPrefix(line, "#")
		for _, part := range parts {
			matches = matches && strings.Contains(line, part)
		}
		if matches {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}

func (r *rig) expectSum(want float64, parts ...string) {
	r.t.Helper()
	total := 0.0
	for _, line := range r.series(parts...) {
		value, _ := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
		total += value
	}
	if diff := total - want; diff > 1e-9 || diff < -1e-9 {
		r.t.Errorf("%v adds up to %v, want %v", parts, total, want)
	}
}

const (
	token      = `data: {"id":"cmpl-1","choices":[{"delta":{"content":"a"}}]}` + "\n\n"
	finished   = `data: {"choices":[{"finish_reason":"length"}]}` + "\n\n"
	terminator = "data: [DONE]\n\n"
)

func usageChunk(tokens int, more string) string {
	return fmt.Sprintf(`data: {"choices":[],"usage":{"prompt_tokens":300,"completion_tokens":%d}%s}`+"\n\n", tokens, more)
}

func send(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

// pause waits, and says whether the request is still wanted.
func pause(req *http.Request, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-req.Context().Done():
		return false
	}
}

// paced streams tokens after a wait, and then the tail.
func paced(wait, gap time.Duration, tokens int, tail string) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		next := wait
		for i := 0; i < tokens && pause(req, next); i++ {
			send(w, token)
			next = gap
		}
		send(w, tail)
	}
}

func usual() http.HandlerFunc {
	return paced(300*time.Millisecond, 20*time.Millisecond, 11, finished+usageChunk(11, "")+terminator)
}
