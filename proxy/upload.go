package proxy

import (
	"errors"
	"io"
	"net/http"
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
	// lingerTime is how long an abandoned upload may be discarded, so that
	// closing the connection does not destroy the reply.
	lingerTime = time.Second
)

// upload is the request's body on its way from the client.
type upload struct {
	call *call
	body io.Reader

	complete, failed, abandoned atomic.Bool

	mu       sync.Mutex // held during a read
	size     int64
	lastByte time.Time
}

func (u *upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case u.complete.Load():
		return 0, io.EOF
	case u.abandoned.Load():
		return 0, http.ErrBodyReadAfterClose
	case u.size == 0:
		u.call.uploadsThrough(len(p))
	}
	began := time.Now()
	u.call.stall.reading.begin(began.Sub(u.call.arrived))
	n, err := u.body.Read(p)
	u.call.stall.reading.end()
	now := time.Now()
	u.size += int64(n)
	if u.size > promptBody || now.Sub(began) >= waitedRead {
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

// awaited says whether the client is sending a body, and not waiting to be asked for it.
func (u *upload) awaited() bool {
	return !u.complete.Load() && !u.abandoned.Load() && u.call.in.Header.Get("Expect") == ""
}

// drain reads a request that is about to be answered by the proxy itself.
func (u *upload) drain() {
	if u.awaited() && u.call.control.SetReadDeadline(time.Now().Add(drainTime)) == nil {
		_, _ = io.CopyN(io.Discard, u, drainBytes)
		_ = u.call.control.SetReadDeadline(time.Time{})
	}
}

// linger discards more of it after that answer, unless it has been abandoned.
// Most HTTP/1 clients read nothing until they have sent everything, and would see only a reset.
func (u *upload) linger() {
	control := &u.call.control
	if u.awaited() && u.call.in.ProtoMajor == 1 && control.Flush() == nil && control.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
		_, _ = io.Copy(io.Discard, u)
	}
}

// abandon ends an unfinished upload, and any read that is waiting for the client.
func (u *upload) abandon() {
	if u.complete.Load() || u.abandoned.Swap(true) || u.call.control.SetReadDeadline(time.Now().Add(-time.Second)) != nil {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	_ = u.call.control.SetReadDeadline(time.Now().Add(lingerTime))
}
