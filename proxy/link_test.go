package proxy

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

// shape is a kind of request that net/http has its own rule for repeating.
type shape struct {
	method, body string
	key          []string
}

func shapes() []shape {
	return []shape{
		{"POST", "run", nil}, {"POST", "run", []string{"k"}}, {"POST", "", nil}, {"POST", "", []string{"k"}}, {"GET", "", nil}, {"DELETE", "", nil},
	}
}

func (s shape) request(r *rig, path, body string) *http.Request {
	req := r.request(context.Background(), strings.NewReader(body))
	req.Method = s.method
	req.URL.Path = path
	req.Header["Idempotency-Key"] = s.key
	return req
}

func TestARequestThatMayHaveRunGives502AndIsNotSentAgain(t *testing.T) {
	for name, fail := range map[string]func(net.Conn){
		"a close": func(net.Conn) {},
		"a reset": func(conn net.Conn) {
			if secured, ok := conn.(*tls.Conn); ok {
				conn = secured.NetConn()
			}
			_ = conn.(*net.TCPConn).SetLinger(0)
			_ = conn.Close()
		},
		"not HTTP": func(conn net.Conn) { _, _ = io.WriteString(conn, "secret output\r\n\r\n") },
	} {
		t.Run(name, func(t *testing.T) {
			inBothSchemes(t, func(t *testing.T, upstream *httptest.Server, start func(Options) *rig) {
				var runs atomic.Int64
				upstream.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
					readAll(t, req.Body)
					if req.URL.Path == "/run" {
						runs.Add(1)
						conn, _, _ := http.NewResponseController(w).Hijack()
						fail(conn)
						_ = conn.Close()
					}
				})
				r := start(Options{})
				for _, shape := range shapes() {
					// Only a connection that has been used before is ever retried. After a few exchanges the kernel delays its acknowledgements.
					for range 4 {
						readAll(t, r.post("warm").body)
						r.expectEnding(Complete)
					}
					expectOwnError(t, r.do(shape.request(r, "/run", shape.body)), http.StatusBadGateway, NoReply)
					r.expectEnding(NoReply)
					if runs.Swap(0) != 1 {
						t.Errorf("%+v did not run exactly once", shape)
					}
				}
			})
		})
	}
}
