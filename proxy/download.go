package proxy

import (
	"errors"
	"io"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/proxy/budget"
)

const (
	// smallBuffer holds several events.
	smallBuffer = 2 << 10
	// largeBuffer is for as long as reads fill the small one.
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

// download is the reply's body on its way to the client. What one Read
// returns is written and flushed before the next, so the time between them is the write's.
type download struct {
	call *call
	body io.Reader
	// stopWaiting is set while the header waits for the first piece.
	stopWaiting func()
	filtered    bool
	// bulky says that the last read filled a small buffer, and large that the budget has granted the other.
	bulky, large bool
	// pending is the piece being written, which is observed afterwards so as not to delay it.
	pending []byte
}

func (d *download) copy(filter func(io.Reader) io.Reader) Ending {
	defer d.resize(false)
	defer d.claimWriter()
	var source io.Reader = d
	if filter != nil {
		source, d.filtered = filter(d), true
	}
	for {
		var readErr, writeErr error
		// An empty read of a chunked or an HTTP/2 body waits for its next bytes. Of any other, it does nothing.
		if !d.filtered {
			_, readErr = d.body.Read(nil)
		}
		if readErr == nil {
			readErr, writeErr = d.copyPiece(source)
		}
		switch {
		case writeErr != nil:
			return ClientLeft
		case readErr == nil:
		case errors.Is(readErr, io.EOF):
			return Complete
		case d.call.clientGone():
			return ClientLeft
		default:
			return UpstreamBroke
		}
	}
}

func (d *download) copyPiece(source io.Reader) (readErr, writeErr error) {
	c := d.call
	buffers := c.proxy.small
	if d.large {
		buffers = c.proxy.large
	}
	buffer := buffers.get()
	n, readErr := source.Read(*buffer)
	if n > 0 {
		d.claimWriter()
		_, writeErr = c.writer.Write((*buffer)[:n])
		if writeErr == nil {
			_ = c.control.Flush()
		}
	}
	d.written()
	buffers.pool.Put(buffer)
	d.resize(n >= smallBuffer && readErr == nil)
	return readErr, writeErr
}

func (d *download) claimWriter() {
	if d.stopWaiting != nil {
		d.stopWaiting()
		d.stopWaiting = nil
	}
}

func (d *download) resize(bulky bool) {
	memory := d.call.proxy.options.Budget
	switch {
	case bulky && !d.bulky:
		d.large = memory.Take(budget.CopyBuffer, largeBuffer)
	case !bulky && d.large:
		d.large = false
		memory.Give(largeBuffer)
	}
	d.bulky = bulky
}

func (d *download) Read(p []byte) (int, error) {
	d.written() // a filter may read again without having written
	n, err := d.body.Read(p)
	if n > 0 {
		d.arrived(p[:n])
	}
	return n, err
}

func (d *download) arrived(p []byte) {
	c, now := d.call, time.Now()
	c.stall.writing.begin(now.Sub(c.arrived))
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.exchange == nil {
		return
	}
	if d.filtered {
		p = append(d.pending, p...) // the filter may write over p
	}
	d.pending = p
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
	if !d.filtered || cap(d.pending) > smallBuffer {
		d.pending = nil
	}
}
