// Package proxy forwards HTTP to one upstream, byte for byte and as it comes,
// and shows an observer the bytes with their arrival times.
//
// net/http writes to the standard logger what an upstream sends past the end of
// a reply. A program that must not log traffic has to redirect that logger.
package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/tokenpace/tokenpace/proxy/budget"
)

// ErrorHeader marks a reply that the proxy wrote itself. Its value is an Ending.
const ErrorHeader = "X-Tokenpace-Error"

// Protocol chooses the version of HTTP that is spoken to the upstream.
type Protocol string

// The protocols.
const (
	// Auto negotiates over TLS. In clear text it is HTTP/1.1, but h2c for gRPC.
	Auto  Protocol = "auto"
	HTTP1 Protocol = "http1"
	// H2C is HTTP/2 in clear text, but HTTP/1.1 for upgrades.
	H2C Protocol = "h2c"
)

// Options set up a Proxy. Only Upstream is required.
type Options struct {
	// Upstream's path and query are joined with those of each request. Its
	// user and password are sent with requests that have no Authorization.
	Upstream *url.URL
	// Host is sent in place of the upstream's own, and KeepHost sends the client's.
	Host     string
	KeepHost bool
	Protocol Protocol
	TLS      *tls.Config
	// IdleTimeout closes unused connections; keep it below the upstream's own. The default is 4 s.
	IdleTimeout time.Duration
	// Dial replaces the TCP dialer.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	// MaxInFlight refuses requests past this many, except those that Vital picks; 0 for no limit.
	MaxInFlight int
	Vital       func(*http.Request) bool
	// Budget bounds the memory of all requests together; nil for no limit.
	Budget *budget.Budget
	// ClientStall drops a client that blocks one read or write for this long; 0 for never.
	ClientStall time.Duration

	Observer Observer
	Editor   Editor
}

// Proxy is an http.Handler.
type Proxy struct {
	options      Options
	transports   *transports
	small, large *bufferPool
	// admitted leaves out the requests in flight that are being refused.
	inFlight, admitted atomic.Int64
}

// New returns a proxy. It connects only once it has a request.
func New(options Options) (*Proxy, error) {
	u := options.Upstream
	if u == nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the upstream must be an http or https URL with a host")
	}
	if options.Protocol == H2C && u.Scheme != "http" {
		return nil, errors.New("h2c needs an http upstream; over https, HTTP/2 is negotiated")
	}
	return &Proxy{
		options: options, transports: newTransports(options),
		small: &bufferPool{size: smallBuffer}, large: &bufferPool{size: largeBuffer},
	}, nil
}

// InFlight counts the requests being served, upgraded connections included.
func (p *Proxy) InFlight() int { return int(p.inFlight.Load()) }

// CloseIdleConnections closes the unused connections to the upstream.
func (p *Proxy) CloseIdleConnections() { p.transports.closeIdle() }

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.inFlight.Add(1)
	defer p.inFlight.Add(-1)
	newCall(p, w, r).serve()
}
