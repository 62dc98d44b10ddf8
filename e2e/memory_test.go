package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

// These tests are a quarter the size of what deploy/ ships: a container of 64 MiB, and 80% of it for Go.
const (
	containerLimit = 64 * harness.MiB
	goLimit        = "51MiB"
)

// serveConfined starts a sidecar that fails the test if the kernel would have killed it.
func serveConfined(t *testing.T, upstream *harness.Upstream, flags ...string) *harness.Sidecar {
	s := harness.StartSidecar(t, harness.Command{Args: append([]string{"--upstream", upstream.URL}, flags...), Env: []string{"GOMEMLIMIT=" + goLimit}})
	t.Cleanup(func() {
		peak := s.Memory().PeakAnonymous()
		t.Logf("peak memory: %.0f MiB", peak/harness.MiB)
		if peak > containerLimit {
			t.Error("that is past the container's limit")
		}
	})
	return s
}

// gathering holds replies until it is opened.
type gathering struct {
	gate    chan struct{}
	arrived atomic.Int64
}

func newGathering() *gathering { return &gathering{gate: make(chan struct{})} }

func (g *gathering) wait(x *harness.Exchange) bool {
	x.Body = nil
	g.arrived.Add(1)
	return harness.Hold(g.gate)(x)
}

// send has n requests in flight together, and returns how many of them were refused. The others must end whole.
func (g *gathering) send(t *testing.T, request harness.Request, n int) int {
	var refused atomic.Int64
	var clients sync.WaitGroup
	for range n {
		clients.Go(func() {
			reply, err := request.Do(context.Background())
			if err == nil && reply.Header.Get("X-Tokenpace-Error") == "overloaded" {
				refused.Add(1)
			} else if err != nil || !strings.HasSuffix(string(reply.Body), "[DONE]\n\n") {
				t.Errorf("a request did not end whole: %v", err)
			}
		})
	}
	harness.Eventually(t, func() error {
		return harness.Want(int(g.arrived.Load()+refused.Load()) == n || t.Failed(), "%d of %d requests have arrived", g.arrived.Load(), n)
	})
	close(g.gate)
	clients.Wait()
	return int(refused.Load())
}

func TestMemoryOptionalWorkGoesBeforeAnyRequest(t *testing.T) {
	withPrompt := func(size int) string {
		return fmt.Sprintf(`{"model":"m","stream":true,"messages":[{"role":"user","content":"%s"}]}`, strings.Repeat("x", size))
	}
	large := `data: {"choices":[{"delta":{"content":"` + strings.Repeat("x", 900*harness.KiB)
	for what, c := range map[string]struct {
		requests      int
		body          string
		before, after string // what the upstream sends around the wait
		flag          string
	}{
		"edit":        {requests: 32, body: withPrompt(3e6), flag: "--inject-usage"},
		"retry_copy":  {requests: 300, body: withPrompt(200e3)},
		"large_event": {requests: 100, body: withPrompt(1), before: large, after: `"}}]}` + "\n\n"},
	} {
		t.Run(what, func(t *testing.T) {
			g := newGathering()
			script := harness.Script{g.wait, harness.Raw(c.after), harness.Tokens(2, 0), harness.Finish()}
			if c.before != "" {
				script = append(harness.Script{harness.Raw(c.before)}, script...)
			}
			s := serveConfined(t, harness.StartUpstream(t, script), strings.Fields(c.flag)...)
			if refused := g.send(t, harness.Request{URL: s.URL + "/v1/chat/completions", Body: c.body}, c.requests); refused > 0 {
				t.Errorf("%d requests were refused", refused)
			}
			// A copy lasts 2 s, so a slow machine may never hold too many.
			if what != "retry_copy" {
				s.AwaitAbove(0, "tokenpace_memory_shed_total", "what="+what)
			}
		})
	}
}

func TestMemoryStreamsPastTheBudgetAreRefused(t *testing.T) {
	const requests = 1500
	g := newGathering()
	s := serveConfined(t, harness.StartUpstream(t, harness.Script{harness.Tokens(1, 0), g.wait, harness.Finish()}))
	refused := g.send(t, harness.Chat{}.To(s.URL), requests)
	t.Logf("%d of %d were refused", refused, requests)
	if refused == 0 || refused == requests {
		t.Fail()
	}
	s.AwaitSum(float64(refused), "tokenpace_shed_requests_total")
	harness.Chat{}.To(s.URL).OK(t)
}

func TestMemorySlowReadersBehindHTTP2(t *testing.T) {
	const readers, pieces = 40, 128
	piece := strings.Repeat("x", 64*harness.KiB)
	script := harness.Script{func(x *harness.Exchange) bool {
		for i := 0; i < pieces && x.Send(piece); i++ {
		}
		return false
	}}
	s := serveConfined(t, harness.StartUpstream(t, script, withH2C), "--upstream.protocol", "h2c")
	var bodies []io.Reader
	for range readers {
		reply, err := http.Get(s.URL + "/v1/files/1/content")
		harness.Check(t, err)
		defer reply.Body.Close()
		bodies = append(bodies, reply.Body)
	}
	// Each waits unread while those before it are read.
	for _, body := range bodies {
		if n, err := io.Copy(io.Discard, body); err != nil || n != int64(pieces*len(piece)) {
			t.Errorf("a reply ended after %d bytes: %v", n, err)
		}
	}
	s.AwaitAbove(0, "tokenpace_memory_shed_total", "what=read_ahead")
}

func TestMemoryIdleConnectionsMakeRoomForStreams(t *testing.T) {
	g, routes := newGathering(), http.NewServeMux()
	routes.Handle("GET /", harness.Script{})
	routes.Handle("POST /", harness.Script{harness.Tokens(1, 0), g.wait, harness.Finish()})
	s := serveConfined(t, harness.StartUpstream(t, routes))
	for range 3500 {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
		harness.Check(t, err)
		defer conn.Close()
		_, _ = io.WriteString(conn, "GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
		if status, _ := bufio.NewReaderSize(conn, 256).ReadString('\n'); !strings.Contains(status, "200") {
			t.Fatalf("a new connection got %q", status)
		}
	}
	if refused := g.send(t, harness.Chat{}.To(s.URL), 300); refused > 0 {
		t.Errorf("%d streams were refused", refused)
	}
	s.AwaitAbove(0, "tokenpace_memory_shed_total", "what=idle_connection")
}
