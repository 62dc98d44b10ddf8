// Package sidecar joins the proxy, the measuring and the outputs into the running product.
package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/exporter-toolkit/web"
	"go.opentelemetry.io/otel/trace"

	"github.com/tokenpace/tokenpace/exporter"
	"github.com/tokenpace/tokenpace/internal/baseline"
	"github.com/tokenpace/tokenpace/internal/buildinfo"
	"github.com/tokenpace/tokenpace/internal/config"
	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/engine"
	"github.com/tokenpace/tokenpace/internal/inject"
	"github.com/tokenpace/tokenpace/internal/pipeline"
	"github.com/tokenpace/tokenpace/internal/status"
	"github.com/tokenpace/tokenpace/proxy"
)

// Sidecar measures one upstream.
type Sidecar struct {
	options  Options
	upstream string // host and port
	warnings *throttle

	proxy    *proxy.Proxy
	pipeline *pipeline.Pipeline
	active   *activeSet
	watchdog *watchdog
	tenants  *headerLabels
	engine   *engine.Reader // nil without a metrics URL

	configFile *config.File // nil without one
	config     atomic.Pointer[config.Config]

	store      *exporter.Store
	otlp       *exporter.OTLP
	tracer     trace.Tracer      // nil while traces are off
	requestLog *exporter.LineLog // nil without one
	board      *status.Board
	keeper     *baseline.Keeper

	proxyListener, webListener net.Listener

	roundTrip     atomic.Int64 // nanoseconds; 0 until known
	configRefused atomic.Bool
	draining      atomic.Bool
	// cutting is set once the drain's deadline has passed and open streams are being closed.
	cutting atomic.Bool
}

// New opens the sidecar's files and binds its ports. Run serves and releases them.
func New(options Options) (*Sidecar, error) {
	s := &Sidecar{
		options: options, upstream: hostPort(options.Upstream), warnings: newThrottle(options.Logger),
		active: newActiveSet(), watchdog: newWatchdog(time.Now()), otlp: &exporter.OTLP{},
	}
	for _, step := range []func() error{s.openStore, s.openPipeline, s.openProxy, s.listen, s.openState, s.openOutputs} {
		if err := step(); err != nil {
			s.release()
			return nil, err
		}
	}
	s.store.OnRead(s.reportGauges)
	return s, nil
}

func (s *Sidecar) openStore() (err error) {
	o := &s.options
	names, err := checkHeaderLabels(o.HeaderLabels)
	if err != nil {
		return optionError("--label", err)
	}
	s.store, err = exporter.NewStore(exporter.Options{Provider: o.Provider, Minimal: o.MinimalMetrics, Buckets: o.Buckets, HeaderLabels: names})
	if err != nil {
		return optionError("--metrics.buckets", err)
	}
	s.tenants = newHeaderLabels(o.HeaderLabels, o.MaxLabelValues, o.Pipeline.ModelTTL, s.store.Forget)
	s.declareCounters()
	return nil
}

func (s *Sidecar) openPipeline() (err error) {
	cfg := s.options.Pipeline
	cfg.OnDrop = func(model string) {
		s.active.forget(model)
		s.store.Forget("gen_ai_request_model", model)
	}
	s.pipeline = pipeline.New(cfg)

	settings := &config.Config{Defaults: config.Settings{Measure: true, Limits: cfg.Drift.Limits, StallThreshold: s.options.StallThreshold}}
	if s.options.ConfigFile != "" {
		if s.configFile, settings, err = config.Open(s.options.ConfigFile, settings.Defaults); err != nil {
			return optionError("--config", err)
		}
	}
	s.applyConfig(settings)
	return nil
}

func (s *Sidecar) applyConfig(cfg *config.Config) {
	byModel := map[string]drift.Limits{}
	for model, settings := range cfg.Models {
		byModel[model] = settings.Limits
	}
	s.pipeline.SetLimits(cfg.Defaults.Limits, byModel)
	s.config.Store(cfg)
}

