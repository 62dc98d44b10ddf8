package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

// otlpCapture keeps the bodies of OTLP/HTTP exports, in which strings stand as plain text.
type otlpCapture struct {
	*harness.Upstream
	mu     sync.Mutex
	bodies map[string][]byte
}

func startOTLPCapture(t *testing.T) *otlpCapture {
	c := &otlpCapture{bodies: map[string][]byte{}}
	c.Upstream = harness.StartUpstream(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.bodies[r.URL.Path] = append(c.bodies[r.URL.Path], body...)
	}))
	return c
}

func (c *otlpCapture) body(path string) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return bytes.Clone(c.bodies[path])
}

// otlpEvery is the environment for exporting metrics and all spans over HTTP.
func otlpEvery(interval time.Duration, endpoint string) []string {
	return []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf", "OTEL_TRACES_SAMPLER=always_on",
		fmt.Sprint("OTEL_METRIC_EXPORT_INTERVAL=", interval.Milliseconds()), fmt.Sprint("OTEL_BSP_SCHEDULE_DELAY=", interval.Milliseconds()),
	}
}

// sendMany sends the requests numbered from first up to end, a few at a time, and wants one status of all.
func sendMany(t *testing.T, first, end, status int, request func(i int) harness.Request) {
	t.Helper()
	client := keepAliveClient(t)
	var next atomic.Int64
	next.Store(int64(first))
	var senders sync.WaitGroup
	for range 16 {
		senders.Go(func() {
			for i := int(next.Add(1)) - 1; i < end && !t.Failed(); i = int(next.Add(1)) - 1 {
				r := request(i)
				r.Client = client
				if reply, err := r.Do(t.Context()); err != nil {
					t.Errorf("request %d: %v", i, err)
				} else if reply.Status != status {
					t.Errorf("request %d gave %d, want %d: %s", i, reply.Status, status, reply.Body)
				}
			}
		})
	}
	senders.Wait()
	if t.Failed() {
		t.FailNow()
	}
}

// sendUntilLoss keeps traffic flowing until an output counts a loss, and returns
// the number of requests. If the output held traffic up, a request would time out.
func sendUntilLoss(t *testing.T, s *harness.Sidecar, output string) (sent int) {
	t.Helper()
	const batch, enough = 500, 100_000 // far more than any output's queue holds
	for s.Scrape().Sum("tokenpace_export_failures_total", "output="+output) == 0 {
		if sent >= enough {
			t.Fatalf("no loss of %s is counted after %d requests", output, sent)
		}
		sendMany(t, sent, sent+batch, http.StatusOK, func(int) harness.Request { return harness.Chat{}.To(s.URL) })
		sent += batch
	}
	s.AwaitSum(float64(sent), "tokenpace_requests_total", "outcome=ok")
	return sent
}

func TestCollectorDownOrHung(t *testing.T) {
	t.Parallel()
	hung := harness.StartUpstream(t, harness.Script{harness.Hold(nil)}, withH2C)
	for name, endpoint := range map[string]string{"down": "http://" + harness.FreeAddr(t), "hung": hung.URL} {
		for _, protocol := range []string{"http/protobuf", "grpc"} {
			t.Run(name+" "+protocol, func(t *testing.T) {
				t.Parallel()
				upstream := harness.StartUpstream(t, harness.Completion(2, 0))
				s := harness.StartSidecar(t, harness.Command{
					Args: []string{"--upstream", upstream.URL},
					Env: append(otlpEvery(100*time.Millisecond, endpoint),
						"OTEL_EXPORTER_OTLP_PROTOCOL="+protocol, "OTEL_METRIC_EXPORT_TIMEOUT=300", "OTEL_BSP_EXPORT_TIMEOUT=300"),
				})
				sent := sendUntilLoss(t, s, "otlp_traces")
				s.AwaitAbove(0, "tokenpace_export_failures_total", "output=otlp_metrics")
				s.AwaitAbove(float64(sent)-1, "tokenpace_export_failures_total", "output=otlp_traces")
				s.Stop()
				s.Records(sent)
			})
		}
	}
}

func TestRequestLogOnAFullDisk(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, harness.StartUpstream(t, harness.Completion(2, 0)).URL, "--request-log", "/dev/full")
	sent := sendUntilLoss(t, s, "request_log")
	s.AwaitSum(float64(sent), "tokenpace_export_failures_total", "output=request_log")
	if complaints := strings.Count(s.Output(), "no space left"); complaints == 0 || complaints > 10 {
		t.Errorf("the cause was logged %d times for %d requests", complaints, sent)
	}
}

