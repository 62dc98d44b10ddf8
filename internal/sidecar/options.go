package sidecar

import (
	"crypto/tls"
	"io"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/daemon"
)

// Values of Options.Host besides a name.
const (
	HostAuto     = "auto"
	HostClient   = "client"
	HostUpstream = "upstream"
)

// Options set up a Sidecar. They follow the flags of `tokenpace serve`, and errors name those.
type Options struct {
	daemon.Options
	FrontOptions

	Upstream    *url.URL
	UpstreamTLS *tls.Config
	// EngineMetrics is the page with the engine's own metrics. Where it is nil, FindEngine looks for one on a loopback upstream.
	EngineMetrics  *url.URL
	FindEngine     bool
	EngineInterval time.Duration

	// RequestLog is a path, "-" for Stdout, or empty for none.
	RequestLog string
	Stdout     io.Writer
	LogGaps    bool

	HeaderLabels   []HeaderLabel
	MaxLabelValues int
}

// DefaultOptions gives the defaults of the flags, with no upstream, no listener and no logging.
func DefaultOptions() Options {
	return Options{
		Options: daemon.DefaultOptions(), FrontOptions: defaultFrontOptions(), FindEngine: true, EngineInterval: 2 * time.Second,
		MaxLabelValues: 32,
	}
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || strings.EqualFold(host, "localhost")
}
