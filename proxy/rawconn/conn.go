// Package rawconn wraps TCP connections to make small reads and writes cheap,
// and to tell what the kernel knows of them.
package rawconn

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"
	"syscall"
	"time"
)

// Conn is a TCP connection. It hides ReadFrom and WriteTo, which would bypass its counts.
type Conn struct {
	net.Conn
	socket

	connectTime time.Duration
	written     atomic.Int64
	onClose     atomic.Pointer[func()]
}

func wrap(tcp *net.TCPConn) *Conn {
	c := &Conn{Conn: tcp}
	c.open(tcp)
	return c
}

// Dial connects to a TCP address.
func Dial(ctx context.Context, dialer *net.Dialer, address string) (net.Conn, error) {
	// The clock starts after the name has been resolved, which is no part of the round trip.
	var started atomic.Pointer[time.Time]
	timed := *dialer
	timed.Control = func(string, string, syscall.RawConn) error {
		started.Store(new(time.Now()))
		return nil
	}
	conn, err := timed.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := wrap(conn.(*net.TCPConn))
	c.connectTime = time.Since(*started.Load())
	return c, nil
}

// Listener wraps the TCP connections that it accepts.
type Listener struct{ net.Listener }

// Accept implements net.Listener.
func (l Listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if tcp, ok := conn.(*net.TCPConn); ok {
		return wrap(tcp), err
	}
	return conn, err
}

// Under finds the Conn that conn is, or that its TLS runs on; nil if there is none.
func Under(conn net.Conn) *Conn {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	c, _ := conn.(*Conn)
	return c
}

// CloseWrite shuts the sending side, which upgraded connections pass on.
func (c *Conn) CloseWrite() error { return c.Conn.(*net.TCPConn).CloseWrite() }

// Written counts the bytes written so far.
func (c *Conn) Written() int64 { return c.written.Load() }

// OnClose has f called if the connection is closed before stop is. It replaces any earlier f.
func (c *Conn) OnClose(f func()) (stop func()) {
	c.onClose.Store(&f)
	return func() { c.onClose.CompareAndSwap(&f, nil) }
}

// Close implements net.Conn.
func (c *Conn) Close() error {
	err := c.close()
	if f := c.onClose.Swap(nil); f != nil {
		(*f)()
	}
	return err
}
