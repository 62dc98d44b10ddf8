package proxy

import (
	"io"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"
)

// call is one request on its way through.
type call struct {
	proxy   *Proxy
	writer  http.ResponseWriter
	control *http.ResponseController
	in      *http.Request
	arrived time.Time

	forwarder httputil.ReverseProxy
	admission admission
	upload    *upload
	download  *download
	link      link
	stall     stallGuard
	filter    func(io.Reader) io.Reader
	result    Result
	// answeredItself says that the reply is an error of the proxy's own.
	answeredItself bool

	// mu orders the calls to exchange, since the transport reads the request on a goroutine of its own.
	mu       sync.Mutex
	exchange Exchange // nil if unobserved, and after the end
	start    time.Time
}

func newCall(p *Proxy, w http.ResponseWriter, r *http.Request) *call {
	c := &call{proxy: p, writer: w, control: http.NewResponseController(w), in: r, arrived: time.Now()}
	c.link.call = c
	return c
}

func (c *call) serve() {
	// Without this, HTTP/1 discards the rest of an upload once the reply starts.
	_ = c.control.EnableFullDuplex()
	c.stall.watch(c.control, c.proxy.options.ClientStall, c.arrived)
	// ReverseProxy leaves by a panic when a transfer breaks, so that the client sees it broken too.
	returned := false
	defer func() { c.end(returned) }()
	c.forwarder = httputil.ReverseProxy{
		Rewrite:        c.rewrite,
		Transport:      c,
		ModifyResponse: c.reply,
		ErrorHandler:   c.fail,
		FlushInterval:  -1,
		ErrorLog:       c.proxy.silent,
	}
	writer := c.writer
	if !c.in.ProtoAtLeast(1, 1) {
		writer = finalOnly{writer}
	}
	c.forwarder.ServeHTTP(writer, c.in)
	returned = true
}

// finalOnly drops 1xx replies, which an HTTP/1.0 client would take for the final one.
type finalOnly struct{ http.ResponseWriter }

func (w finalOnly) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w finalOnly) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (c *call) rewrite(r *httputil.ProxyRequest) {
	options := &c.proxy.options
	options.address(r.In, r.Out)
	if options.Observer != nil {
		c.exchange = options.Observer.Observe(r.Out)
	}
	if r.Out.Body == nil {
		c.requestData(nil, true, c.arrived)
		return
	}
	c.upload = &upload{call: c, body: r.In.Body, lastByte: c.arrived}
	r.Out.Body, r.Out.GetBody = c.upload, nil
}

// RoundTrip implements http.RoundTripper.
func (c *call) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	if err := c.admit(req); err != nil {
		return nil, err
	}
	if editor := c.proxy.options.Editor; editor != nil {
		resp, c.filter, err = editor(req, c.send)
		return resp, err
	}
	return c.send(req)
}

func (c *call) send(req *http.Request) (*http.Response, error) {
	resp, err := c.link.send(c.admission.transport, req)
	if err == nil {
		c.admission.pool.learn(resp)
	}
	return resp, err
}

func (c *call) requestData(p []byte, last bool, lastByte time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.exchange != nil {
		c.exchange.RequestData(p, last)
		if last {
			c.startAt(lastByte)
		}
	}
}

// startAt needs mu and an exchange.
func (c *call) startAt(at time.Time) {
	if c.start.IsZero() {
		c.start = at
		c.exchange.Start(at)
	}
}

func (c *call) reply(resp *http.Response) error {
	c.result.Status, c.result.RoundTrip = resp.StatusCode, c.link.roundTrip()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.exchange != nil {
		c.startAt(c.arrived)
		c.exchange.Reply(resp.StatusCode, resp.Header)
	}
	// The body of an upgrade must stay the writable connection that it is.
	if resp.StatusCode == http.StatusSwitchingProtocols {
		return nil
	}
	// A nil entry stops net/http from making up a header that the upstream did not send.
	for _, name := range [...]string{"Content-Type", "Date"} {
		c.writer.Header()[name] = nil
	}
	c.closeIfUploading()
	c.download = &download{call: c, body: resp.Body, buffers: c.buffersFor(resp)}
	c.forwarder.BufferPool, resp.Body = c.download, c.download
	if c.filter != nil {
		resp.Body = struct {
			io.Reader
			io.Closer
		}{c.filter(resp.Body), resp.Body}
	}
	return nil
}

// closeIfUploading keeps the unread rest of an HTTP/1 body from being taken for the next request.
func (c *call) closeIfUploading() {
	if c.in.ProtoMajor == 1 && c.upload != nil && !c.upload.complete.Load() {
		c.writer.Header().Set("Connection", "close")
	}
}

func (c *call) end(returned bool) {
	c.stall.stop()
	if c.result.Ending == "" {
		if c.result.Ending = Complete; !returned {
			c.result.Ending = ClientLeft
		}
	}
	c.release()
	c.endExchange()
	if c.upload != nil && c.result.Status != http.StatusSwitchingProtocols {
		if c.answeredItself {
			c.upload.linger()
		}
		c.upload.abandon()
	}
}

func (c *call) endExchange() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if exchange := c.exchange; exchange != nil {
		c.startAt(c.arrived)
		c.exchange = nil
		// The clock is read under mu, so that no start can come after it.
		c.result.At, c.result.Connecting = time.Now(), c.link.connectingAfter(c.start)
		exchange.End(c.result)
	}
}

func (c *call) clientGone() bool {
	if u := c.upload; u != nil && (u.abandoned.Load() || u.failed.Load()) {
		return !u.abandoned.Load() // the proxy's own interruption looks like the client's failure
	}
	return c.in.Context().Err() != nil
}
