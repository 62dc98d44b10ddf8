// Package sidecar is the running product: a process, with its listeners and outputs, that holds one or more targets.
package sidecar

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/tokenpace/tokenpace/exporter"
	"github.com/tokenpace/tokenpace/internal/engine"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/status"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// Sidecar is a process with one target, whose traffic it carries and measures.
type Sidecar struct {
	*process
	front

	upstream   string // host and port
	pipeline   *verdict.Pipeline
	tenants    *headerLabels
	engine     *engine.Reader    // nil without a metrics URL
	requestLog *exporter.LineLog // nil without one
}

// New opens the sidecar's files and binds its ports. Run serves and releases them.
func New(options Options) (*Sidecar, error) {
	p, err := newProcess(options, oneTarget)
	if err != nil {
		return nil, err
	}
	s := &Sidecar{process: p, upstream: hostPort(options.Upstream)}
	s.tenants = newHeaderLabels(options.HeaderLabels, options.MaxLabelValues, options.Pipeline.ModelTTL, s.metrics.Forget)
	openOutputs := func() error {
		return s.open(status.Info{Upstream: s.upstream, ProxyAddress: s.ProxyAddr(), ProxyTLS: options.ListenTLS != nil})
	}
	for _, step := range []func() error{s.openProxy, s.listenFront, openOutputs, s.openTarget, s.openRequestLog} {
		if err := step(); err != nil {
			s.release()
			return nil, err
		}
	}
	s.onRead(s.readFront)
	return s, nil
}

func (s *Sidecar) openTarget() error {
	cfg := s.options.Pipeline
	cfg.OnDrop = func(model string) {
		s.active.forget(model)
		s.metrics.ForgetModel(model)
	}
	s.pipeline = verdict.NewPipeline(cfg)
	t := &target{judge: s.pipeline}
	if page := s.options.EngineMetrics; page != nil {
		s.engine = engine.NewReader(page, s.options.UpstreamTLS)
		t.engine = func() exporter.Engine { return engineMetrics(s.engine.Health()) }
	}
	return s.addTarget(t)
}

func (s *Sidecar) openRequestLog() (err error) {
	onLoss := func(records int, cause error) {
		s.metrics.ExportFailures.Add(float64(records), "request_log")
		s.warnings.warn("cannot write the request log", "cause", cmp.Or(cause, errors.New("its output is not keeping up")))
	}
	switch path := s.options.RequestLog; path {
	case "":
		return nil
	case "-":
		s.requestLog = exporter.NewLineLog(s.options.Stdout, onLoss)
	default:
		if s.requestLog, err = exporter.OpenLineLog(path, onLoss); err != nil {
			return optionError("--request-log", err)
		}
	}
	s.metrics.ExportFailures.Add(0, "request_log")
	return nil
}

// Run serves until ctx ends. Then readiness fails, open streams get until the
// shutdown timeout to finish, and the outputs are flushed.
func (s *Sidecar) Run(ctx context.Context) error {
	defer s.release()
	return s.run(ctx, s.serveFront, s.keepTime, s.followEngine)
}

func (s *Sidecar) release() {
	s.closeFront()
	s.close(func(ctx context.Context) {
		if s.requestLog != nil {
			s.warnIf("cannot flush the request log", s.requestLog.Close(ctx))
		}
	})
}

func (s *Sidecar) followEngine(ctx context.Context) {
	if s.engine == nil {
		return
	}
	var notice engineNotice
	read := func() {
		reading, err := s.engine.Read(ctx)
		if s.warnIf("cannot read --upstream.metrics-url", err); err == nil {
			now := time.Now()
			// An engine without a waiting gauge must not read as one with no queue.
			s.pipeline.Engine(request.Gauges{At: now, Running: *reading.Running, Waiting: *cmp.Or(reading.Waiting, new(math.NaN()))})
		}
		notice.show(s)
	}
	s.safely(read)
	s.every(ctx, s.options.EngineInterval, read)
}

// ProxyAddr is the address that traffic is accepted on; empty if there is none.
func (s *Sidecar) ProxyAddr() string { return addressOf(s.proxyListener) }

// InFlight counts the generation and embedding requests in flight, probes included.
func (s *Sidecar) InFlight() int {
	return s.pipeline.InFlight()
}

// ReopenLog starts a new request log after the old file has been moved away.
func (s *Sidecar) ReopenLog() {
	if s.requestLog != nil {
		s.requestLog.Reopen()
	}
}

func engineMetrics(health engine.Health) exporter.Engine {
	return exporter.Engine{
		Up: health.Condition == engine.Up, Running: health.Running, Waiting: health.Waiting, KVCacheUsage: health.KVCacheUsage, Preemptions: health.Preemptions,
	}
}
