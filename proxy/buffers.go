package proxy

import (
	"context"
	"io"
	"net"
	"sync"

	"github.com/tokenpace/tokenpace/internal/rawconn"
)

const (
	// smallBuffer holds several events.
	smallBuffer = 2 << 10
	// largeBuffer is for as long as reads fill the small one.
	largeBuffer = 32 << 10
)

// buffers are lent to a body while it is copied.
type buffers struct{ small, large bufferPool }

func newBuffers() *buffers {
	return &buffers{small: bufferPool{size: smallBuffer}, large: bufferPool{size: largeBuffer}}
}

// bufferPool holds buffers of one size.
type bufferPool struct {
	sync.Pool
	size int
}

func (b *bufferPool) get() *[]byte {
	if buffer, ok := b.Get().(*[]byte); ok {
		return buffer
	}
	return new(make([]byte, b.size))
}

func (b *buffers) dialer(dialer *net.Dialer) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		conn, err := rawconn.Dial(ctx, dialer, address)
		if err != nil {
			return nil, err
		}
		return upstreamConn{conn, b}, nil
	}
}

// upstreamConn sends a body through a lent buffer, where net/http would make one for each request.
type upstreamConn struct {
	*rawconn.Conn
	buffers *buffers
}

func (c upstreamConn) ReadFrom(body io.Reader) (int64, error) {
	pool := &c.buffers.large
	if limited, ok := body.(*io.LimitedReader); ok && limited.N <= smallBuffer {
		pool = &c.buffers.small
	} else if ok && limited.N < largeBuffer {
		return io.Copy(c.Conn, body) // only a buffer of its own length has been booked
	}
	buffer := pool.get()
	defer pool.Put(buffer)
	return io.CopyBuffer(c.Conn, body, *buffer)
}
