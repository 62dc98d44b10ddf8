package rawconn

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// socket makes its system calls without telling the Go scheduler. They cannot
// block, and telling it wakes its monitor thread, which for a process that
// idles between tokens costs about as much as the calls themselves.
type socket struct {
	raw         syscall.RawConn
	read, write transfer
}

// transfer holds the arguments of a call, so that its callback is made only once.
type transfer struct {
	mu      sync.Mutex
	buffer  []byte
	done    int
	errno   syscall.Errno
	attempt func(fd uintptr) (finished bool)
}

func (c *Conn) open(tcp *net.TCPConn) {
	c.raw, _ = tcp.SyscallConn() // fails only for a connection that was never made
	c.read.attempt, c.write.attempt = c.attemptRead, c.attemptWrite
}

// call reads or writes what is left of the buffer, and says whether it would have blocked.
func (t *transfer) call(trap, fd, flags uintptr) (blocked bool) {
	rest := t.buffer[t.done:]
	for {
		n, _, errno := syscall.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(&rest[0])), uintptr(len(rest)), flags, 0, 0)
		switch errno {
		case syscall.EINTR:
			continue
		case syscall.EAGAIN:
			return true
		case 0:
			t.done += int(n)
		}
		t.errno = errno
		return false
	}
}

func (c *Conn) attemptRead(fd uintptr) bool { return !c.read.call(unix.SYS_RECVFROM, fd, 0) }

func (c *Conn) attemptWrite(fd uintptr) bool {
	for t := &c.write; t.done < len(t.buffer) && t.errno == 0; {
		if t.call(unix.SYS_SENDTO, fd, unix.MSG_NOSIGNAL) {
			return false
		}
	}
	return true
}

func (c *Conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	t := &c.read
	t.mu.Lock()
	defer t.mu.Unlock()
	t.buffer, t.done, t.errno = p, 0, 0
	err := c.raw.Read(t.attempt)
	t.buffer = nil
	if err != nil || t.errno != 0 {
		return 0, c.opError("read", err, t.errno)
	}
	if t.done == 0 {
		c.noteClosed()
		return 0, io.EOF
	}
	return t.done, nil
}

func (c *Conn) Write(p []byte) (int, error) {
	t := &c.write
	t.mu.Lock()
	defer t.mu.Unlock()
	t.buffer, t.done, t.errno = p, 0, 0
	err := c.raw.Write(t.attempt)
	t.buffer = nil
	c.written.Add(int64(t.done))
	if t.errno != 0 {
		c.noteClosed()
	}
	if err != nil || t.errno != 0 {
		return t.done, c.opError("write", err, t.errno)
	}
	return t.done, nil
}

// opError words an error as package net does, since net/http looks into it.
func (c *Conn) opError(op string, err error, errno syscall.Errno) error {
	if raw, ok := errors.AsType[*net.OpError](err); ok {
		err = raw.Err
	} else if err == nil {
		err = os.NewSyscallError(op, errno)
	}
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}

// noteClosed runs after an orderly close, which acknowledges all that the peer
// had received, or after a failed write, which leaves a request incomplete. A
// reset proves nothing: it can follow a request that was read but not yet acknowledged.
func (c *Conn) noteClosed() {
	if c.connectTime == 0 {
		return
	}
	// The count includes the SYN, which is the 1 that the field asks for.
	if info := c.info(); info != nil {
		c.acknowledged.CompareAndSwap(0, int64(info.Bytes_acked))
	}
}

func (c *Conn) info() (info *unix.TCPInfo) {
	_ = c.raw.Control(func(fd uintptr) {
		if read, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			info = read
		}
	})
	return info
}

// RoundTrip is the least round trip that the kernel has seen lately. Its
// smoothed figure would also hold the peer's delayed acknowledgements.
func (c *Conn) RoundTrip() time.Duration {
	if info := c.info(); info != nil && info.Min_rtt != 0 && info.Min_rtt != ^uint32(0) {
		return time.Duration(info.Min_rtt) * time.Microsecond
	}
	return c.connectTime
}
