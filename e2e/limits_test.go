package e2e

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/request"
)

// wantModestPeak checks that the sidecar never grew much beyond its size before.
func wantModestPeak(t *testing.T, s *harness.Sidecar, before harness.Memory) {
	t.Helper()
	grown := (s.Memory().Peak - before.Peak) / harness.MiB
	t.Logf("peak memory grew by %.1f MiB", grown)
	if grown > 32 {
		t.Error("that is more than 32 MiB")
	}
}

// repeatedReader gives block n times.
func repeatedReader(block string, n int) io.Reader {
	parts := make([]io.Reader, n)
	for i := range parts {
		parts[i] = strings.NewReader(block)
	}
	return io.MultiReader(parts...)
}

// replyOf is the body with which a script answers a chat.
func replyOf(t *testing.T, script harness.Script) string {
	return string(harness.Chat{}.To(harness.StartUpstream(t, script).URL).OK(t).Body)
}

func gzipped(t *testing.T, plain string) string {
	var packed strings.Builder
	zipper := gzip.NewWriter(&packed)
	_, err := io.WriteString(zipper, plain)
	harness.Check(t, errors.Join(err, zipper.Close()))
	return packed.String()
}

// encodedReply sends a body that is gzipped already.
func encodedReply(body string) harness.Script {
	return harness.Script{func(x *harness.Exchange) bool {
		x.Writer.Header().Set("Content-Encoding", "gzip")
		return x.Send(body)
	}}
}

func TestHugeRequestStreamsThrough(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--inject-usage=false", "--inject-usage"} {
		t.Run(flag, func(t *testing.T) {
			received := sha256.New()
			upstream := harness.StartUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(received, r.Body)
				harness.Completion(3, 0).ServeHTTP(w, r)
			}))
			s := harness.Serve(t, upstream.URL, flag)
			before, sent := s.Memory(), sha256.New()
			harness.Request{URL: s.URL + "/v1/chat/completions", Body: io.TeeReader(io.MultiReader(
				strings.NewReader(`{"messages":[{"role":"user","model":"decoy","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,`),
				repeatedReader(strings.Repeat("iVBO", harness.MiB/4), 100),
				strings.NewReader(`"}}]}],"stream":true,"model":"vision"}`),
			), sent)}.OK(t)

			if r := wantOutcomes(t, s, request.OK)[0]; r.Model != "vision" || r.RequestBytes < 100*harness.MiB {
				t.Errorf("recorded the model %q and %d bytes", r.Model, r.RequestBytes)
			}
			if !bytes.Equal(sent.Sum(nil), received.Sum(nil)) {
				t.Error("the body changed on its way")
			}
			wantModestPeak(t, s, before)
		})
	}
}

func TestEventPastALimitIsForwardedAndSkipped(t *testing.T) {
	t.Parallel()
	for name, event := range map[string]harness.Step{
		"size":  harness.Text(strings.Repeat("x", 50*harness.MiB)),
		"depth": harness.Raw(`data: {"x":` + strings.Repeat("[", 400_000) + strings.Repeat("]", 400_000) + "}\n\n"),
	} {
		t.Run(name, func(t *testing.T) {
			upstream := harness.StartUpstream(t, harness.Script{harness.Tokens(5, 0), event, harness.Tokens(7, 0), harness.Finish()})
			s := harness.Serve(t, upstream.URL)
			before := s.Memory()
			direct := harness.Chat{}.To(upstream.URL).OK(t)
			proxied := harness.Chat{}.To(s.URL).OK(t)
			if !bytes.Equal(direct.Body, proxied.Body) {
				t.Errorf("got %d bytes that differ from the upstream's %d", len(proxied.Body), len(direct.Body))
			}
			r := wantOutcomes(t, s, request.OK)[0]
			wantUsage(t, r, harness.ScriptInputTokens, direct.Last("usage.completion_tokens").Int())
			if r.OutputEvents != 12 {
				t.Errorf("%d output events, want the 12 around the one that was skipped", r.OutputEvents)
			}
			s.AwaitSum(1, "tokenpace_measure_failures_total")
			wantModestPeak(t, s, before)
		})
	}
}

func TestGzipBombIsForwardedAndSkipped(t *testing.T) {
	t.Parallel()
	// A gzip stream may have many members; these unpack to 1 GiB.
	bomb := strings.Repeat(gzipped(t, strings.Repeat(":\n", 2*harness.MiB)), 256)
	upstream := harness.StartUpstream(t, harness.ByModel(map[string]harness.Script{
		"bomb": encodedReply(bomb), "": encodedReply(gzipped(t, replyOf(t, harness.Completion(10, 0)))),
	}))
	s := harness.Serve(t, upstream.URL)
	before, next := s.Memory(), nextRecord(s)

	if reply := (harness.Chat{Model: "bomb"}).To(s.URL).OK(t); string(reply.Body) != bomb || reply.Header.Get("Content-Encoding") != "gzip" {
		t.Errorf("got %d bytes of %d, encoded as %q", len(reply.Body), len(bomb), reply.Header.Get("Content-Encoding"))
	}
	next()
	s.AwaitSum(1, "tokenpace_measure_failures_total")
	wantModestPeak(t, s, before)

	harness.Chat{}.To(s.URL).OK(t)
	wantUsage(t, next(), harness.ScriptInputTokens, 10)
}

