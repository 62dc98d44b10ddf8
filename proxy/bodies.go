package proxy

import (
	"errors"
	"io"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A body is read only once the upstream is connected. If it is at most
	// promptBody long and no read had to wait, it came with its header.
	promptBody = 64 << 10
	waitedRead = time.Millisecond

	// A request that is not forwarded is still read this far, to learn its
	// model and to keep the client's connection usable.
	drainBytes = 4 << 20
	drainTime  = 250 * time.Millisecond
	// lingerTime is how long the server may discard an abandoned upload, so
	// that closing the connection does not destroy the reply.
	lingerTime = time.Second
)

// upload is the request's body on its way from the client.
type upload struct {
	call *call
	body io.Reader

	complete, failed atomic.Bool

	mu        sync.Mutex // held during a read
	abandoned bool
	size      int64
	lastByte  time.Time
}

func (u *upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case u.complete.Load():
		return 0, io.EOF
	case u.abandoned:
		return 0, http.ErrBodyReadAfterClose
	}
	began := time.Now()
	u.call.stall.reading.begin(began.Sub(u.call.arrived))
	n, err := u.body.Read(p)
	u.call.stall.reading.end()
	now := time.Now()
	if u.size += int64(n); u.size > promptBody || now.Sub(began) >= waitedRead {
		u.lastByte = now
	}
	last := errors.Is(err, io.EOF)
	u.call.requestData(p[:n], last, u.lastByte)
	u.complete.Store(last)
	u.failed.Store(err != nil && !last)
	return n, err
}

// Close does nothing: closing the server's own body would block to discard it.
func (u *upload) Close() error { return nil }

func (u *upload) drain() {
	if u.complete.Load() || u.call.in.Header.Get("Expect") != "" {
		return
	}
	_ = u.call.control.SetReadDeadline(time.Now().Add(drainTime))
	_, _ = io.CopyN(io.Discard, u, drainBytes)
	_ = u.call.control.SetReadDeadline(time.Time{})
}

// abandon ends an unfinished upload, since no read may outlive the handler.
func (u *upload) abandon() {
	if u.complete.Load() || u.call.control.SetReadDeadline(time.Now().Add(-time.Second)) != nil {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.abandoned = true
	_ = u.call.control.SetReadDeadline(time.Now().Add(lingerTime))
}

// download is the reply's body on its way to the client. What one Read
// returns is written and flushed before the next, so the time between them is the write's.
type download struct {
	io.ReadCloser
	call *call
	// pending is a copy of the piece being written, which is observed afterwards so as not to delay it.
	pending []byte
}

func (d *download) Read(p []byte) (int, error) {
	c := d.call
	d.written()
	n, err := d.ReadCloser.Read(p)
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

func (d *download) arrived(p []byte) {
	c, now := d.call, time.Now()
	c.stall.writing.begin(now.Sub(c.arrived))
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.exchange != nil {
		d.pending = append(d.pending, p...)
		c.exchange.ReplyArrived(len(p), now)
	}
}

func (d *download) written() {
	c := d.call
	c.stall.writing.end()
	if len(d.pending) == 0 {
		return
	}
	now := time.Now()
	// An engine's step sends a token to every stream at once. The others are
	// forwarded first, unless this one has a backlog of its own.
	if len(d.pending) < smallBuffer/2 {
		runtime.Gosched()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.exchange.ReplyData(d.pending, now)
	d.pending = d.pending[:0]
}

func (c *call) clientGone() bool {
	return c.in.Context().Err() != nil || c.upload != nil && c.upload.failed.Load()
}
