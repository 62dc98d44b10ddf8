package e2e

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/request"
)

// wantOwnError checks a reply that tokenpace made itself.
func wantOwnError(t *testing.T, reply *harness.Reply, reason string) {
	t.Helper()
	if got := reply.Header.Get("X-Tokenpace-Error"); got != reason || reply.Last("error.message").Str == "" {
		t.Errorf("X-Tokenpace-Error is %q with the body %s; want %q and an OpenAI-style error", got, reply.Body, reason)
	}
}

func wantRequests(t *testing.T, upstream *harness.Upstream, want int) {
	t.Helper()
	if got := upstream.Requests(); got != want {
		t.Errorf("the upstream ran %d requests, want %d", got, want)
	}
}

func wantBroken(t *testing.T, stream *harness.Reply) {
	t.Helper()
	if err := stream.ReadAll(); !errors.Is(err, io.ErrUnexpectedEOF) && !errors.As(err, new(*net.OpError)) {
		t.Errorf("the stream ended with %v, want a broken transfer", err)
	}
}

func TestUpstreamRestarts(t *testing.T) {
	t.Parallel()
	upstream := harness.StartUpstream(t, harness.ByModel(map[string]harness.Script{
		"":     harness.Completion(5, 0),
		"long": {harness.Tokens(3, 0), harness.Hold(nil)},
	}))
	s := harness.Serve(t, upstream.URL)
	chat := harness.Chat{}.To(s.URL)
	chat.Client = keepAliveClient(t)
	open := harness.Chat{Model: "long"}.To(s.URL).Begin(t, 3)
	chat.OK(t) // leaves a connection in the pool

	upstream.Stop()
	wantBroken(t, open)
	wantOwnError(t, chat.Expect(t, http.StatusServiceUnavailable), "unreachable")
	harness.Get(t, s.WebURL+"/readyz")
	harness.Get(t, s.WebURL+"/healthz")

	upstream.Restart()
	chat.OK(t)
	wantOutcomes(t, s, request.OK, request.Interrupted, request.Error, request.OK)
	s.AwaitSum(1, "tokenpace_upstream_failures_total", "reason=unreachable")
	wantRequests(t, upstream, 3)
}

func TestUpstreamResetsMidStream(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	upstream := harness.StartUpstream(t, harness.Script{harness.Tokens(10, time.Millisecond), harness.Hold(gate), harness.Reset()})
	s := harness.Serve(t, upstream.URL)
	stream := harness.Chat{}.To(s.URL).Begin(t, 10)
	close(gate)
	wantBroken(t, stream)
	if r := wantOutcomes(t, s, request.Interrupted)[0]; r.OutputEvents != 10 {
		t.Errorf("%d output events, want 10", r.OutputEvents)
	}
	if n := s.Scrape().Sum("gen_ai_server_time_per_output_token_seconds_count"); n != 0 {
		t.Errorf("a broken stream gave %v TPOT samples", n)
	}
	wantRequests(t, upstream, 1)
}

// Go's transport sends a request again if a reused connection fails and the request looks idempotent.
func TestUpstreamResetsBeforeAnswering(t *testing.T) {
	t.Parallel()
	upstream := harness.StartUpstream(t, harness.ByModel(map[string]harness.Script{"": harness.Completion(2, 0), "crash": {harness.Reset()}}))
	s := harness.Serve(t, upstream.URL)
	for _, header := range []http.Header{nil, {"Idempotency-Key": {"1"}}} {
		harness.Chat{}.To(s.URL).OK(t)
		wantOwnError(t, harness.Chat{Model: "crash", Header: header}.To(s.URL).Expect(t, http.StatusBadGateway), "no_reply")
	}
	wantOutcomes(t, s, request.OK, request.Error, request.OK, request.Error)
	s.AwaitSum(2, "tokenpace_upstream_failures_total", "reason=no_reply")
	wantRequests(t, upstream, 4)
}

func TestUpstreamHangsUntilClientsLeave(t *testing.T) {
	t.Parallel()
	upstream := harness.StartUpstream(t, harness.ByModel(map[string]harness.Script{
		"":        {harness.Hold(nil)},
		"stalled": {harness.Tokens(3, 0), harness.Hold(nil)},
	}))
	s := harness.Serve(t, upstream.URL, "--stall-threshold", "200ms")
	leavers := []func(){
		sendAndWait(t, harness.Chat{}.To(s.URL)),
		sendAndWait(t, harness.Chat{NoUsage: true, Extra: map[string]any{"stream": false}}.To(s.URL)),
		harness.Chat{Model: "stalled"}.To(s.URL).Begin(t, 3).Close,
	}
	upstream.AwaitActive(3)
	s.AwaitSum(1, "tokenpace_active_requests", "stage=waiting")
	s.AwaitSum(1, "tokenpace_active_requests", "stage=unstreamed")
	s.AwaitSum(1, "tokenpace_active_requests", "stage=decoding")
	s.AwaitSum(1, "tokenpace_stalled_streams")

	for i, leave := range leavers {
		leave()
		upstream.AwaitActive(len(leavers) - i - 1)
	}
	wantOutcomes(t, s, request.Cancelled, request.Cancelled, request.Cancelled)
	s.AwaitSum(0, "tokenpace_stalled_streams")
	s.AwaitSum(0, "tokenpace_upstream_failures_total")
	wantRequests(t, upstream, 3)
}

// llama.cpp and uvicorn close a connection after 5 idle seconds, and a request
// sent just then is lost. This upstream loses that race every time.
func TestUpstreamClosesIdleConnectionsAfterFiveSeconds(t *testing.T) {
	t.Parallel()
	const idleLimit = 5 * time.Second
	type lastUsedKey struct{}
	dropIfStale := func(x *harness.Exchange) bool {
		lastUsed := x.Request.Context().Value(lastUsedKey{}).(*time.Time)
		if time.Since(*lastUsed) >= idleLimit {
			return harness.Reset()(x)
		}
		*lastUsed = time.Now()
		return true
	}
	upstream := harness.StartUpstream(t, harness.Script{dropIfStale, harness.Tokens(2, 0), harness.Finish()}, func(server *http.Server) {
		server.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
			return context.WithValue(ctx, lastUsedKey{}, new(time.Now()))
		}
	})
	s := harness.Serve(t, upstream.URL)
	harness.Chat{}.To(s.URL).OK(t)
	time.Sleep(idleLimit)
	harness.Chat{}.To(s.URL).OK(t)
	wantOutcomes(t, s, request.OK, request.OK)
	wantRequests(t, upstream, 2)
}

func TestUpstreamClosesIdleConnectionsEarly(t *testing.T) {
	t.Parallel()
	const rounds = 10
	var open sync.WaitGroup
	upstream := harness.StartUpstream(t, harness.Completion(2, 0), func(server *http.Server) {
		server.IdleTimeout = 20 * time.Millisecond
		server.ConnState = func(_ net.Conn, state http.ConnState) {
			if delta, ok := map[http.ConnState]int{http.StateNew: 1, http.StateClosed: -1}[state]; ok {
				open.Add(delta)
			}
		}
	})
	s := harness.Serve(t, upstream.URL)
	for range rounds {
		harness.Chat{}.To(s.URL).OK(t)
		open.Wait()
	}
	wantOutcomes(t, s, slices.Repeat([]request.Outcome{request.OK}, rounds)...)
	wantRequests(t, upstream, rounds)
}
