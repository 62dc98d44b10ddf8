package main

import (
	"bufio"
	"context"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

// Any one of these would pass the container's limit, or come near it, if nothing were given up.
const (
	idleConnections = 8000
	images          = 64
	slowReaders     = 64
)

// surge opens idle connections, sends the large kinds all at once, and holds the connections until ctx ends.
func (s *soak) surge(ctx context.Context, stage int) {
	for range idleConnections {
		if ctx.Err() != nil {
			break
		}
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.sidecar.URL, "http://"))
		if err == nil {
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(harness.Patience))
			_, _ = io.WriteString(conn, "GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
			_, err = bufio.NewReaderSize(conn, 512).ReadString('\n')
		}
		if err != nil {
			s.t.Errorf("a new connection got no answer: %v", err)
			return
		}
	}
	var running sync.WaitGroup
	for i, name := range slices.Concat(slices.Repeat([]string{image}, images), slices.Repeat([]string{slowReader}, slowReaders)) {
		running.Go(func() {
			c := newClient(s, uint64(stage), uint64(i))
			defer c.http.CloseIdleConnections()
			c.send(&s.kinds[slices.IndexFunc(s.kinds, func(k kind) bool { return k.name == name })], false)
		})
	}
	running.Wait()
	<-ctx.Done()
}
