package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"math"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/daemon"
	"github.com/tokenpace/tokenpace/internal/sidecar"
	"github.com/tokenpace/tokenpace/proxy"
)

type upstreamFlags struct {
	URL             string        `name:"upstream" placeholder:"URL" help:"The inference server: http(s)://host[:port][/prefix], or host:port. Required."`
	Host            string        `name:"upstream.host" default:"auto" help:"The Host header to send: client, upstream or a name. auto is client where both --listen and the upstream are on loopback, and otherwise upstream."`
	CAFile          string        `name:"upstream.ca-file" placeholder:"FILE" help:"PEM certificates to trust besides the system's."`
	Protocol        string        `name:"upstream.protocol" enum:"auto,http1,h2c" default:"auto" help:"auto, http1 or h2c. auto negotiates over TLS, and is HTTP/1.1 in clear text."`
	IdleTimeout     time.Duration `name:"upstream.idle-timeout" default:"4s" help:"Close an unused connection after this long. Keep it below the server's own limit."`
	MetricsURL      string        `name:"upstream.metrics-url" placeholder:"URL" help:"The engine's Prometheus page, as a URL or a path on the upstream, or off. By default it is looked for on an upstream on loopback, while requests are in flight."`
	MetricsInterval time.Duration `name:"upstream.metrics-interval" default:"2s" help:"How often to read that page."`
}

// metricsOff is the value of --upstream.metrics-url that reads no page.
const metricsOff = "off"

func (f upstreamFlags) apply(o *sidecar.Options) (err error) {
	if f.URL == "" {
		return usagef("--upstream is required, as in: tokenpace --upstream http://127.0.0.1:8080")
	}
	o.Upstream, err = daemon.ParseURL(f.URL)
	if err != nil {
		return usagef("--upstream: %w", err)
	}
	if strings.ContainsAny(f.Host, " /") {
		return usagef("--upstream.host: want auto, client, upstream or a host name, not %q", f.Host)
	}
	if strings.HasPrefix(f.MetricsURL, "/") {
		f.MetricsURL = (&url.URL{Scheme: o.Upstream.Scheme, User: o.Upstream.User, Host: o.Upstream.Host}).String() + f.MetricsURL
	}
	o.FindEngine = f.MetricsURL == ""
	if f.MetricsURL != "" && f.MetricsURL != metricsOff {
		o.EngineMetrics, err = daemon.ParseURL(f.MetricsURL)
		if err != nil {
			return usagef("--upstream.metrics-url: %w", err)
		}
	}
	o.Host = f.Host
	o.Protocol = proxy.Protocol(f.Protocol)
	o.IdleTimeout = f.IdleTimeout
	o.EngineInterval = f.MetricsInterval
	o.UpstreamTLS, err = trusting(f.CAFile)
	return cmp.Or(err, positive("--upstream.idle-timeout", f.IdleTimeout), positive("--upstream.metrics-interval", f.MetricsInterval))
}

// trusting gives a TLS configuration that also trusts a file's certificates; nil for no file.
func trusting(caFile string) (*tls.Config, error) {
	if caFile == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return nil, usagef("--upstream.ca-file: %w", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, usagef("--upstream.ca-file: %s holds no PEM certificate", caFile)
	}
	return &tls.Config{RootCAs: roots}, nil
}

// addressFlags are shared with the demo.
type addressFlags struct {
	Listen     string `default:"127.0.0.1:8480" help:"Address for proxied traffic. No path is reserved."`
	WebAddress string `name:"web.listen-address" default:"127.0.0.1:9480" help:"Address for /metrics, /healthz, /readyz, the status page and its API."`
}

type listenFlags struct {
	Addresses addressFlags   `embed:""`
	TLSCert   string         `name:"listen.tls-cert" placeholder:"FILE" help:"PEM certificate chain, to serve proxied traffic over TLS. It is read again when it changes."`
	TLSKey    string         `name:"listen.tls-key" placeholder:"FILE" help:"PEM key of that certificate."`
	Web       webAccessFlags `embed:""`
}

func (f listenFlags) apply(o *sidecar.Options) (err error) {
	o.Listen, o.WebAddress = f.Addresses.Listen, f.Addresses.WebAddress
	f.Web.apply(&o.Options)
	switch {
	case o.Listen == "":
		return usagef("--listen: want host:port or :port")
	case (f.TLSCert == "") != (f.TLSKey == ""):
		return usagef("--listen.tls-cert and --listen.tls-key must be given together")
	case f.TLSCert != "":
		o.ListenTLS, err = sidecar.ServingCertificate(f.TLSCert, f.TLSKey)
		if err != nil {
			return usagef("--listen.tls-cert, --listen.tls-key: %w", err)
		}
	}
	return nil
}

