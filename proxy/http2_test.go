package proxy

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"

	"github.com/tokenpace/tokenpace/proxy/budget"
)

// peer is the upstream's end of an HTTP/2 connection in memory.
type peer struct {
	*http2.Framer
	// number counts connections from 1, and window is what the proxy grants each reply.
	number int
	window uint32
	muted  bool
}

func (p *peer) answer(stream uint32) {
	const status200 = 0x88
	_ = p.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: []byte{status200}, EndHeaders: true, EndStream: true})
}

// queued keeps the peer's writes from waiting for the proxy to read, as a socket's buffer does.
type queued chan []byte

func (q queued) Write(p []byte) (int, error) {
	q <- bytes.Clone(p)
	return len(p), nil
}

func (p *peer) serve(conn net.Conn, onRequest func(*peer, uint32)) {
	out := make(queued, 1000)
	defer close(out)
	go func() {
		for data := range out {
			_, _ = conn.Write(data)
		}
	}()
	_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
	p.Framer = http2.NewFramer(out, conn)
	_ = p.WriteSettings(http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 10000})
	for {
		frame, err := p.ReadFrame()
		if err != nil {
			return
		}
		if settings, ok := frame.(*http2.SettingsFrame); ok && !settings.IsAck() {
			p.window, _ = settings.Value(http2.SettingInitialWindowSize)
			_ = p.WriteSettingsAck()
		}
		if ping, ok := frame.(*http2.PingFrame); ok && !p.muted {
			_ = p.WritePing(true, ping.Data)
		}
		if ended, ok := frame.(interface{ StreamEnded() bool }); ok && ended.StreamEnded() && !p.muted {
			onRequest(p, frame.Header().StreamID)
		}
	}
}

// withPeers runs a test on a fake clock. Its send makes one request, and returns the status.
func withPeers(t *testing.T, memory *budget.Budget, onRequest func(*peer, uint32), test func(t *testing.T, send func(shape) int)) {
	synctest.Test(t, func(t *testing.T) {
		var dialled atomic.Int64
		p, err := New(Options{Upstream: &url.URL{Scheme: "http", Host: "engine"}, Protocol: H2C, Budget: memory,
			Dial: func(context.Context, string, string) (net.Conn, error) {
				near, far := net.Pipe()
				go (&peer{number: int(dialled.Add(1))}).serve(far, onRequest)
				return near, nil
			}})
		if err != nil {
			t.Fatal(err)
		}
		ctx, leave := context.WithCancel(context.Background())
		test(t, func(s shape) int {
			reply := httptest.NewRecorder()
			p.ServeHTTP(reply, httptest.NewRequestWithContext(ctx, s.method, "/", strings.NewReader(s.body)))
			return reply.Code
		})
		leave()
		time.Sleep(time.Hour) // every connection runs out
	})
}

func TestHTTP2RepeatsOnlyWhatWasRefusedUnread(t *testing.T) {
	for name, c := range map[string]struct {
		refuse        func(*peer, uint32)
		status, sends int
	}{
		"REFUSED_STREAM": {func(p *peer, id uint32) { _ = p.WriteRSTStream(id, http2.ErrCodeRefusedStream) }, http.StatusOK, 2},
		"GOAWAY":         {func(p *peer, _ uint32) { _ = p.WriteGoAway(0, http2.ErrCodeNo, nil) }, http.StatusOK, 2},
		"PROTOCOL_ERROR": {func(p *peer, id uint32) { _ = p.WriteRSTStream(id, http2.ErrCodeProtocol) }, http.StatusBadGateway, 1},
		"INTERNAL_ERROR": {func(p *peer, id uint32) { _ = p.WriteRSTStream(id, http2.ErrCodeInternal) }, http.StatusBadGateway, 1},
	} {
		for _, s := range shapes() {
			var sends atomic.Int64
			withPeers(t, nil, func(p *peer, stream uint32) {
				if sends.Add(1) == 1 {
					c.refuse(p, stream)
				} else {
					p.answer(stream)
				}
			}, func(t *testing.T, send func(shape) int) {
				if status := send(s); status != c.status || int(sends.Load()) != c.sends {
					t.Errorf("%s, %+v: status %d after %d sends", name, s, status, sends.Load())
				}
			})
		}
	}
}

func TestASilentHTTP2ConnectionIsGivenUp(t *testing.T) {
	withPeers(t, nil, func(p *peer, stream uint32) {
		p.answer(stream)
		p.muted = p.number == 1
	}, func(t *testing.T, send func(shape) int) {
		began := time.Now()
		for i, want := range []int{http.StatusOK, http.StatusBadGateway, http.StatusOK} {
			if status := send(shapes()[0]); status != want {
				t.Errorf("request %d gave %d, want %d", i, status, want)
			}
		}
		if took := time.Since(began); took != pingAfter+pingTimeout {
			t.Errorf("that took %v", took)
		}
	})
}

func TestALongQueueIsNoSilentConnection(t *testing.T) {
	withPeers(t, nil, func(*peer, uint32) {}, func(t *testing.T, send func(shape) int) {
		var ended atomic.Bool
		go func() { ended.Store(send(shapes()[0]) > 0) }()
		time.Sleep(time.Hour)
		if ended.Load() {
			t.Error("a request was cut although its upstream answers pings")
		}
	})
}

func TestHTTP2WindowsNarrowToFitTheBudgetBeforeRequestsAreRefused(t *testing.T) {
	const limit, requests = 128 << 20, 2000
	var mu sync.Mutex
	var windows []uint32
	var refused atomic.Int64
	memory := budget.New(limit, func(budget.Use) {})
	withPeers(t, memory, func(p *peer, _ uint32) {
		mu.Lock()
		defer mu.Unlock()
		windows = append(windows, p.window)
	}, func(t *testing.T, send func(shape) int) {
		for range requests {
			go func() {
				if send(shapes()[0]) == http.StatusServiceUnavailable {
					refused.Add(1)
				}
			}()
			synctest.Wait()
		}
		var granted int64
		for _, window := range windows {
			granted += int64(window)
		}
		_, size := memory.Usage()
		if granted+int64(len(windows))*requestCost > size || windows[0] < 1<<20 || windows[len(windows)-1] != narrowWindow {
			t.Errorf("%d windows, from %d to %d, hold %d bytes of %d", len(windows), windows[0], windows[len(windows)-1], granted, size)
		}
		if len(windows) < requests/2 || len(windows)+int(refused.Load()) != requests || refused.Load() == 0 {
			t.Errorf("%d requests were sent and %d refused", len(windows), refused.Load())
		}
	})
}
