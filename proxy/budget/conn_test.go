package budget

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// pipes is a listener in memory. A socket would stop the fake clock.
type pipes chan net.Conn

func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }

func (p pipes) Close() error {
	close(p)
	return nil
}

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) dial() net.Conn {
	near, far := net.Pipe()
	p <- far
	return near
}

// withServer serves /wait until the test ends, /tunnel until its client closes, and any other path at once.
func withServer(t *testing.T, test func(*testing.T, *ledger, pipes)) {
	synctest.Test(t, func(t *testing.T) {
		b, front := newLedger(), make(pipes)
		server := &http.Server{Protocols: new(http.Protocols), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.ProtoMajor == 2 {
				defer BookHTTP2(r)()
			}
			switch r.URL.Path {
			case "/wait":
				<-r.Context().Done()
			case "/tunnel":
				conn, _, _ := http.NewResponseController(w).Hijack()
				_, _ = io.Copy(io.Discard, conn)
				_ = conn.Close()
			}
		})}
		server.Protocols.SetHTTP1(true)
		server.Protocols.SetUnencryptedHTTP2(true)
		listener := b.Watch(server, front)
		go func() { _ = server.Serve(listener) }()
		test(t, b, front)
		_ = server.Close()
		time.Sleep(time.Minute)
		if b.inUse() != 0 {
			t.Errorf("%d bytes were not returned", b.inUse())
		}
	})
}

// get says whether a request on conn was answered.
func get(conn net.Conn, header string) bool {
	_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: h\r\n"+header+"\r\n")
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
}

// leave takes all but n bytes.
func (l *ledger) leave(n int64) (undo func()) {
	taken := l.size - l.inUse() - n
	l.TakeVital(taken)
	return func() { l.Give(taken) }
}

func TestTheLongestIdleConnectionsMakeRoom(t *testing.T) {
	withServer(t, func(t *testing.T, b *ledger, front pipes) {
		busy := front.dial()
		_, _ = io.WriteString(busy, "GET /wait HTTP/1.1\r\nHost: h\r\n\r\n")
		silent, old, recent := front.dial(), front.dial(), front.dial()
		get(old, "")
		time.Sleep(newGrace)
		get(recent, "")
		synctest.Wait()
		defer b.leave(0)()
		first, second := get(front.dial(), ""), get(front.dial(), "")
		if !first || !second || b.count(IdleConnection) != 2 {
			t.Errorf("new connections were not served, or %v was counted", b.shed)
		}
		time.Sleep(2 * lastLook)
		if get(silent, "") || get(old, "") || !get(recent, "") || busy.SetDeadline(time.Time{}) != nil {
			t.Error("the wrong connections were closed")
		}
	})
}

func TestANewConnectionWaitsRatherThanCloseOneThatWasJustUsed(t *testing.T) {
	withServer(t, func(t *testing.T, b *ledger, front pipes) {
		get(front.dial(), "")
		synctest.Wait()
		defer b.leave(0)()
		began := time.Now()
		if !get(front.dial(), "") || time.Since(began) != idleGrace {
			t.Errorf("waited %v", time.Since(began))
		}
	})
}

func TestARequestWaitsForAnIdleConnectionRatherThanBeRefused(t *testing.T) {
	withServer(t, func(t *testing.T, b *ledger, front pipes) {
		for range b.size / 10 / connCost {
			get(front.dial(), "")
		}
		synctest.Wait()
		defer b.leave(0)()
		began := time.Now()
		if !b.TakeRequest(1) || time.Since(began) != idleGrace || b.count(IdleConnection) != 1 {
			t.Errorf("waited %v, and %v was counted", time.Since(began), b.shed)
		}
		b.Give(1)
		began = time.Now()
		if b.TakeRequest(b.size) || time.Since(began) != 0 || b.count(Request) != 1 {
			t.Errorf("a request that cannot fit waited %v, and %v was counted", time.Since(began), b.shed)
		}
	})
}

func TestADroppedConnectionServesARequestThatHasComeAndAnswersNoHalfOfOne(t *testing.T) {
	withServer(t, func(t *testing.T, b *ledger, front pipes) {
		whole, half := front.dial(), front.dial()
		_, _ = io.WriteString(half, "GET /the/start/of/a/long/path")
		time.Sleep(newGrace)
		b.TakeVital(b.size)
		defer b.Give(b.size)
		synctest.Wait()
		if b.count(IdleConnection) != 2 || !get(whole, "") {
			t.Errorf("the request was lost, or %v was counted", b.shed)
		}
		if got, _ := io.ReadAll(half); len(got) > 0 {
			t.Errorf("half a header was answered with %q", got)
		}
	})
}

func TestAHeaderDrawsOnTheBudgetWhileItIsRead(t *testing.T) {
	withServer(t, func(t *testing.T, b *ledger, front pipes) {
		defer b.leave(1 << 20)()
		padding := func(size int) string { return "X-Padding: " + strings.Repeat("x", size) + "\r\n" }
		conn := front.dial()
		if first, second := get(conn, padding(200<<10)), get(conn, padding(200<<10)); !first || !second || get(conn, padding(900<<10)) || b.count(Request) == 0 {
			t.Errorf("the wrong header passed, or %v was counted", b.shed)
		}
	})
}

func TestATunnelIsNeverIdle(t *testing.T) {
	withServer(t, func(t *testing.T, b *ledger, front pipes) {
		tunnel := front.dial()
		defer tunnel.Close()
		_, _ = io.WriteString(tunnel, "GET /tunnel HTTP/1.1\r\nHost: h\r\n\r\n")
		time.Sleep(2 * idleGrace)
		defer b.leave(0)()
		if _, err := tunnel.Write(make([]byte, 1<<20)); err != nil || len(b.shed) > 0 {
			t.Errorf("the tunnel met %v, and %v was counted", err, b.shed)
		}
	})
}

func TestTheUploadsOfAnHTTP2ConnectionShareItsWindow(t *testing.T) {
	withServer(t, func(t *testing.T, b *ledger, front pipes) {
		transport := &http.Transport{Protocols: new(http.Protocols), DialContext: func(context.Context, string, string) (net.Conn, error) { return front.dial(), nil }}
		transport.Protocols.SetUnencryptedHTTP2(true)
		ctx, leave := context.WithCancel(context.Background())
		const size = UploadWindow * 2 / 5
		for _, want := range []int64{size, 2 * size, UploadWindow, UploadWindow} {
			req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://h/wait", strings.NewReader(strings.Repeat("x", size)))
			go func() { _, _ = transport.RoundTrip(req) }() //nolint:bodyclose // it is cancelled
			synctest.Wait()
			if b.inUse() != connCost+http2Cost+want {
				t.Errorf("%d bytes are booked for uploads, want %d", b.inUse()-connCost-http2Cost, want)
			}
		}
		leave()
		time.Sleep(2 * idleGrace)
		defer b.leave(0)()
		if !get(front.dial(), "") || b.count(IdleConnection) != 1 {
			t.Error("the idle HTTP/2 connection did not make room")
		}
	})
}