type measureFlags struct {
	Phases         string        `enum:"auto,estimate" default:"auto" help:"auto takes the phases that the server reports and estimates the rest; estimate ignores its reports."`
	InjectUsage    bool          `help:"Ask OpenAI-style chat and completion streams for usage, and hide the extra chunk from a client that did not ask."`
	InjectMaxBody  byteSize      `name:"inject-usage.max-body" default:"4MiB" help:"Larger requests are sent as they are."`
	StallThreshold time.Duration `default:"1s" help:"The shortest gap between tokens that counts as a stall."`
	Config         string        `placeholder:"FILE" help:"YAML with objectives and thresholds for each model, and a switch for measuring. It is reloaded when it changes."`
}

func (f measureFlags) apply(o *sidecar.Options) error {
	o.Pipeline.EstimateOnly = f.Phases == "estimate"
	o.StallThreshold = f.StallThreshold
	o.ConfigFile = f.Config
	o.InjectUsage, o.InjectMaxBody = f.InjectUsage, int64(f.InjectMaxBody)
	return positive("--stall-threshold", f.StallThreshold)
}

// outputFlags are those of a process that measures requests.
type outputFlags struct {
	RequestLog     string   `placeholder:"FILE" help:"Append one JSON line for each request to this file, or to stdout for -. SIGHUP reopens it."`
	Gaps           bool     `name:"request-log.gaps" help:"Add gaps_ms to each line."`
	Labels         []string `name:"label" placeholder:"NAME=HEADER" help:"Add a label from a request header to the counters and the log, as in tenant=X-Tenant. Repeatable."`
	Buckets        []string `name:"metrics.buckets" sep:";" placeholder:"METRIC=A,B,C" help:"Replace a histogram's classic buckets. Repeatable, or joined with semicolons."`
	MaxLabelValues int      `name:"metrics.max-label-values" default:"32" help:"Values of each --label that get series of their own. The rest share _other."`
	processFlags   `embed:""`
}

func (f outputFlags) apply(o *sidecar.Options) (err error) {
	o.RequestLog = f.RequestLog
	o.LogGaps = f.Gaps
	o.MaxLabelValues = f.MaxLabelValues
	for _, label := range f.Labels {
		name, header, ok := strings.Cut(label, "=")
		if !ok {
			return usagef("--label: want NAME=HEADER, as in tenant=X-Tenant, not %q", label)
		}
		o.HeaderLabels = append(o.HeaderLabels, sidecar.HeaderLabel{Name: strings.TrimSpace(name), Header: strings.TrimSpace(header)})
	}
	o.Metrics.Buckets, err = parseBuckets(f.Buckets)
	return cmp.Or(err, positive("--metrics.max-label-values", f.MaxLabelValues), f.processFlags.apply(&o.Options))
}

func (f upstreamFlags) inapplicable() map[string][]string {
	if f.MetricsURL == metricsOff {
		return map[string][]string{"--upstream.metrics-url is off": {"upstream.metrics-interval"}}
	}
	return nil
}

func (f outputFlags) inapplicable() (reasons map[string][]string) {
	reasons = f.processFlags.inapplicable()
	if len(f.Labels) == 0 {
		reasons["it needs --label"] = []string{"metrics.max-label-values"}
	}
	if f.RequestLog == "" {
		reasons["it needs --request-log"] = []string{"request-log.gaps"}
	}
	return reasons
}

func parseBuckets(settings []string) (map[string][]float64, error) {
	buckets := map[string][]float64{}
	for _, setting := range settings {
		name, list, _ := strings.Cut(setting, "=")
		var bounds []float64
		for text := range strings.SplitSeq(list, ",") {
			bound, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			if err != nil || math.IsNaN(bound) {
				return nil, usagef("--metrics.buckets: want METRIC=A,B,C with plain numbers, not %q", setting)
			}
			bounds = append(bounds, bound)
		}
		buckets[strings.TrimSpace(name)] = bounds
	}
	return buckets, nil
}

func positive[T int | time.Duration](flag string, value T) error {
	if value <= 0 {
		return usagef("%s must be above 0", flag)
	}
	return nil
}
