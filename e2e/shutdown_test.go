package e2e

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/request"
)

// beginDrain sends SIGTERM and waits for readiness to fail.
func beginDrain(t *testing.T, s *harness.Sidecar) {
	t.Helper()
	harness.Get(t, s.WebURL+"/readyz")
	s.Signal(syscall.SIGTERM)
	s.Await(func() error {
		reply, err := harness.Request{URL: s.WebURL + "/readyz"}.Do(t.Context())
		if err != nil {
			return err
		}
		return harness.Want(reply.Status == http.StatusServiceUnavailable, "/readyz gives %d", reply.Status)
	})
}

// wantExit waits for an exit with 0 and returns the log's only record.
func wantExit(t *testing.T, s *harness.Sidecar) request.Record {
	t.Helper()
	if code := s.Wait(); code != 0 {
		t.Errorf("exit code %d, want 0", code)
	}
	return s.Records(1)[0]
}

func TestShutdownLetsStreamsFinishAndFlushes(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	stateDir := t.TempDir()
	collector := startOTLPCapture(t)
	upstream := harness.StartUpstream(t, harness.Script{harness.Tokens(5, 0), harness.Hold(gate), harness.Tokens(5, time.Millisecond), harness.Finish()})
	s := harness.StartSidecar(t, harness.Command{
		Args: []string{"--upstream", upstream.URL, "--state-dir", stateDir},
		Env:  otlpEvery(time.Hour, collector.URL),
	})
	stream := harness.Chat{}.To(s.URL).Begin(t, 5)
	sendRaw(t, s.URL, "") // a connection without a request must not hold the exit up

	beginDrain(t, s)
	harness.Get(t, s.WebURL+"/healthz")
	s.AwaitSum(1, "tokenpace_active_requests")
	close(gate)
	harness.Check(t, stream.ReadAll())

	r := wantExit(t, s)
	if r.Outcome != request.OK {
		t.Errorf("the outcome is %s", r.Outcome)
	}
	wantUsage(t, r, harness.ScriptInputTokens, 10)
	for path, want := range map[string]string{"/v1/metrics": "gen_ai.server.time_to_first_token", "/v1/traces": "chat tiny"} {
		if !bytes.Contains(collector.body(path), []byte(want)) {
			t.Errorf("%q did not reach %s before the exit", want, path)
		}
	}
	if saved, _ := os.ReadDir(stateDir); len(saved) == 0 {
		t.Error("no state was saved")
	}
}

func TestShutdownCutsStreamsAtItsDeadline(t *testing.T) {
	t.Parallel()
	const timeout = time.Second
	upstream := harness.StartUpstream(t, harness.Script{harness.Tokens(3, 0), harness.Hold(nil)})
	s := harness.Serve(t, upstream.URL, "--shutdown.timeout", timeout.String())
	stream := harness.Chat{}.To(s.URL).Begin(t, 3)
	signalled := time.Now()
	s.Signal(syscall.SIGTERM)
	wantBroken(t, stream)
	if waited := time.Since(signalled); waited < timeout {
		t.Errorf("the stream was cut after %v", waited)
	}
	s.Wait()
	if r := s.Records(1)[0]; r.Outcome != request.Interrupted {
		t.Errorf("the outcome is %s, though the client never left", r.Outcome)
	}
}

func TestShutdownDelayKeepsAccepting(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, harness.StartUpstream(t, harness.Completion(3, 0)).URL, "--shutdown.delay", "1h")
	beginDrain(t, s)
	harness.Chat{}.To(s.URL).OK(t)
	wantOutcomes(t, s, request.OK)
	s.Stop() // a second signal ends the wait
}

func TestShutdownWithTheEngineStoppingFirst(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"before the signal", "during the drain"} {
		t.Run(when, func(t *testing.T) {
			upstream := harness.StartUpstream(t, harness.Script{harness.Tokens(3, 0), harness.Hold(nil)})
			s := harness.Serve(t, upstream.URL)
			stream := harness.Chat{}.To(s.URL).Begin(t, 3)
			if when == "during the drain" {
				beginDrain(t, s)
			}
			upstream.Stop()
			wantBroken(t, stream)
			if when == "before the signal" {
				s.Signal(syscall.SIGTERM)
			}
			if r := wantExit(t, s); r.Outcome != request.Interrupted {
				t.Errorf("the outcome is %s", r.Outcome)
			}
		})
	}
}

// http.Server.Shutdown does not wait for upgraded connections by itself.
func TestShutdownWaitsForAWebSocket(t *testing.T) {
	t.Parallel()
	const upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
	s := harness.Serve(t, harness.StartUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\n"+upgrade)
		_, _ = io.Copy(conn, buffered)
	})).URL)
	conn := sendRaw(t, s.URL, "GET /v1/realtime HTTP/1.1\r\nHost: localhost\r\n"+upgrade)
	if status := readStatus(t, conn); status != http.StatusSwitchingProtocols {
		t.Fatalf("status %d", status)
	}
	beginDrain(t, s)
	echoes := bufio.NewReader(conn)
	for range 10 {
		time.Sleep(100 * time.Millisecond)
		_, _ = io.WriteString(conn, "ping\n")
		if echo, err := echoes.ReadString('\n'); echo != "ping\n" {
			t.Fatalf("got %q and %v during the drain", echo, err)
		}
	}
	_ = conn.Close()
	if code := s.Wait(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}
