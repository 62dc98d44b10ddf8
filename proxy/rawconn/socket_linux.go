package rawconn

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
)

// socket makes its system calls without telling the Go scheduler. They cannot
// block, and telling it wakes its monitor thread, which for a process that
// idles between tokens costs about as much as the calls themselves.
type socket struct {
	raw         syscall.RawConn
	read, write transfer
	ending      ending
	roundTrip   roundTrip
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
func (t *transfer) call(move func(fd uintptr, p []byte) (int, syscall.Errno), fd uintptr) (blocked bool) {
	for {
		n, errno := move(fd, t.buffer[t.done:])
		switch errno {
		case syscall.EINTR:
			continue
		case syscall.EAGAIN:
			return true
		case 0:
			t.done += n
		}
		t.errno = errno
		return false
	}
}

func (c *Conn) attemptRead(fd uintptr) bool { return !c.read.call(receive, fd) }

func (c *Conn) attemptWrite(fd uintptr) bool {
	for t := &c.write; t.done < len(t.buffer) && t.errno == 0; {
		if t.call(send, fd) {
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
		c.ending.note(t.errno)
		return 0, c.opError("read", err, t.errno)
	}
	if t.done == 0 {
		c.ending.drained.Store(true)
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
	if err != nil || t.errno != 0 {
		c.ending.note(t.errno)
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
