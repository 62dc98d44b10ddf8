package sidecar

import (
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

	"github.com/tokenpace/tokenpace/internal/verdict"
)

// Values of Options.Host besides a name.
const (
	HostAuto     = "auto"
	HostClient   = "client"
	HostUpstream = "upstream"
)

// Options set up a Sidecar. They follow the flags of `tokenpace serve`, and errors name those.
type Options struct {
	FrontOptions

	Upstream    *url.URL
	UpstreamTLS *tls.Config
	// EngineMetrics is the page with the engine's own gauges; nil for none.
	EngineMetrics  *url.URL
	EngineInterval time.Duration

	// WebAddress and HealthAddress are not bound if empty.
	HealthAddress string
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
	// Webhook gets the episodes that have lasted NotifyAfter; nil for none. It is a secret.
	Webhook     *url.URL
	NotifyAfter time.Duration

	Pipeline       verdict.PipelineConfig
	StallThreshold time.Duration
	ConfigFile     string
	StateDir       string
	BaselineID     string
	BaselineSeed   string

	MinimalMetrics bool
	Buckets        map[string][]float64
	HeaderLabels   []HeaderLabel
	MaxLabelValues int

	// Logger must not block, since it is used in the path of requests.
	Logger *slog.Logger
	// LostLogLines, if set, counts the lines that Logger has dropped.
	LostLogLines func() int64
	// Simulated says that the upstream is the demo's engine.
	Simulated bool
	// OnChange, if set, is told of each change of state. It must not block.
	OnChange func(verdict.Change)
}

// DefaultOptions gives the defaults of the flags, with no upstream, no listener and no logging.
func DefaultOptions() Options {
	return Options{
		FrontOptions: defaultFrontOptions(), EngineInterval: 2 * time.Second,
		Provider: "self_hosted", Pipeline: verdict.DefaultPipelineConfig(), StallThreshold: time.Second, MaxLabelValues: 32, NotifyAfter: 2 * time.Minute,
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
