package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// connection is a client's connection that knows when the kernel received what
// was last read. The load generator's own scheduling is thus no part of a delay.
type connection struct {
	net.Conn
	raw     syscall.RawConn
	reader  *bufio.Reader
	control [64]byte
	arrival int64 // Unix nanoseconds
}

func dial(addr string) (*connection, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	c := &connection{Conn: conn}
	c.reader = bufio.NewReader(c)
	c.raw, err = conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		return nil, err
	}
	var optionErr error
	err = c.raw.Control(func(fd uintptr) { optionErr = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1) })
	return c, cmp.Or(err, optionErr)
}

func (c *connection) Read(p []byte) (n int, err error) {
	var controlSize int
	waitErr := c.raw.Read(func(fd uintptr) bool {
		n, controlSize, _, _, err = unix.Recvmsg(int(fd), p, c.control[:], 0)
		return !errors.Is(err, unix.EAGAIN)
	})
	err = cmp.Or(waitErr, err)
	if err != nil {
		return 0, err
	}
	if n == 0 {
		return 0, io.EOF
	}
	if controlSize < unix.CmsgLen(16) {
		c.arrival = time.Now().UnixNano() // the kernel takes a moment to start stamping
		return n, nil
	}
	stamp := c.control[unix.CmsgLen(0):]
	c.arrival = int64(binary.NativeEndian.Uint64(stamp))*1e9 + int64(binary.NativeEndian.Uint64(stamp[8:]))
	return n, nil
}

// post sends a chat request with more header lines, and returns with the reply's header and the time of asking.
func (c *connection) post(header, body string) (response *http.Response, asked int64, err error) {
	request := fmt.Appendf(nil,
		"POST /v1/chat/completions HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\n%sContent-Length: %d\r\n\r\n%s",
		c.RemoteAddr(), header, len(body), body)
	asked = time.Now().UnixNano()
	if _, err := c.Write(request); err != nil {
		return nil, 0, err
	}
	response, err = http.ReadResponse(c.reader, nil)
	return response, asked, err
}

// ask makes a short unstreamed request, and returns the time to its last byte.
func (c *connection) ask() (time.Duration, error) {
	response, asked, err := c.post("",
		fmt.Sprintf(`{"model":"bench","messages":[{"role":"user","content":%q}]}`, strings.Repeat("bad ", 25)))
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && string(body) != shortReply {
		err = fmt.Errorf("status %d and %q", response.StatusCode, body)
	}
	return time.Duration(c.arrival - asked), err
}

// chat requests a stream and reads it to its end. For each output event it calls
// seen with the time since the engine sent it and the time since the request was sent.
func (c *connection) chat(s *stream, seen func(delay, sinceRequest time.Duration)) error {
	body := fmt.Sprintf(`{"model":%q,"messages":[{"role":"user","content":%q}],`+
		`"stream":true,"stream_options":{"include_usage":true},"user":%q}`,
		cmp.Or(s.model, "bench"), strings.Repeat("bad ", 250), s.id)
	response, asked, err := c.post(s.header, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()

	var events int64
	done := false
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		if bytes.Contains(lines.Bytes(), []byte(`"content"`)) {
			seen(time.Duration(c.arrival-s.sendTime(events).Load()), time.Duration(c.arrival-asked))
			events++
		}
		done = done || string(lines.Bytes()) == "data: [DONE]"
	}
	if sent := s.count.Load(); lines.Err() == nil && (!done || events != sent) {
		return fmt.Errorf("status %d and %d of %d events; finished: %v", response.StatusCode, events, sent, done)
	}
	return lines.Err()
}
