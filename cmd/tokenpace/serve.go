package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/tokenpace/tokenpace/internal/sidecar"
)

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
	options.Pipeline.Detector, err = c.Verdict.config()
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
	return runSidecar(ctx, con, options, c.Output, work)
}

// sidecarWork is what a command does while its sidecar runs.
type sidecarWork func(context.Context, *sidecar.Sidecar, *slog.Logger) error

// runSidecar serves until ctx ends or the work returns.
func runSidecar(ctx context.Context, con console, options sidecar.Options, output outputFlags, work sidecarWork) error {
	return runProcess(ctx, con, options, output.processFlags, func(options sidecar.Options) (runner, error) {
		s, err := sidecar.New(options)
		return workingSidecar{s, work, options.Logger}, err
	})
}

type workingSidecar struct {
	sidecar *sidecar.Sidecar
	work    sidecarWork
	log     *slog.Logger
}

func (w workingSidecar) Run(ctx context.Context) error {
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
			w.sidecar.ReopenLog()
		}
	})
	worked := make(chan error, 1)
	go func() {
		defer stop()
		worked <- w.work(ctx, w.sidecar, w.log)
	}()
	err := w.sidecar.Run(ctx)
	stop()
	return cmp.Or(err, <-worked)
}
