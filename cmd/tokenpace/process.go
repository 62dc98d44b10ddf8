package main

import (
	"context"
	"errors"
	"log/slog"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"

	"github.com/tokenpace/tokenpace/exporter"
	"github.com/tokenpace/tokenpace/internal/sidecar"
)

const logFlushTimeout = time.Second

// runner is a process that has been opened.
type runner interface {
	Run(context.Context) error
}

// runProcess gives a process a log that never blocks, opens it and runs it.
func runProcess(ctx context.Context, con console, options sidecar.Options, flags processFlags, open func(sidecar.Options) (runner, error)) error {
	// A log reader that goes away or stops reading must not take the traffic with it.
	signal.Ignore(syscall.SIGPIPE)
	var lostLines atomic.Int64
	lines := exporter.NewLineLog(con.stderr, func(n int, _ error) { lostLines.Add(int64(n)) })
	defer flushLog(lines)
	options.Logger, options.LostLogLines = flags.logger(lines), lostLines.Load
	routeTelemetryErrors(options.Logger)
	configureRuntime(options)

	process, err := open(options)
	if errors.As(err, &sidecar.OptionError{}) {
		return usageError{err}
	} else if err != nil {
		return err
	}
	return process.Run(ctx)
}

func flushLog(lines *exporter.LineLog) {
	ctx, cancel := context.WithTimeout(context.Background(), logFlushTimeout)
	defer cancel()
	_ = lines.Close(ctx)
}

// routeTelemetryErrors keeps the OpenTelemetry SDK from writing to stderr itself, which could block.
func routeTelemetryErrors(logger *slog.Logger) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logger.Warn("OTLP failed", "cause", err) }))
	otel.SetLogger(logr.FromSlogHandler(sdkWarnings{logger.Handler()}))
}

// sdkWarnings shows the SDK's warnings, such as of a setting that it ignores. It logs them just below slog's info.
type sdkWarnings struct{ slog.Handler }

func (sdkWarnings) raise(level slog.Level) slog.Level {
	if level == slog.LevelInfo-1 {
		return slog.LevelWarn
	}
	return level
}

func (h sdkWarnings) Enabled(ctx context.Context, level slog.Level) bool {
	return h.Handler.Enabled(ctx, h.raise(level))
}

func (h sdkWarnings) Handle(ctx context.Context, line slog.Record) error {
	line.Level = h.raise(line.Level)
	return h.Handler.Handle(ctx, line)
}
