package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/exporter-toolkit/web"
	"go.opentelemetry.io/otel/trace"

	"github.com/tokenpace/tokenpace/exporter"
	"github.com/tokenpace/tokenpace/internal/buildinfo"
	"github.com/tokenpace/tokenpace/internal/config"
	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/notify"
	"github.com/tokenpace/tokenpace/internal/status"
)

const (
	// flushTimeout bounds each step of the exit after the drain.
	flushTimeout = 5 * time.Second
	configPoll   = 500 * time.Millisecond
)

// scope says how many targets a process has. With several, each one's series have an instance label.
type scope bool

const (
	oneTarget   scope = false
	manyTargets scope = true
)

// process is what every way of running shares: the web port, the outputs, the settings and the targets.
type process struct {
	options  Options
	warnings *throttle

	configFile    *config.File // nil without one
	config        atomic.Pointer[config.Config]
	configRefused atomic.Bool

	metrics                     *exporter.Metrics
	otlp                        *exporter.OTLP
	tracer                      trace.Tracer // nil while traces are off
	source                      episode.Source
	board                       *status.Board
	notifier                    *notify.Notifier // nil without a webhook
	webListener, healthListener net.Listener
	draining                    atomic.Bool

	targetsMu sync.Mutex
	targets   []*target // in order of instance; replaced, never changed in place
}

// newProcess checks the settings. It opens nothing that must be closed.
func newProcess(o Options, targets scope) (*process, error) {
	p := &process{options: o, warnings: newThrottle(o.Logger), otlp: &exporter.OTLP{}}
	names, err := checkHeaderLabels(o.HeaderLabels)
	if err != nil {
		return nil, optionError("--label", err)
	}
	p.metrics, err = exporter.New(exporter.Options{
		Provider: o.Provider, Minimal: o.MinimalMetrics, Buckets: o.Buckets, HeaderLabels: names, Replicas: targets == manyTargets,
	})
	if err != nil {
		return nil, optionError("--metrics.buckets", err)
	}
	settings := &config.Config{Defaults: config.Settings{Measure: true, Limits: o.Pipeline.Detector.Limits, StallThreshold: o.StallThreshold}}
	if o.ConfigFile != "" {
		if p.configFile, settings, err = config.Open(o.ConfigFile, settings.Defaults); err != nil {
			return nil, optionError("--config", err)
		}
	}
	if err := web.Validate(o.WebConfigFile); err != nil {
		return nil, optionError("--web.config.file", err)
	}
	p.config.Store(settings)
	p.metrics.MeasureFailures.Add(0, "panic")
	p.onRead(p.readOwn)
	p.onRead(p.readTargets)
	return p, nil
}

// open binds the web port and starts the outputs. It fills in what the process knows of info.
func (p *process) open(info status.Info) (err error) {
	o := &p.options
	if p.webListener, err = bind("--web.listen-address", o.WebAddress); err != nil {
		return err
	}
	if p.healthListener, err = bind("--web.health-address", o.HealthAddress); err != nil {
		return err
	}
	info.Version, info.BaselineID, info.Simulated = buildinfo.Read().Version, o.BaselineID, o.Simulated
	info.Instance, info.MaxModels = o.Instance, o.Pipeline.MaxModels
	p.board, p.source = status.NewBoard(info), info.Source()
	if o.Webhook != nil {
		p.metrics.ExportFailures.Add(0, "webhook")
		p.notifier = notify.New(notify.Options{URL: o.Webhook, After: o.NotifyAfter, Source: info.Source(), Zone: time.Local, OnLoss: func(messages int, cause error) {
			p.metrics.ExportFailures.Add(float64(messages), "webhook")
			p.warnings.warn("cannot post to --notify.webhook", "cause", cause)
		}})
	}
	otlp, err := exporter.StartOTLP(context.Background(), p.metrics, o.Instance, info.Version)
	if err != nil {
		return err
	}
	for _, warning := range otlp.Warnings() {
		o.Logger.Warn("a mistake in the OpenTelemetry settings", "cause", warning)
	}
	p.otlp, p.tracer = otlp, otlp.Tracer()
	return nil
}

