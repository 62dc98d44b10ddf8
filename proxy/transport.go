package proxy

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tokenpace/tokenpace/internal/rawconn"
)

const (
	// defaultIdleTimeout is below the 5 s after which uvicorn and llama.cpp close a connection.
	defaultIdleTimeout = 4 * time.Second
	connectTimeout     = 30 * time.Second
	// continueTimeout lets an upstream refuse an upload before it starts, yet costs little where it ignores Expect.
	continueTimeout = 250 * time.Millisecond
	maxIdleConns    = 4096
)

type transports struct {
	usual, upgrade, grpc *http.Transport
	// singleUse stands in for usual once the upstream is known to drop connections without notice.
	singleUse    *http.Transport
	dropsStreams atomic.Bool
}

func newTransports(options Options) *transports {
	var http1, negotiated, h2c http.Protocols
	http1.SetHTTP1(true)
	negotiated.SetHTTP1(true)
	negotiated.SetHTTP2(true)
	h2c.SetUnencryptedHTTP2(true)

	plain := newTransport(options, http1)
	t := &transports{usual: plain, upgrade: plain, grpc: plain, singleUse: newTransport(options, http1)}
	t.singleUse.DisableKeepAlives = true
	switch {
	case options.Protocol == HTTP1:
	case options.Upstream.Scheme == "https":
		t.grpc = newTransport(options, negotiated)
		t.usual = t.grpc
	case options.Protocol == H2C:
		t.grpc = newTransport(options, h2c)
		t.usual = t.grpc
	default:
		t.grpc = newTransport(options, h2c)
	}
	return t
}

// newTransport leaves Proxy nil, so that HTTP_PROXY never diverts the traffic.
func newTransport(options Options, protocols http.Protocols) *http.Transport {
	dial := options.Dial
	if dial == nil {
		dialer := &net.Dialer{Timeout: connectTimeout}
		dial = func(ctx context.Context, _, address string) (net.Conn, error) {
			return rawconn.Dial(ctx, dialer, address)
		}
	}
	return &http.Transport{
		Protocols:             &protocols,
		DialContext:           dial,
		TLSClientConfig:       options.TLS.Clone(),
		TLSHandshakeTimeout:   connectTimeout,
		ReadBufferSize:        smallBuffer,
		WriteBufferSize:       smallBuffer,
		DisableCompression:    true,
		MaxIdleConnsPerHost:   maxIdleConns,
		IdleConnTimeout:       cmp.Or(options.IdleTimeout, defaultIdleTimeout),
		ExpectContinueTimeout: continueTimeout,
	}
}

func (t *transports) pick(req *http.Request) *http.Transport {
	switch {
	case req.Header.Get("Upgrade") != "":
		return t.upgrade
	case req.ProtoMajor == 2 && strings.HasPrefix(req.Header.Get("Content-Type"), "application/grpc"):
		return t.grpc
	case t.dropsStreams.Load():
		return t.singleUse
	}
	return t.usual
}

// learn looks out for llama.cpp, which promises to keep a connection and then
// closes it just after a streamed reply. The next request would be lost in
// that instant, with no proof that it is safe to send again.
func (t *transports) learn(resp *http.Response) {
	if resp.ProtoMajor == 1 && resp.ContentLength < 0 && resp.Header.Get("Server") == "llama.cpp" {
		t.dropsStreams.Store(true)
	}
}

func (t *transports) closeIdle() {
	for _, transport := range []*http.Transport{t.usual, t.upgrade, t.grpc} {
		transport.CloseIdleConnections()
	}
}
