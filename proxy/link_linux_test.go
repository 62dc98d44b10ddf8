package proxy

import (
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"testing"
)

func TestAConnectionClosedAsItIsReusedCostsNoRequest(t *testing.T) {
	for _, key := range [][]string{nil, {"k"}} {
		var runs atomic.Int64
		upstream := servePlain(t, func(w http.ResponseWriter, req *http.Request) {
			runs.Add(1)
			_, _ = io.WriteString(w, readAll(t, req.Body))
		})
		var stale atomic.Int64
		// The upstream closes the connection after the proxy has taken it from its pool.
		closeWhenTaken := func(req *http.Request, send func(*http.Request) (*http.Response, error)) (*http.Response, func(io.Reader) io.Reader, error) {
			resp, err := send(req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
				if info.Reused {
					stale.Add(1)
					upstream.CloseClientConnections()
				}
			}})))
			return resp, nil, err
		}
		r := newRig(t, upstream.URL, Options{Editor: closeWhenTaken}, false)
		const requests = 50
		for i := range requests {
			body := strings.Repeat("x", 1+i*1000)
			req := r.request(context.Background(), strings.NewReader(body))
			req.Header["Idempotency-Key"] = key
			got := r.do(req)
			if reply := readAll(t, got.body); got.status != http.StatusOK || reply != body {
				t.Fatalf("request %d: %d %.200s", i, got.status, reply)
			}
			if s := r.expectEnding(Complete); s.request.String() != body {
				t.Fatalf("the observer saw %d of %d bytes", s.request.Len(), len(body))
			}
		}
		if runs.Load() != requests || stale.Load() == 0 {
			t.Errorf("%d requests ran %d times, and met %d stale connections", requests, runs.Load(), stale.Load())
		}
	}
}
