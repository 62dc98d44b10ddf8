//go:build !linux

package rawconn

import (
	"net"
	"time"
)

type socket struct{}

func (c *Conn) open(*net.TCPConn) {}

// RoundTrip is the time that connecting took.
func (c *Conn) RoundTrip() time.Duration { return c.connectTime }

func (c *Conn) close() error { return c.Conn.Close() }

// ClosedBefore is false, since only Linux can tell.
func (c *Conn) ClosedBefore(int64) bool { return false }
