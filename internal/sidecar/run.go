package sidecar

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/exporter-toolkit/web"

	"github.com/tokenpace/tokenpace/internal/rawconn"
)

const (
	// clientIdleTimeout is longer than any load balancer's, so that the client is always the one to close.
	clientIdleTimeout = 2 * time.Hour
	// flushTimeout bounds each step of the exit after the drain.
	flushTimeout = 5 * time.Second
	drainPoll    = 10 * time.Millisecond
)

// Run serves until ctx ends. Then readiness fails, open streams get until the
// shutdown timeout to finish, and the outputs are flushed.
func (s *Sidecar) Run(ctx context.Context) error {
	defer s.release()
	// Requests and the loops that measure them outlive ctx by the drain.
	alive, stop := context.WithCancel(context.WithoutCancel(ctx))
	requests, cut := context.WithCancel(alive)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	defer cut()
	for _, loop := range []func(context.Context){s.keepTime, s.followConfig, s.followEngine, s.keepState} {
		running.Go(func() { loop(alive) })
	}

	failed := make(chan error, 2)
	front, side := s.proxyServer(requests), s.webServer()
	defer side.Close()
	if s.proxyListener != nil {
		running.Go(func() { failed <- serve(front, rawconn.Listener{Listener: s.proxyListener}) })
	}
	if s.webListener != nil {
		flags := &web.FlagConfig{WebConfigFile: &s.options.WebConfigFile}
		running.Go(func() { failed <- web.Serve(s.webListener, side, flags, slog.New(slog.DiscardHandler)) })
	}
	s.options.Logger.Info("tokenpace is listening", "proxy", s.ProxyAddr(), "web", s.WebAddr(), "upstream", s.upstream)

	var err error
	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	s.drain(front, cut)
	return err
}

func (s *Sidecar) proxyServer(requests context.Context) *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Handler:                      s.proxy,
		Protocols:                    &protocols,
		HTTP2:                        &http.HTTP2Config{MaxConcurrentStreams: s.options.MaxInFlight},
		TLSConfig:                    s.options.ListenTLS,
		ReadHeaderTimeout:            s.options.HeaderTimeout,
		MaxHeaderBytes:               s.options.MaxHeader,
		IdleTimeout:                  clientIdleTimeout,
		DisableGeneralOptionsHandler: true,
		BaseContext:                  func(net.Listener) context.Context { return requests },
		ErrorLog:                     s.warnings.asLog("the proxy's listener met an error"),
	}
}

func serve(server *http.Server, listener net.Listener) error {
	if server.TLSConfig != nil {
		return server.ServeTLS(listener, "", "")
	}
	return server.Serve(listener)
}

func (s *Sidecar) drain(front *http.Server, cut func()) {
	s.draining.Store(true)
	s.options.Logger.Info("draining", "in_flight", s.proxy.InFlight(), "timeout", s.options.ShutdownTimeout)
	time.Sleep(s.options.ShutdownDelay)

	deadline, cancel := context.WithTimeout(context.Background(), s.options.ShutdownTimeout)
	defer cancel()
	_ = front.Shutdown(deadline)
	if s.awaitIdle(deadline) {
		_ = front.Close()
		return
	}
	s.options.Logger.Warn("cutting requests that outlasted --shutdown.timeout", "in_flight", s.proxy.InFlight())
	s.cutting.Store(true)
	_ = front.Close()
	cut()
	recorded, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	s.awaitIdle(recorded)
}

// awaitIdle also covers upgraded connections and probes, which a server's Shutdown does not wait for.
func (s *Sidecar) awaitIdle(ctx context.Context) bool {
	for s.proxy.InFlight() > 0 {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(drainPoll):
		}
	}
	return true
}

// release flushes and closes whatever has been opened.
func (s *Sidecar) release() {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	var flushing sync.WaitGroup
	flushing.Go(func() { s.warnIf("cannot flush OTLP", s.otlp.Shutdown(ctx)) })
	if s.requestLog != nil {
		flushing.Go(func() { s.warnIf("cannot flush the request log", s.requestLog.Close(ctx)) })
	}
	for _, listener := range []net.Listener{s.proxyListener, s.webListener} {
		if listener != nil {
			_ = listener.Close()
		}
	}
	if s.proxy != nil {
		s.proxy.CloseIdleConnections()
	}
	flushing.Wait()
}

func (s *Sidecar) warnIf(message string, err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		s.warnings.warn(message, "cause", err)
	}
}
