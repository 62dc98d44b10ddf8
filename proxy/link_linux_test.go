package proxy

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"testing"
)

func TestAConnectionClosedAsItIsReusedCostsNoRequest(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, upstream *httptest.Server, start func(Options) *rig) {
		var runs, stale atomic.Int64
		upstream.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			runs.Add(1)
			_, _ = io.WriteString(w, readAll(t, req.Body))
		})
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
		r := start(Options{Editor: closeWhenTaken})
		const requests = 60
		for i := range requests {
			shape := shapes()[i%len(shapes())]
			body := strings.Repeat(shape.body, 1+i*300)
			got := r.do(shape.request(r, "/", body))
			if reply := readAll(t, got.body); got.status != http.StatusOK || reply != body {
				t.Fatalf("request %d, %+v: %d %.200s", i, shape, got.status, reply)
			}
			if s := r.expectEnding(Complete); s.request.String() != body {
				t.Fatalf("the observer saw %d of %d bytes", s.request.Len(), len(body))
			}
		}
		if runs.Load() != requests || stale.Load() == 0 {
			t.Errorf("%d requests ran %d times, and met %d stale connections", requests, runs.Load(), stale.Load())
		}
	})
}
