package sidecar

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/tokenpace/tokenpace/internal/daemon"
	"github.com/tokenpace/tokenpace/proxy/budget"
	"github.com/tokenpace/tokenpace/proxy/rawconn"
)

const drainPoll = 10 * time.Millisecond

// serveFront carries the traffic until ctx ends, and then drains it.
func (s *Sidecar) serveFront(ctx context.Context) (err error) {
	requests, cut := context.WithCancel(context.WithoutCancel(ctx))
	defer cut()
	server := s.proxyServer(requests)
	served := make(chan error, 1)
	if s.proxyListener != nil {
		listener := s.budget.Watch(server, rawconn.Listener{Listener: s.proxyListener})
		go func() { served <- serve(server, listener) }()
	}
	s.options.Logger.Info("tokenpace is listening", "proxy", s.ProxyAddr(), "web", s.WebAddr(), "upstream", s.upstream)
	select {
	case <-ctx.Done():
	case err = <-served:
	}
	s.drain(server, cut)
	return err
}

func (s *Sidecar) proxyServer(requests context.Context) *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	http2 := &http.HTTP2Config{
		MaxConcurrentStreams: s.options.MaxInFlight, MaxReceiveBufferPerConnection: budget.UploadWindow, MaxReadFrameSize: budget.MaxFrame,
	}
	return &http.Server{
		Handler:                      s.proxy,
		Protocols:                    &protocols,
		HTTP2:                        http2,
		TLSConfig:                    s.options.ListenTLS,
		ReadHeaderTimeout:            s.options.HeaderTimeout,
		MaxHeaderBytes:               s.options.MaxHeader,
		IdleTimeout:                  daemon.ClientIdleTimeout,
		DisableGeneralOptionsHandler: true,
		BaseContext:                  func(net.Listener) context.Context { return requests },
		ErrorLog:                     s.ErrorLog("the proxy's listener met an error"),
	}
}

func serve(server *http.Server, listener net.Listener) error {
	if server.TLSConfig != nil {
		return server.ServeTLS(listener, "", "")
	}
	return server.Serve(listener)
}

func (s *Sidecar) drain(server *http.Server, cut func()) {
	s.Drain()
	s.options.Logger.Info("draining", "in_flight", s.proxy.InFlight(), "timeout", s.options.ShutdownTimeout)
	time.Sleep(s.options.ShutdownDelay)

	deadline, cancel := context.WithTimeout(context.Background(), s.options.ShutdownTimeout)
	defer cancel()
	_ = server.Shutdown(deadline)
	if s.awaitIdle(deadline) {
		_ = server.Close()
		return
	}
	s.options.Logger.Warn("cutting requests that outlasted --shutdown.timeout", "in_flight", s.proxy.InFlight())
	s.cutting.Store(true)
	_ = server.Close()
	cut()
	recorded, cancel := context.WithTimeout(context.Background(), daemon.FlushTimeout)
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
