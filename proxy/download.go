package proxy

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/internal/budget"
)

const (
	// smallBuffer holds several events, yet costs little for each of thousands of open streams.
	smallBuffer = 2 << 10
	// largeBuffer is for bulk transfers.
	largeBuffer = 32 << 10
)

// bufferPool holds buffers of one size.
type bufferPool struct {
	size int
	pool sync.Pool
}

func (b *bufferPool) get() *[]byte {
	if buffer, ok := b.pool.Get().(*[]byte); ok {
		return buffer
	}
	return new(make([]byte, b.size))
}

func (c *call) buffersFor(resp *http.Response) *bufferPool {
	kind := resp.Header.Get("Content-Type")
	if strings.Contains(kind, "event-stream") || strings.Contains(kind, "ndjson") ||
		0 <= resp.ContentLength && resp.ContentLength <= smallBuffer || !c.take(budget.CopyBuffer, largeBuffer) {
		return c.proxy.small
	}
	return c.proxy.large
}

// download is the reply's body on its way to the client. What one Read
// returns is written and flushed before the next, so the time between them is the write's.
type download struct {
	call    *call
	body    io.ReadCloser
	buffers *bufferPool
	buffer  *[]byte
	// pending is the piece being written, which is observed afterwards so as not to delay it.
	pending []byte
}

// Get and Put implement httputil.BufferPool.
func (d *download) Get() []byte {
	d.buffer = d.buffers.get()
	return *d.buffer
}

func (d *download) Put([]byte) {
	d.written() // the last piece is still in the buffer
	d.buffers.pool.Put(d.buffer)
}

func (d *download) Read(p []byte) (int, error) {
	c := d.call
	d.written()
	n, err := d.body.Read(p)
	if n > 0 {
		d.arrived(p[:n])
	}
	if err != nil && !errors.Is(err, io.EOF) {
		if c.result.Ending = UpstreamBroke; c.clientGone() {
			c.result.Ending = ClientLeft
		}
	}
	return n, err
}

// Close ends the upload first. HTTP/2 would wait for its next bytes, which a client that has its answer never sends.
func (d *download) Close() error {
	if upload := d.call.upload; upload != nil {
		upload.abandon()
	}
	return d.body.Close()
}

func (d *download) arrived(p []byte) {
	c, now := d.call, time.Now()
	c.stall.writing.begin(now.Sub(c.arrived))
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.exchange == nil {
		return
	}
	if c.filter == nil {
		d.pending = p
	} else {
		d.pending = append(d.pending, p...) // a filter may write over p
	}
	c.exchange.ReplyArrived(len(p), now)
}

func (d *download) written() {
	c := d.call
	c.stall.writing.end()
	if len(d.pending) == 0 {
		return
	}
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.exchange.ReplyData(d.pending, now)
	d.pending = d.pending[:0]
}