func (s *Sidecar) openProxy() (err error) {
	o := &s.options
	options := proxy.Options{
		Upstream: o.Upstream, Protocol: o.Protocol, TLS: o.UpstreamTLS, IdleTimeout: o.IdleTimeout, Dial: o.Dial,
		MaxInFlight: o.MaxInFlight, Vital: isVital, ClientStall: o.ClientStall, Observer: (*observer)(s),
	}
	options.Host, options.KeepHost = o.hostPolicy()
	if o.InjectUsage {
		options.Editor = (&inject.Injector{
			MaxBody: o.InjectMaxBody,
			Wanted:  func(model string) bool { return s.config.Load().For(model).Measure },
			OnRefusal: func(model string) {
				s.warnings.warn("the upstream refuses stream_options.include_usage; no longer injecting it", "model", model)
			},
		}).Edit
	}
	if s.proxy, err = proxy.New(options); err != nil {
		return optionError("--upstream.protocol", err)
	}
	if o.EngineMetrics != nil {
		s.engine = engine.NewReader(o.EngineMetrics, o.UpstreamTLS)
	}
	return nil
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

func (s *Sidecar) listen() (err error) {
	o := &s.options
	if err := web.Validate(o.WebConfigFile); err != nil {
		return optionError("--web.config.file", err)
	}
	if s.proxyListener, err = bind("--listen", o.Listen); err != nil {
		return err
	}
	if s.proxyListener != nil && o.isOwnListener(s.proxyListener.Addr().(*net.TCPAddr)) {
		return optionError("--upstream", errors.New("it is this sidecar's own --listen address"))
	}
	s.webListener, err = bind("--web.listen-address", o.WebAddress)
	return err
}

func bind(flag, address string) (net.Listener, error) {
	if address == "" {
		return nil, nil
	}
	if _, port, err := net.SplitHostPort(address); err != nil || port != "0" && !isPort(port) {
		return nil, optionError(flag, fmt.Errorf("want host:port or :port, not %q", address))
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return listener, nil
}

func (s *Sidecar) openState() (err error) {
	o := &s.options
	s.keeper, err = baseline.Open(baseline.Options{Dir: o.StateDir, ID: o.BaselineID, SeedFile: o.BaselineSeed, Logger: o.Logger}, s.pipeline, time.Now())
	return err
}

func (s *Sidecar) openOutputs() (err error) {
	o := &s.options
	version := buildinfo.Read().Version
	s.board = status.NewBoard(status.Info{
		Version: version, Upstream: s.upstream, ProxyAddress: s.ProxyAddr(), BaselineID: o.BaselineID, Simulated: o.Simulated,
	})
	otlp, err := exporter.StartOTLP(context.Background(), s.store, o.Instance, version)
	if err != nil {
		return OptionError{err}
	}
	s.otlp, s.tracer = otlp, otlp.Tracer()

	onLoss := func(records int, cause error) {
		s.store.Add(exportFailures, float64(records), "request_log")
		s.warnings.warn("cannot write the request log", "cause", cmp.Or(cause, errors.New("its output is not keeping up")))
	}
	switch o.RequestLog {
	case "":
		return nil
	case "-":
		s.requestLog = exporter.NewLineLog(o.Stdout, onLoss)
	default:
		if s.requestLog, err = exporter.OpenLineLog(o.RequestLog, onLoss); err != nil {
			return optionError("--request-log", err)
		}
	}
	s.store.Add(exportFailures, 0, "request_log")
	return nil
}

// ProxyAddr is the address that traffic is accepted on; empty if there is none.
func (s *Sidecar) ProxyAddr() string { return addressOf(s.proxyListener) }

// WebAddr is the address of the metrics and the status page; empty if there is none.
func (s *Sidecar) WebAddr() string { return addressOf(s.webListener) }

func addressOf(listener net.Listener) string {
	if listener == nil {
		return ""
	}
	return listener.Addr().String()
}

// InFlight counts the generation and embedding requests in flight, probes included.
func (s *Sidecar) InFlight() int { return s.pipeline.InFlight() }

// ReopenLog starts a new request log after the old file has been moved away.
func (s *Sidecar) ReopenLog() {
	if s.requestLog != nil {
		s.requestLog.Reopen()
	}
}
