package sidecar

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/pipeline"
	"github.com/tokenpace/tokenpace/internal/wire"
	"github.com/tokenpace/tokenpace/proxy"
)

// Values of Options.Host besides a name.
const (
	HostAuto     = "auto"
	HostClient   = "client"
	HostUpstream = "upstream"
)

// Options set up a Sidecar. They follow the flags of `tokenpace serve`, and errors name those.
type Options struct {
	Upstream    *url.URL
	Host        string
	Protocol    proxy.Protocol
	UpstreamTLS *tls.Config
	IdleTimeout time.Duration
	// Dial replaces the TCP dialer, for an upstream in memory.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// EngineMetrics is the page with the engine's own gauges; nil for none.
	EngineMetrics  *url.URL
	EngineInterval time.Duration

	// Listen and WebAddress are not bound if empty.
	Listen        string
	ListenTLS     *tls.Config
	WebAddress    string
	WebConfigFile string
	AdminAPI      bool
	Pprof         bool

	Instance string
	Provider string
	// RequestLog is a path, "-" for Stdout, or empty for none.
	RequestLog string
	Stdout     io.Writer
	LogGaps    bool

	Pipeline       pipeline.Config
	StallThreshold time.Duration
	ConfigFile     string
	StateDir       string
	BaselineID     string
	BaselineSeed   string

	InjectUsage   bool
	InjectMaxBody int64

	MinimalMetrics bool
	Buckets        map[string][]float64
	HeaderLabels   []HeaderLabel
	MaxLabelValues int

	MaxInFlight   int
	MaxEvent      int
	MaxHeader     int
	HeaderTimeout time.Duration
	ClientStall   time.Duration

	ShutdownDelay   time.Duration
	ShutdownTimeout time.Duration

	// Logger must not block, since it is used in the path of requests.
	Logger *slog.Logger
	// LostLogLines, if set, counts the lines that Logger has dropped.
	LostLogLines func() int64
	// Simulated says that the upstream is the demo's engine.
	Simulated bool
	// OnChange, if set, is told of each change of state. It must not block.
	OnChange func(drift.Change)
}

// DefaultOptions gives the defaults of the flags, with no upstream, no listener and no logging.
func DefaultOptions() Options {
	return Options{
		Host: HostAuto, Protocol: proxy.Auto, IdleTimeout: 4 * time.Second, EngineInterval: 2 * time.Second,
		Provider: "self_hosted", Pipeline: pipeline.DefaultConfig(), StallThreshold: time.Second,
		InjectMaxBody: 4 << 20, MaxLabelValues: 32,
		MaxInFlight: 10000, MaxEvent: wire.DefaultMaxEvent, MaxHeader: 1 << 20,
		HeaderTimeout: 30 * time.Second, ClientStall: 10 * time.Minute, ShutdownTimeout: 5 * time.Minute,
		Logger: slog.New(slog.DiscardHandler),
	}
}

// OptionError is a setting that can never work, as opposed to a failure of the moment.
type OptionError struct{ error }

func optionError(flag string, err error) error { return OptionError{fmt.Errorf("%s: %w", flag, err)} }

// ParseUpstream reads http(s)://host[:port][/prefix], or a bare host:port. Its
// errors never quote the text, which may hold a credential.
func ParseUpstream(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	switch {
	case err != nil:
		return nil, errors.New("not a URL; want http(s)://host[:port][/prefix]")
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("the scheme must be http or https")
	case u.Hostname() == "":
		return nil, errors.New("no host; want http(s)://host[:port][/prefix]")
	}
	if _, port, _ := net.SplitHostPort(hostPort(u)); !isPort(port) {
		return nil, errors.New("the port must be from 1 to 65535")
	}
	return u, nil
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

// hostPort names an upstream without its credentials, path or query.
func hostPort(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Host
	case u.Scheme == "https":
		return net.JoinHostPort(u.Hostname(), "443")
	}
	return net.JoinHostPort(u.Hostname(), "80")
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || strings.EqualFold(host, "localhost")
}

// hostPolicy keeps the client's Host where only this machine can connect, so
// that a local engine's guard against DNS rebinding still sees it.
func (o *Options) hostPolicy() (host string, keepClients bool) {
	switch o.Host {
	case HostAuto, "":
		listenHost, _, _ := net.SplitHostPort(o.Listen)
		return "", isLoopback(listenHost) && isLoopback(o.Upstream.Hostname())
	case HostClient:
		return "", true
	case HostUpstream:
		return "", false
	}
	return o.Host, false
}

// isOwnListener says whether forwarding to the upstream would come straight back.
func (o *Options) isOwnListener(listener *net.TCPAddr) bool {
	host, port, _ := net.SplitHostPort(hostPort(o.Upstream))
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	ip := net.ParseIP(host)
	return port == strconv.Itoa(listener.Port) &&
		(listener.IP.Equal(ip) || ip.IsUnspecified() || ip.IsLoopback() && listener.IP.IsUnspecified())
}
