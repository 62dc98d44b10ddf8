package proxy

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"

	"github.com/tokenpace/tokenpace/proxy/budget"
	"github.com/tokenpace/tokenpace/proxy/rawconn"
)

const (
	// defaultIdleTimeout is below the 5 s after which uvicorn and llama.cpp close a connection.
	defaultIdleTimeout = 4 * time.Second
	connectTimeout     = 30 * time.Second
	// continueTimeout lets an upstream refuse an upload before it starts, yet costs little where it ignores Expect.
	continueTimeout = 250 * time.Millisecond
	maxIdleConns    = 512
	// headerBuffer holds the usual request's header. A body does not pass through it.
	headerBuffer = 1 << 10

	// An HTTP/2 connection that has been silent for pingAfter is pinged, and given up after pingTimeout more.
	pingAfter   = 10 * time.Second
	pingTimeout = 15 * time.Second
	// grpcPingAfter is longer than the 5 minutes within which gRPC servers punish a second ping by closing.
	grpcPingAfter = 6 * time.Minute
)

// An HTTP/2 upstream may send a window's worth of a reply ahead of its client,
// and sends at most that much in each round trip. A window is fixed for a whole
// connection, so each size has a transport of its own.
const narrowWindow = 32 << 10

var wideWindows = [...]int64{1 << 20, 128 << 10}

// pool is one way of speaking to the upstream.
type pool struct {
	narrow *http.Transport
	wide   [len(wideWindows)]*http.Transport // nil without HTTP/2
	// multiplexed says that it speaks HTTP/2, or may until a reply shows otherwise.
	multiplexed atomic.Bool
	// dropsStreams says that the upstream is known to drop connections without notice.
	dropsStreams atomic.Bool
}

type transports struct {
	usual, upgrade, grpc *pool
	// singleUse stands in for usual once that drops streams.
	singleUse *pool
}

func newTransports(options Options) *transports {
	plain := &pool{narrow: newTransport(options)}
	t := &transports{usual: plain, upgrade: plain, grpc: plain, singleUse: &pool{narrow: newTransport(options)}}
	t.singleUse.narrow.DisableKeepAlives = true
	if options.Protocol != HTTP1 {
		t.grpc = newHTTP2Pool(options, grpcPingAfter)
		if options.Protocol == H2C || options.Upstream.Scheme == "https" {
			t.usual = newHTTP2Pool(options, pingAfter)
		}
	}
	return t
}

// newTransport speaks HTTP/1.1, straight to the upstream whatever HTTP_PROXY says.
func newTransport(options Options) *http.Transport {
	dial := options.Dial
	if dial == nil {
		dialer := &net.Dialer{Timeout: connectTimeout}
		dial = func(ctx context.Context, _, address string) (net.Conn, error) {
			return rawconn.Dial(ctx, dialer, address)
		}
	}
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Transport{
		Protocols:             &protocols,
		Proxy:                 vetoRepeat,
		DialContext:           dial,
		TLSClientConfig:       options.TLS.Clone(),
		TLSHandshakeTimeout:   connectTimeout,
		ReadBufferSize:        smallBuffer,
		WriteBufferSize:       headerBuffer,
		DisableCompression:    true,
		MaxIdleConnsPerHost:   maxIdleConns,
		IdleConnTimeout:       cmp.Or(options.IdleTimeout, defaultIdleTimeout),
		ExpectContinueTimeout: continueTimeout,
	}
}

func newHTTP2Pool(options Options, pingAfter time.Duration) *pool {
	withWindow := func(window int64) *http.Transport {
		t := newTransport(options)
		if options.Upstream.Scheme == "https" {
			t.Protocols.SetHTTP2(true)
		} else {
			t.Protocols.SetHTTP1(false)
			t.Protocols.SetUnencryptedHTTP2(true)
			t.Proxy = nil
		}
		t.HTTP2 = &http.HTTP2Config{
			MaxReceiveBufferPerStream: int(window), MaxReadFrameSize: budget.MaxFrame, SendPingTimeout: pingAfter, PingTimeout: pingTimeout,
		}
		// Go 1.26's own HTTP/2 sends a request again after a PROTOCOL_ERROR, which is no proof that it did not run.
		_, _ = http2.ConfigureTransports(t) //nolint:staticcheck // it fails only for a transport that has been used
		return t
	}
	p := &pool{narrow: withWindow(narrowWindow)}
	for i, window := range wideWindows {
		p.wide[i] = withWindow(window)
	}
	p.multiplexed.Store(true)
	return p
}

func (t *transports) pick(req *http.Request) *pool {
	switch {
	case req.Header.Get("Upgrade") != "":
		return t.upgrade
	case req.ProtoMajor == 2 && strings.HasPrefix(req.Header.Get("Content-Type"), "application/grpc"):
		return t.grpc
	case t.usual.dropsStreams.Load():
		return t.singleUse
	}
	return t.usual
}

// learn looks out for llama.cpp, which promises to keep a connection and then
// closes it just after a streamed reply. The next request would be lost in
// that instant, with no proof that it is safe to send again.
func (p *pool) learn(resp *http.Response) {
	p.multiplexed.Store(resp.ProtoMajor == 2)
	if resp.ProtoMajor == 1 && resp.ContentLength < 0 && resp.Header.Get("Server") == "llama.cpp" {
		p.dropsStreams.Store(true)
	}
}

func (t *transports) closeIdle() {
	for _, p := range []*pool{t.usual, t.upgrade, t.grpc} {
		for _, transport := range append(p.wide[:], p.narrow) {
			if transport != nil {
				transport.CloseIdleConnections()
			}
		}
	}
}
