package rawconn

import (
	"cmp"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ending is how the peer ended a connection. Its FIN acknowledges all that it
// had received. A reset does not: it can follow a request that was read, but
// not yet acknowledged.
type ending struct {
	// finished alone is no proof of a FIN. The kernel reports a reset once, and
	// after that reads and writes end as they do after a FIN.
	finished, reset atomic.Bool
	// drained says that a read has met the end, so that nothing is lost by closing.
	drained atomic.Bool

	once   sync.Once
	closed atomic.Bool
	// acknowledged counts the SYN too; 0 if unknown.
	acknowledged int64
}

// note takes the error of a call. A reset that comes after a FIN is reported as EPIPE.
func (e *ending) note(errno syscall.Errno) {
	if errno == syscall.EPIPE {
		e.finished.Store(true)
	} else if errno != 0 {
		e.reset.Store(true)
	}
}

// close keeps what the kernel knows of a dialled connection, before it forgets.
func (c *Conn) close() error {
	if e := &c.ending; c.connectTime != 0 {
		e.once.Do(func() { _ = c.raw.Control(e.inspect) })
	}
	defer c.ending.closed.Store(true)
	return c.Conn.Close()
}

func (e *ending) inspect(fd uintptr) {
	info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return
	}
	// A reader of TLS stops at the peer's close_notify, and so never meets the FIN behind it.
	switch info.State {
	case unix.BPF_TCP_CLOSE_WAIT:
		e.finished.Store(true)
	case unix.BPF_TCP_CLOSE:
		if pending, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ERROR); err == nil {
			e.note(syscall.Errno(pending))
		}
	default:
		return // a FIN that is seen after this may acknowledge more
	}
	e.acknowledged = int64(info.Bytes_acked)
}

// ClosedBefore says whether the connection is closed, and the peer is known
// to have taken no byte after the first offset ones.
func (c *Conn) ClosedBefore(offset int64) bool {
	e := &c.ending
	if e.drained.Load() {
		_ = c.close() // HTTP/2 fails its requests first, and closes later
	}
	if !e.closed.Load() {
		return false
	}
	// A call that was under way may still have its result to note.
	c.read.mu.Lock()
	defer c.read.mu.Unlock()
	c.write.mu.Lock()
	defer c.write.mu.Unlock()
	sawFIN := (e.finished.Load() || e.drained.Load()) && !e.reset.Load()
	return c.written.Load() <= offset || sawFIN && e.acknowledged > 0 && e.acknowledged-1 <= offset
}

// roundTripLife is how long a reading serves. It changes slowly, and the call would delay each reply.
const roundTripLife = time.Second

// roundTrip is the last reading of the kernel's figure.
type roundTrip struct {
	mu    sync.Mutex
	least time.Duration
	at    time.Time
}

// RoundTrip is the least round trip that the kernel has seen lately. Its
// smoothed figure would also hold the peer's delayed acknowledgements.
func (c *Conn) RoundTrip() time.Duration {
	r := &c.roundTrip
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.at) >= roundTripLife {
		r.at = time.Now()
		_ = c.raw.Control(r.read)
	}
	return cmp.Or(r.least, c.connectTime)
}

func (r *roundTrip) read(fd uintptr) {
	info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
	if err == nil && info.Min_rtt != ^uint32(0) {
		r.least = time.Duration(info.Min_rtt) * time.Microsecond
	}
}
