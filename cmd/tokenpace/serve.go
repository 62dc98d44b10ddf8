package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"

	"github.com/tokenpace/tokenpace/exporter"
	"github.com/tokenpace/tokenpace/internal/procs"
	"github.com/tokenpace/tokenpace/internal/sidecar"
)

const logFlushTimeout = time.Second

type serveCmd struct {
	Upstream upstreamFlags  `embed:"" group:"Upstream"`
	Listen   listenFlags    `embed:"" group:"Listeners"`
	Measure  measureFlags   `embed:"" group:"Measuring"`
	Verdict  verdictFlags   `embed:"" group:"Verdict"`
	State    stateFlags     `embed:"" group:"Verdict"`
	Output   outputFlags    `embed:"" group:"Outputs"`
	Probe    idleProbeFlags `embed:"" group:"Idle probe"`
	Limits   limitFlags     `embed:"" group:"Limits"`
}

func (*serveCmd) Help() string {
	return "Example:\n\n  tokenpace --upstream http://127.0.0.1:8080 --request-log requests.jsonl"
}

func (c *serveCmd) options(con console) (sidecar.Options, error) {
	options := sidecar.DefaultOptions()
	options.Stdout = con.stdout
	for _, flags := range []interface{ apply(*sidecar.Options) error }{c.Upstream, c.Listen, c.Measure, c.State, c.Output, c.Limits} {
		if err := flags.apply(&options); err != nil {
			return options, err
		}
	}
	var err error
	options.Pipeline.Drift, err = c.Verdict.config()
	return options, err
}

func (c *serveCmd) Run(ctx context.Context, con console) error {
	options, err := c.options(con)
	if err != nil {
		return err
	}
	work, err := c.Probe.work(options.Upstream)
	if err != nil {
		return err
	}
	// Streams go on through the drain, after ctx has ended.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	go procs.Govern(serving)
	return runSidecar(ctx, con, options, c.Output, work)
}

// sidecarWork is what a command does while its sidecar runs.
type sidecarWork func(context.Context, *sidecar.Sidecar, *slog.Logger) error

// runSidecar serves until ctx ends or the work returns.
func runSidecar(ctx context.Context, con console, options sidecar.Options, output outputFlags, work sidecarWork) error {
	// A log reader that goes away or stops reading must not take the traffic with it.
	signal.Ignore(syscall.SIGPIPE)
	var lostLines atomic.Int64
	lines := exporter.NewLineLog(con.stderr, func(n int, _ error) { lostLines.Add(int64(n)) })
	defer flushLog(lines)
	options.Logger, options.LostLogLines = output.logger(lines), lostLines.Load
	routeTelemetryErrors(options.Logger)

	s, err := sidecar.New(options)
	if errors.As(err, &sidecar.OptionError{}) {
		return usageError{err}
	} else if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer stop()
	// Rotation can also come during the drain.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer close(hangups)
	defer signal.Stop(hangups)
	helpers.Go(func() {
		for range hangups {
			s.ReopenLog()
		}
	})
	worked := make(chan error, 1)
	go func() {
		defer stop()
		worked <- work(ctx, s, options.Logger)
	}()
	err = s.Run(ctx)
	stop()
	return cmp.Or(err, <-worked)
}

func flushLog(lines *exporter.LineLog) {
	ctx, cancel := context.WithTimeout(context.Background(), logFlushTimeout)
	defer cancel()
	_ = lines.Close(ctx)
}

// routeTelemetryErrors keeps the OpenTelemetry SDK from writing to stderr itself, which could block.
func routeTelemetryErrors(logger *slog.Logger) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logger.Warn("OTLP failed", "cause", err) }))
	otel.SetLogger(logr.FromSlogHandler(logger.Handler()))
}
