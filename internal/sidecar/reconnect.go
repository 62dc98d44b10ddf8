package sidecar

import (
	"context"
	"net"
	"time"
)

const reconnectEvery = 2 * time.Second

// awaitUpstream tries to connect to an upstream that refuses, so that its return shows with no traffic. It sends nothing.
func (s *Sidecar) awaitUpstream(ctx context.Context) {
	dial := s.options.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: reconnectEvery}).DialContext
	}
	s.Every(ctx, reconnectEvery, func() {
		if !s.Board.UpstreamRefuses() {
			return
		}
		if conn, err := dial(ctx, "tcp", s.upstream); err == nil {
			_ = conn.Close()
			s.Board.UpstreamAccepted()
		}
	})
}