func openPipe(t *testing.T) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	harness.Check(t, err)
	t.Cleanup(func() { _, _ = reader.Close(), writer.Close() })
	return reader, writer
}

func serveLoggingTo(t *testing.T, stdout *os.File) *harness.Sidecar {
	upstream := harness.StartUpstream(t, harness.Completion(2, 0))
	longName := strings.Repeat("x", 4*harness.KiB) // is in every record, so that buffers fill sooner
	return harness.StartSidecar(t, harness.Command{Args: []string{"--upstream", upstream.URL, "--request-log", "-", "--instance", longName}, Stdout: stdout})
}

func TestRequestLogOnABlockedPipe(t *testing.T) {
	t.Parallel()
	reader, writer := openPipe(t)
	s := serveLoggingTo(t, writer)
	sent := sendUntilLoss(t, s, "request_log")

	copied, err := os.Create(s.LogPath)
	harness.Check(t, err)
	defer copied.Close()
	go func() { _, _ = io.Copy(copied, reader) }()
	s.Await(func() error {
		written := len(harness.ReadLog(t, s.LogPath))
		lost := s.Scrape().Sum("tokenpace_export_failures_total", "output=request_log")
		return harness.Want(written+int(lost) == sent, "%d records written and %v counted as lost, of %d", written, lost, sent)
	})
}

func TestShutdownWithABlockedRequestLog(t *testing.T) {
	t.Parallel()
	_, writer := openPipe(t)
	s := serveLoggingTo(t, writer)
	sendMany(t, 0, 500, http.StatusOK, func(int) harness.Request { return harness.Chat{}.To(s.URL) }) // more than a pipe holds
	if code := s.Stop(); code < 0 {
		t.Error("the signal killed it")
	}
}

// A Go program that writes to a closed stdout dies of SIGPIPE unless it says otherwise.
func TestRequestLogOnAClosedPipe(t *testing.T) {
	t.Parallel()
	reader, writer := openPipe(t)
	s := serveLoggingTo(t, writer)
	harness.Check(t, reader.Close())
	sendUntilLoss(t, s, "request_log")
}

func TestBlockedStderrHoldsNothingUp(t *testing.T) {
	t.Parallel()
	_, writer := openPipe(t)
	capacity, err := unix.FcntlInt(writer.Fd(), unix.F_GETPIPE_SZ, 0)
	harness.Check(t, err)
	_, err = writer.Write(make([]byte, capacity))
	harness.Check(t, err)
	upstream := harness.StartUpstream(t, harness.Completion(2, 0))
	proxy := harness.FreeAddr(t)
	web := harness.FreeAddr(t)
	sidecar := harness.Start(t, harness.Command{Name: harness.Binary(t), Stderr: writer, Args: []string{
		"--upstream", upstream.URL, "--listen", proxy, "--web.listen-address", web, "--log.level", "debug",
	}})
	sidecar.AwaitOK("http://" + web + "/readyz")
	chat := func(int) harness.Request { return harness.Chat{}.To("http://" + proxy) }
	sendMany(t, 0, 100, http.StatusOK, chat)
	upstream.Stop()
	chat(0).Expect(t, http.StatusServiceUnavailable) // a failure, which it wants to log
	if code := sidecar.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestRequestLogReopensOnSIGHUP(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, harness.StartUpstream(t, harness.Completion(2, 0)).URL)
	chat := func(int) harness.Request { return harness.Chat{}.To(s.URL) }
	sendMany(t, 0, 50, http.StatusOK, chat)
	s.Records(50)
	rotated := s.LogPath + ".1"
	harness.Check(t, os.Rename(s.LogPath, rotated))
	sendMany(t, 0, 50, http.StatusOK, chat)
	s.Signal(syscall.SIGHUP)
	s.Await(func() error {
		_, err := os.Stat(s.LogPath)
		return err
	})
	sendMany(t, 0, 50, http.StatusOK, chat)
	s.Stop()
	if old, fresh := len(harness.ReadLog(t, rotated)), len(harness.ReadLog(t, s.LogPath)); fresh < 50 || old+fresh != 150 {
		t.Errorf("%d records in the old file and %d in the new, of 150", old, fresh)
	}
}

func TestSIGHUPWithoutARequestLogIsHarmless(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, harness.StartUpstream(t, harness.Completion(10, 10*time.Millisecond)).URL, "--request-log=")
	s.Signal(syscall.SIGHUP)
	harness.Chat{}.To(s.URL).OK(t)
	if code := s.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}
