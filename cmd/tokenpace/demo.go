package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"

	"github.com/tokenpace/tokenpace/internal/demo"
	"github.com/tokenpace/tokenpace/internal/sidecar"
	"github.com/tokenpace/tokenpace/internal/status"
	"github.com/tokenpace/tokenpace/internal/ui"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

type demoCommand struct {
	Addresses addressFlags `embed:"" group:"Listeners"`
	Output    outputFlags  `embed:"" group:"Outputs"`
}

func (c *demoCommand) inapplicable() map[string][]string { return c.Output.inapplicable() }

func (*demoCommand) Help() string {
	return "Runs the real sidecar in front of a simulated engine and its clients, through healthy, own overload, a broken cache and a " +
		"hidden tenant. The scenes repeat until it is stopped." + `

Examples:

	tokenpace demo
	tokenpace demo --web.listen-address 127.0.0.1:9000 --request-log demo.jsonl`
}

func (c *demoCommand) Run(ctx context.Context, con console) error {
	ctx, stop := untilTerminalGoes(ctx, con)
	defer stop()
	options := sidecar.DefaultOptions()
	if err := c.Output.apply(&options); err != nil {
		return err
	}
	if err := (listenFlags{Addresses: c.Addresses}).apply(&options); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("cannot start the simulated engine: %w", err)
	}
	engine := demo.NewEngine()
	defer engine.Close()
	server := &http.Server{Handler: engine}
	defer server.Close()
	go func() { _ = server.Serve(listener) }()

	changes := make(chan verdict.Change, 64)
	options.OnChange = func(change verdict.Change) {
		select {
		case changes <- change:
		default: // the terminal is not reading
		}
	}
	options.Upstream = &url.URL{Scheme: "http", Host: listener.Addr().String()}
	options.EngineMetrics = &url.URL{Scheme: "http", Host: options.Upstream.Host, Path: "/metrics"}
	if len(options.HeaderLabels) == 0 {
		options.HeaderLabels = []sidecar.HeaderLabel{{Name: "tenant", Header: demo.TenantHeader}}
	}
	options.Stdout = con.stdout
	options.Simulated = true
	options.Pipeline.Detector.Window = demo.Window
	// On a terminal the story says all that the log would.
	if isTerminal(con.stderr) && c.Output.LogLevel == slog.LevelInfo {
		c.Output.LogLevel = slog.LevelWarn
	}
	out := c.Output.proseOut(con)
	return runSidecar(ctx, con, options, c.Output, func(ctx context.Context, s *sidecar.Sidecar, _ *slog.Logger) error {
		_, _ = fmt.Fprintf(out, "The sidecar is real. The engine and its clients are simulated, "+
			"and the detector\njudges over %s in place of the usual minute.\n", ui.Span(demo.Window))
		if s.WebAddr() != "" {
			_, _ = fmt.Fprintf(out, "\n  Status page  %s/\n  Metrics      %[1]s/metrics\n", status.LocalURL(s.WebAddr()))
		}
		transport := &http.Transport{MaxIdleConnsPerHost: 64}
		defer transport.CloseIdleConnections()
		show := demo.Show{
			Engine: engine, ProxyURL: "http://" + s.ProxyAddr(), Client: &http.Client{Transport: transport},
			Changes: changes, Episodes: s.Episodes, Out: out,
		}
		show.Run(ctx)
		return nil
	})
}
