package proxy

import (
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"time"
)

// headerWait is how long the header of a reply of known length waits for its
// body, which is usually right behind it and can then leave in the same packet.
const headerWait = 50 * time.Millisecond

// relay passes a reply on to the client. It does what httputil.ReverseProxy
// does, but holds no buffer while a stream is silent, and starts no goroutine to flush.
func (c *call) relay(resp *http.Response, filter func(io.Reader) io.Reader) {
	removeHopHeaders(resp.Header)
	c.replied(resp)
	header := c.writer.Header()
	// A nil entry stops net/http from making up a header that the upstream did not send.
	header["Content-Type"], header["Date"] = nil, nil
	for name, values := range resp.Header {
		if len(header[name]) > 0 {
			values = slices.Concat(header[name], values)
		}
		header[name] = values
	}
	if len(resp.Trailer) > 0 {
		header.Set("Trailer", strings.Join(slices.Sorted(maps.Keys(resp.Trailer)), ", "))
	}
	c.closeIfUploading()
	c.writer.WriteHeader(resp.StatusCode)

	d := &c.download
	d.body = resp.Body
	switch {
	case resp.ContentLength < 0:
		_ = c.control.Flush()
	case resp.ContentLength > 0:
		d.stopWaiting = c.flushAfter(headerWait)
	}
	c.result.Ending = d.copy(filter)
	if c.result.Ending != Complete {
		c.abort()
		return
	}
	if len(resp.Trailer) > 0 {
		_ = c.control.Flush() // or net/http would give a short body a length, which leaves no place for trailers
	}
	for name, values := range resp.Trailer {
		header[http.TrailerPrefix+name] = values
	}
}

// flushAfter flushes unless stop is called first. Once that has returned, the writer is the caller's again.
func (c *call) flushAfter(wait time.Duration) (stop func()) {
	var once sync.Once
	timer := time.AfterFunc(wait, func() { once.Do(func() { _ = c.control.Flush() }) })
	return func() {
		timer.Stop()
		once.Do(func() {})
	}
}

// tunnel joins the client to a connection that the upstream has upgraded.
func (c *call) tunnel(resp *http.Response) {
	c.replied(resp)
	c.result.Ending = Complete
	joiner := httputil.ReverseProxy{
		Rewrite:      func(*httputil.ProxyRequest) {},
		Transport:    answered{resp},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { c.fail(err) },
	}
	joiner.ServeHTTP(c.writer, c.in)
}

// answered is a round trip that has been made already.
type answered struct{ resp *http.Response }

func (a answered) RoundTrip(*http.Request) (*http.Response, error) { return a.resp, nil }