func TestMillionTokensTakeConstantMemory(t *testing.T) {
	t.Parallel()
	const block, early, all = 1000, 100_000, 1_000_000
	events := strings.Repeat(`data: {"choices":[{"index":0,"delta":{"content":" bad"}}]}`+"\n\n", block)
	upTo := func(tokens int) harness.Step {
		return func(x *harness.Exchange) bool {
			for x.Tokens < tokens && x.Send(events) {
				x.Tokens += block
			}
			return true
		}
	}
	gate := make(chan struct{})
	upstream := harness.StartUpstream(t, harness.Script{upTo(early), harness.Hold(gate), upTo(all), harness.Hold(gate), harness.Finish()})
	s := harness.Serve(t, upstream.URL, "--web.enable-pprof", "--request-log.gaps")
	stream := harness.Chat{}.To(s.URL).Begin(t, 0)
	heapAfter := func(events int) float64 {
		for range events {
			_, err := stream.Next()
			harness.Check(t, err)
			stream.Body, stream.Events = stream.Body[:0], stream.Events[:0]
		}
		heap := s.LiveHeap()
		gate <- struct{}{}
		return heap
	}
	first, last := heapAfter(early), heapAfter(all-early)
	if grown := last - first; grown > harness.MiB {
		t.Errorf("the heap grew by %.0f KiB over %d tokens", grown/harness.KiB, all-early)
	}
	harness.Check(t, stream.ReadAll())
	if r := wantOutcomes(t, s, request.OK)[0]; r.OutputEvents != all || len(r.GapsMS) > request.MaxGaps {
		t.Errorf("%d output events and %d gaps", r.OutputEvents, len(r.GapsMS))
	}
}

func TestInFlightCapShedsAllButHealthAndMetrics(t *testing.T) {
	t.Parallel()
	gate, routes := make(chan struct{}), http.NewServeMux()
	routes.Handle("POST /", harness.Script{harness.Tokens(1, 0), harness.Hold(gate), harness.Finish()})
	routes.Handle("GET /", harness.Script{harness.Raw("ok")})
	upstream := harness.StartUpstream(t, routes)
	s := harness.Serve(t, upstream.URL, "--limits.in-flight", "2")
	chat := harness.Chat{}.To(s.URL)
	streams := []*harness.Reply{chat.Begin(t, 1), chat.Begin(t, 1)}

	refusal := chat.Expect(t, http.StatusServiceUnavailable)
	wantOwnError(t, refusal, "overloaded")
	if refusal.Header.Get("Retry-After") == "" {
		t.Error("the refusal has no Retry-After")
	}
	wantRequests(t, upstream, 2)
	for _, path := range []string{"/health", "/healthz", "/v1/health", "/ping", "/v2/health/live", "/v2/health/ready", "/metrics", "/prometheus/metrics"} {
		harness.Get(t, s.URL+path)
	}
	harness.Get(t, s.WebURL+"/readyz")
	s.AwaitSum(1, "tokenpace_shed_requests_total")

	close(gate)
	for _, stream := range streams {
		harness.Check(t, stream.ReadAll())
	}
	s.AwaitSum(0, "tokenpace_active_requests")
	chat.OK(t)
}

func TestHeaderSizeAndTimeAreBounded(t *testing.T) {
	t.Parallel()
	upstream := harness.StartUpstream(t, harness.Completion(1, 0))
	s := harness.Serve(t, upstream.URL, "--limits.header-size", "16KiB", "--limits.header-timeout", "2s")
	padded := func(size int) string {
		return "GET / HTTP/1.1\r\nHost: localhost\r\nX-Padding: " + strings.Repeat("x", size) + "\r\n\r\n"
	}
	for size, want := range map[int]int{8 * harness.KiB: http.StatusOK, 32 * harness.KiB: http.StatusRequestHeaderFieldsTooLarge} {
		if got := readStatus(t, sendRaw(t, s.URL, padded(size))); got != want {
			t.Errorf("headers of %d bytes gave %d, want %d", size, got, want)
		}
	}
	if _, err := io.ReadAll(sendRaw(t, s.URL, "GET / HTTP/1.1\r\nHost: loc")); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("a client that never finished its headers was kept")
	}
	wantRequests(t, upstream, 1)
}

func TestStalledClientsAreDropped(t *testing.T) {
	t.Parallel()
	page := harness.Text(strings.Repeat("x", 16*harness.KiB))
	flood := harness.Script{func(x *harness.Exchange) bool {
		for page(x) {
		}
		return false
	}}
	for name, missing := range map[string]int{"never reads": 0, "never finishes its upload": 100} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			upstream := harness.StartUpstream(t, flood)
			s := harness.Serve(t, upstream.URL, "--limits.client-stall", "1s")
			conn := sendRaw(t, s.URL, rawChat(missing))
			wantOutcomes(t, s, request.Cancelled)
			upstream.AwaitActive(0)
			if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Error("the connection was left open")
			}
		})
	}
}

func TestSilentServerIsNoStalledClient(t *testing.T) {
	t.Parallel()
	silence := harness.Sleep(2500 * time.Millisecond)
	upstream := harness.StartUpstream(t, harness.Script{silence, harness.Tokens(1, 0), silence, harness.Tokens(1, 0), harness.Finish()})
	s := harness.Serve(t, upstream.URL, "--limits.client-stall", "1s", "--limits.header-timeout", "2s")
	harness.Chat{}.To(s.URL).OK(t)
	wantOutcomes(t, s, request.OK)
}
