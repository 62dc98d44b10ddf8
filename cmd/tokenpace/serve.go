package main

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"runtime/debug"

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
	c.State.apply(&options.Options)
	for _, flags := range []interface{ apply(*sidecar.Options) error }{c.Upstream, c.Listen, c.Measure, c.Output, c.Limits} {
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
	life := startLife(con, &options.Options, output.processFlags)
	defer life.end()
	if options.MaxMemory > 0 {
		debug.SetMemoryLimit(options.MaxMemory)
	}
	s, err := sidecar.New(options)
	if err != nil {
		return asUsage(err)
	}
	// Rotation can also come during the drain.
	rotating, stopRotating := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRotating()
	go life.onHangup(rotating, s.ReopenLog)

	ctx, stop := context.WithCancel(ctx)
	worked := make(chan error, 1)
	go func() {
		defer stop()
		worked <- work(ctx, s, options.Logger)
	}()
	err = s.Run(ctx)
	stop()
	return cmp.Or(err, <-worked)
}

func (c *serveCmd) inapplicable() (reasons map[string][]string) {
	reasons = c.Output.inapplicable()
	maps.Copy(reasons, c.Upstream.inapplicable())
	if !c.Measure.InjectUsage {
		reasons["it needs --inject-usage"] = []string{"inject-usage.max-body"}
	}
	if c.Probe.Every == 0 {
		reasons["it needs --probe.every"] = []string{"probe.*"}
	}
	return reasons
}
