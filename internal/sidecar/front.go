package sidecar

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tokenpace/tokenpace/exporter"
	"github.com/tokenpace/tokenpace/internal/daemon"
	"github.com/tokenpace/tokenpace/internal/request/measure"
	"github.com/tokenpace/tokenpace/internal/wire"
	"github.com/tokenpace/tokenpace/proxy"
	"github.com/tokenpace/tokenpace/proxy/askusage"
	"github.com/tokenpace/tokenpace/proxy/budget"
)

// FrontOptions set up the path of the traffic.
type FrontOptions struct {
	Host        string
	Protocol    proxy.Protocol
	IdleTimeout time.Duration
	// Dial replaces the TCP dialer, for an upstream in memory.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	// Listen is not bound if empty. Listener stands in for it, for clients in memory.
	Listen    string
	Listener  net.Listener
	ListenTLS *tls.Config

	InjectUsage   bool
	InjectMaxBody int64

	// MaxMemory is what the process must stay within, in bytes; 0 for no limit.
	MaxMemory     int64
	MaxInFlight   int
	MaxEvent      int
	MaxHeader     int
	HeaderTimeout time.Duration
	ClientStall   time.Duration

	ShutdownDelay   time.Duration
	ShutdownTimeout time.Duration
}

func defaultFrontOptions() FrontOptions {
	return FrontOptions{
		Host: HostAuto, Protocol: proxy.Auto, IdleTimeout: 4 * time.Second, InjectMaxBody: 4 << 20,
		MaxInFlight: 10000, MaxEvent: wire.DefaultMaxEvent, MaxHeader: 1 << 20,
		HeaderTimeout: 30 * time.Second, ClientStall: 10 * time.Minute, ShutdownTimeout: 5 * time.Minute,
	}
}

// front is the sidecar's part in the path of the traffic.
type front struct {
	proxy         *proxy.Proxy
	proxyListener net.Listener
	budget        *budget.Budget // nil without a limit
	active        *activeSet
	watchdog      *watchdog
	habits        measure.Habits

	roundTrip atomic.Int64 // nanoseconds; 0 until known
	// cutting is set once the drain's deadline has passed and open streams are being closed.
	cutting atomic.Bool
}

func (s *Sidecar) openProxy() (err error) {
	o := &s.options
	s.active, s.watchdog = newActiveSet(), newWatchdog(time.Now())
	s.openBudget()
	options := proxy.Options{
		Upstream: o.Upstream, Protocol: o.Protocol, TLS: o.UpstreamTLS, IdleTimeout: o.IdleTimeout, Dial: o.Dial,
		MaxInFlight: o.MaxInFlight, Vital: isVital, Budget: s.budget, ClientStall: o.ClientStall, Observer: (*observer)(s),
	}
	options.Host, options.KeepHost = o.hostPolicy()
	if o.InjectUsage {
		options.Editor = (&askusage.Editor{
			MaxBody: o.InjectMaxBody, Budget: s.budget,
			Wanted: func(model string) bool { return s.Config().For(model).Measure },
			OnRefusal: func(model string) {
				s.Warn("the upstream refuses stream_options.include_usage; no longer injecting it", "model", model)
			},
		}).Edit
	}
	s.proxy, err = proxy.New(options)
	if err != nil {
		return daemon.BadOption("--upstream.protocol", err)
	}
	s.Metrics.Starved.Add(0)
	s.Metrics.Shed.Add(0)
	for _, ending := range []proxy.Ending{proxy.Unreachable, proxy.NoReply} {
		s.Metrics.UpstreamFailures.Add(0, string(ending))
	}
	return nil
}

func (s *Sidecar) openBudget() {
	s.budget = budget.New(s.options.MaxMemory, func(use budget.Use) { s.Metrics.MemoryShed.Add(1, string(use)) })
	if s.budget != nil {
		for _, use := range budget.Uses() {
			s.Metrics.MemoryShed.Add(0, string(use))
		}
	}
}

// isVital picks the engine's health and metrics routes. Refusing them under load would get the engine killed.
func isVital(r *http.Request) bool {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return false
	}
	path := strings.TrimSuffix(r.URL.Path, "/")
	switch last := path[strings.LastIndexByte(path, '/')+1:]; last {
	case "", "ready", "readyz", "live", "livez", "ping", "metrics", "version", "models", "tags":
		return true
	default:
		return strings.HasPrefix(last, "health")
	}
}

func (s *Sidecar) listenFront() (err error) {
	o := &s.options
	if o.Listener != nil {
		s.proxyListener = o.Listener
		return nil
	}
	s.proxyListener, err = daemon.Bind("--listen", o.Listen)
	if err != nil {
		return err
	}
	if s.proxyListener != nil && o.isOwnListener(s.proxyListener.Addr().(*net.TCPAddr)) {
		return daemon.BadOption("--upstream", errors.New("it is this sidecar's own --listen address"))
	}
	return nil
}

func (s *Sidecar) closeFront() {
	if s.proxyListener != nil {
		_ = s.proxyListener.Close()
	}
	if s.proxy != nil {
		s.proxy.CloseIdleConnections()
	}
}

func (s *Sidecar) readFront(reading exporter.Reading) {
	if roundTrip := time.Duration(s.roundTrip.Load()); roundTrip > 0 {
		reading.Set(s.Metrics.RoundTrip, roundTrip.Seconds())
	}
	if s.budget != nil {
		used, size := s.budget.Usage()
		reading.Set(s.Metrics.MemoryUsed, float64(used))
		reading.Set(s.Metrics.MemoryBudget, float64(size))
	}
	now := time.Now()
	for key, counts := range s.active.count(now) {
		reading.Active(key.model, key.operation, counts)
	}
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
	host, port, _ := net.SplitHostPort(daemon.HostPort(o.Upstream))
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	ip := net.ParseIP(host)
	return port == strconv.Itoa(listener.Port) &&
		(listener.IP.Equal(ip) || ip.IsUnspecified() || ip.IsLoopback() && listener.IP.IsUnspecified())
}