// run calls work, whose context ends with ctx or when the web port fails. The
// web port and the loops outlive it, so that a drain is still measured.
func (p *process) run(ctx context.Context, work func(context.Context) error, loops ...func(context.Context)) error {
	alive, stop := context.WithCancel(context.WithoutCancel(ctx))
	ctx, fail := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	defer fail()
	if p.notifier != nil {
		loops = append(loops, p.notifier.Run)
	}
	for _, loop := range append(loops, p.followConfig, p.keepState) {
		running.Go(func() { loop(alive) })
	}
	failed := make(chan error, 2)
	for _, port := range []struct {
		listener   net.Listener
		server     *http.Server
		configFile string
	}{{p.webListener, p.webServer(), p.options.WebConfigFile}, {p.healthListener, p.newServer(p.healthRoutes()), ""}} {
		if port.listener == nil {
			continue
		}
		defer port.server.Close()
		running.Go(func() {
			failed <- web.Serve(port.listener, port.server, &web.FlagConfig{WebConfigFile: &port.configFile}, slog.New(slog.DiscardHandler))
			fail()
		})
	}
	err := work(ctx)
	select {
	case webErr := <-failed:
		return cmp.Or(webErr, err)
	default:
		return err
	}
}

// close flushes and closes whatever has been opened, beside the caller's own flushes.
func (p *process) close(flushes ...func(context.Context)) {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	var flushing sync.WaitGroup
	flushing.Go(func() { p.warnIf("cannot flush OTLP", p.otlp.Shutdown(ctx)) })
	for _, flush := range flushes {
		flushing.Go(func() { flush(ctx) })
	}
	for _, listener := range []net.Listener{p.webListener, p.healthListener} {
		if listener != nil {
			_ = listener.Close()
		}
	}
	for _, t := range p.listTargets() {
		_ = t.keeper.Close()
	}
	flushing.Wait()
}

// onRead has read called at each scrape and export.
func (p *process) onRead(read func(exporter.Reading)) {
	p.metrics.OnRead(func(reading exporter.Reading) {
		defer p.survivePanic()
		read(reading)
	})
}

func (p *process) readOwn(reading exporter.Reading) {
	reading.Build()
	if p.configFile != nil {
		reading.SetIf(p.metrics.ConfigReloaded, !p.configRefused.Load())
	}
	if lost := p.options.LostLogLines; lost != nil {
		reading.LostLogLines(lost())
	}
}

func (p *process) followConfig(ctx context.Context) {
	if p.configFile == nil {
		return
	}
	p.every(ctx, configPoll, func() {
		switch cfg, err := p.configFile.Poll(); {
		case err != nil:
			p.configRefused.Store(true)
			p.options.Logger.Error("--config was not reloaded; the running configuration stays", "cause", err)
		case cfg != nil:
			p.applyConfig(cfg)
			p.configRefused.Store(false)
			p.options.Logger.Info("--config reloaded", "models", len(cfg.Models))
		}
	})
}

// every calls step at an interval until ctx ends.
func (p *process) every(ctx context.Context, interval time.Duration, step func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			p.safely(step)
		}
	}
}

func (p *process) safely(step func()) {
	defer p.survivePanic()
	step()
}

// survivePanic is deferred around measuring, so that a bug in it never reaches the traffic.
func (p *process) survivePanic() {
	if value := recover(); value != nil {
		p.notePanic(value)
	}
}

func (p *process) notePanic(value any) {
	// Only the runtime's own errors are sure not to quote traffic.
	cause := fmt.Sprintf("%T", value)
	if err, ok := value.(runtime.Error); ok {
		cause = err.Error()
	}
	p.metrics.MeasureFailures.Add(1, "panic")
	p.warnings.warn("a bug in measuring cost a measurement", "cause", cause, "stack", string(debug.Stack()))
}

func (p *process) warnIf(message string, err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		p.warnings.warn(message, "cause", err)
	}
}

// WebAddr is the address of the metrics and the status page; empty if there is none.
func (p *process) WebAddr() string { return addressOf(p.webListener) }

func addressOf(listener net.Listener) string {
	if listener == nil {
		return ""
	}
	return listener.Addr().String()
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
