package budget

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// What net/http holds for a client's connection: buffers and goroutine stacks.
const (
	connCost  = 24 << 10
	http2Cost = 32 << 10 // more
	// TLSCost is what TLS adds to a connection, once it has carried full records.
	TLSCost = 40 << 10
	// A header past freeHeader costs headerFactor times its size while it is parsed.
	freeHeader   = 64 << 10
	headerFactor = 3
)

const (
	// UploadWindow is the most that an HTTP/2 client may send ahead on one connection.
	UploadWindow = 1 << 20
	// MaxFrame is the least that HTTP/2 allows. A connection keeps a buffer for the largest frame that it has read.
	MaxFrame = 16 << 10
	// A connection that has just been used is spared, since its next request is probably on
	// the way. A new one is spared for longer: clients expect only a used one to be closed.
	idleGrace = time.Second
	newGrace  = 5 * time.Second
	// lastLook is how long a connection that has been dropped is read once more.
	lastLook   = 10 * time.Millisecond
	acceptPoll = 5 * time.Millisecond
)

var errNoRoom = errors.New("no memory for a header of this size")

// Watch makes the connections of a server draw on the budget. The server must
// serve the listener that is returned, and have no ReadTimeout.
func (b *Budget) Watch(server *http.Server, inner net.Listener) net.Listener {
	if b == nil {
		return inner
	}
	server.ConnState = func(c net.Conn, state http.ConnState) { under(c).enter(state) }
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, under(c))
	}
	l := &listener{Listener: inner, budget: b, cost: connCost}
	if server.TLSConfig != nil {
		l.cost += TLSCost
	}
	return l
}

type listener struct {
	net.Listener
	budget *Budget
	cost   int64
	closed atomic.Bool
}

// Accept leaves clients in the kernel's queue while there is no room even to refuse them.
func (l *listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: accepted, budget: l.budget, cost: l.cost}
	// A deadline, unlike Close, cannot cut a request that has just arrived.
	c.idle.Drop = func() {
		c.dropped.Store(true)
		_ = c.SetReadDeadline(time.Unix(1, 0))
	}
	for !c.keepIdle(c.cost) && !l.closed.Load() {
		time.Sleep(acceptPoll)
	}
	return c, nil
}

func (l *listener) Close() error {
	l.closed.Store(true)
	return l.Listener.Close()
}

type connKey struct{}

// conn is a client's connection. It is firm while it carries a request, and spare otherwise.
type conn struct {
	net.Conn
	budget  *Budget
	state   atomic.Int32 // an http.ConnState, written under the budget's lock
	dropped atomic.Bool
	// header counts the bytes read since the last request ended.
	header atomic.Int64

	// The rest is under the budget's lock.
	cost     int64
	idle     Spare
	isHTTP2  bool
	expected int64 // bytes of HTTP/2 uploads still to be read
}

func under(c net.Conn) *conn {
	if secured, ok := c.(*tls.Conn); ok {
		c = secured.NetConn()
	}
	return c.(*conn)
}

func (c *conn) is(state http.ConnState) bool { return c.state.Load() == int32(state) }

func (c *conn) awaitsRequest() bool { return c.is(http.StateNew) || c.is(http.StateIdle) }

func (c *conn) waitingList() *spares {
	if c.is(http.StateNew) {
		return &c.budget.fresh
	}
	return &c.budget.idle
}

func (c *conn) keepIdle(n int64) bool {
	b := c.budget
	b.mu.Lock()
	defer b.unlock()
	if !c.awaitsRequest() {
		return true
	}
	if !b.reclaim(n) {
		return false
	}
	c.waitingList().keep(&c.idle, n)
	return true
}

func (c *conn) enter(state http.ConnState) {
	if state == http.StateNew {
		return
	}
	b := c.budget
	b.mu.Lock()
	defer b.unlock()
	if c.is(http.StateActive) {
		b.firm -= c.cost
	} else if state == http.StateActive && c.dropped.Load() {
		_ = c.SetReadDeadline(time.Time{})
	}
	c.waitingList().release(&c.idle)
	c.dropped.Store(false)
	c.header.Store(0)
	c.state.Store(int32(state))
	switch state {
	case http.StateActive:
		b.firm += c.cost
	case http.StateIdle:
		b.idle.keep(&c.idle, c.cost)
	default: // a tunnel's memory is on its request's books
	}
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil && c.dropped.Load() {
		return c.readLast(p)
	}
	if c.awaitsRequest() && c.header.Add(int64(n)) > freeHeader && !c.keepIdle(headerFactor*int64(n)) {
		c.budget.onShed(Request)
		return 0, &net.OpError{Op: "read", Net: "tcp", Err: errNoRoom} // net/http closes in silence on this kind
	}
	return n, err
}

// readLast saves a request that was waiting unread when its connection was dropped.
func (c *conn) readLast(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(lastLook))
	n, err := c.Conn.Read(p)
	if err != nil {
		_ = c.Close() // or net/http would answer half a header with a 400
	} else {
		_ = c.SetReadDeadline(time.Now().Add(newGrace)) // for the rest of the header; enter lifts it
	}
	return n, err
}

// CloseWrite lets net/http and tunnels shut one side.
func (c *conn) CloseWrite() error {
	if halves, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return halves.CloseWrite()
	}
	return errors.ErrUnsupported
}

// BookHTTP2 books what an HTTP/2 request adds to its connection: the protocol's
// own state, and as much of an upload as may arrive unread. The uploads of a
// connection share one window. Call uploaded once the body has been read or left.
func BookHTTP2(r *http.Request) (uploaded func()) {
	c, _ := r.Context().Value(connKey{}).(*conn)
	if c == nil {
		return func() {}
	}
	size := r.ContentLength
	if size < 0 || size > UploadWindow {
		size = UploadWindow
	}
	c.expect(size)
	return func() { c.expect(-size) }
}

func (c *conn) expect(n int64) {
	b := c.budget
	b.mu.Lock()
	defer b.unlock()
	if !c.isHTTP2 && c.is(http.StateActive) {
		c.isHTTP2 = true
		c.cost += http2Cost
		b.firm += http2Cost
	}
	b.firm += min(c.expected+n, UploadWindow) - min(c.expected, UploadWindow)
	c.expected += n
}
