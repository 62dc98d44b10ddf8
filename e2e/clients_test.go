package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

// sendAndWait sends a request in the background, whatever comes of it. The returned function hangs up.
func sendAndWait(t *testing.T, request harness.Request) (leave func()) {
	ctx, cancel := context.WithCancel(t.Context())
	go func() { _, _ = request.Do(ctx) }()
	return cancel
}

// keepAliveClient reuses its connections, as an SDK does.
func keepAliveClient(t *testing.T) *http.Client {
	transport := &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: harness.Patience}
}

// sendRaw opens a connection to a server and writes text, for requests that net/http will not make.
func sendRaw(t *testing.T, server, text string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(server, "http://"))
	harness.Check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	harness.Check(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	_, err = io.WriteString(conn, text)
	harness.Check(t, err)
	return conn
}

// rawChat is a chat request whose Content-Length promises missing more bytes than it has.
func rawChat(missing int) string {
	const body = `{"model":"tiny","stream":true,"messages":[]}`
	return fmt.Sprintf("POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(body)+missing, body)
}

// readStatus reads the head of a reply.
func readStatus(t *testing.T, conn net.Conn) int {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // the connection is closed instead
	harness.Check(t, err)
	return response.StatusCode
}
