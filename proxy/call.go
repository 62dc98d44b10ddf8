package proxy

import (
	"io"
	"net/http"
	"sync"
	"time"
)

// call is one request on its way through.
type call struct {
	proxy   *Proxy
	writer  http.ResponseWriter
	control http.ResponseController
	in      *http.Request
	arrived time.Time

	admission admission
	upload    *upload
	download  download
	link      link
	stall     stallGuard
	result    Result

	// mu orders the calls to exchange, since the transport reads the request on a goroutine of its own.
	mu       sync.Mutex
	exchange Exchange  // nil if unobserved, and after the end
	start    time.Time // when the request's last byte came, or else its first
	started  bool
}

func newCall(p *Proxy, w http.ResponseWriter, r *http.Request) *call {
	c := &call{proxy: p, writer: w, control: *http.NewResponseController(w), in: r, arrived: time.Now()}
	c.link.call, c.download.call, c.start = c, c, c.arrived
	return c
}

func (c *call) serve() {
	// Without this, HTTP/1 discards the rest of an upload once the reply starts.
	_ = c.control.EnableFullDuplex()
	c.stall.watch(&c.control, c.proxy.options.ClientStall, c.arrived)
	c.result.Ending = ClientLeft // unless something else is found
	defer c.end()
	resp, filter, err := c.roundTrip(c.outgoing())
	if err != nil {
		c.fail(err)
		return
	}
	defer c.closeReply(resp.Body)
	c.result.Status, c.result.RoundTrip = resp.StatusCode, c.link.roundTrip()
	if resp.StatusCode == http.StatusSwitchingProtocols {
		c.tunnel(resp)
	} else {
		c.relay(resp, filter)
	}
}

// abort makes the client see a broken transfer. Returning would end the reply as if it were whole.
func (c *call) abort() {
	if c.in.Context().Value(http.ServerContextKey) != nil {
		panic(http.ErrAbortHandler)
	}
}

func (c *call) outgoing() *http.Request {
	options := &c.proxy.options
	out := options.rewrite(c.in)
	if options.Observer != nil {
		c.exchange = options.Observer.Observe(out)
	}
	if c.in.ContentLength == 0 || c.in.Body == nil {
		c.requestData(nil, true, c.arrived)
	} else {
		c.upload = &upload{call: c, body: c.in.Body, lastByte: c.arrived}
		out.Body = c.upload
	}
	return out
}

func (c *call) roundTrip(req *http.Request) (resp *http.Response, filter func(io.Reader) io.Reader, err error) {
	if err := c.admit(req); err != nil {
		return nil, nil, err
	}
	if editor := c.proxy.options.Editor; editor != nil {
		return editor(req, c.send)
	}
	resp, err = c.send(req)
	return resp, nil, err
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
	}
	if last && !c.started {
		c.start = lastByte
	}
}

// sent runs once the request has been written. Starting only then keeps the
// observer's work out of the request's way, and off the deepest part of the writer's stack.
func (c *call) sent() {
	c.releaseUpload()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.exchange != nil && (c.upload == nil || c.upload.complete.Load()) {
		c.ensureStart()
	}
}

// ensureStart needs mu and an exchange.
func (c *call) ensureStart() {
	if !c.started {
		c.started = true
		c.exchange.Start(c.start)
	}
}

func (c *call) replied(resp *http.Response) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.exchange != nil {
		c.ensureStart()
		c.exchange.Reply(resp.StatusCode, resp.Header)
	}
}

// closeReply ends the upload first. HTTP/2 would wait for its next bytes, which a client that has its answer never sends.
func (c *call) closeReply(body io.Closer) {
	if c.upload != nil && c.result.Status != http.StatusSwitchingProtocols {
		c.upload.abandon()
	}
	_ = body.Close()
}

// closeIfUploading keeps the unread rest of an HTTP/1 body from being taken for the next request.
func (c *call) closeIfUploading() {
	if c.in.ProtoMajor == 1 && c.upload != nil && !c.upload.complete.Load() {
		c.writer.Header().Set("Connection", "close")
	}
}

func (c *call) end() {
	c.stall.stop()
	c.release()
	c.endExchange()
	if c.upload == nil || c.result.Status == http.StatusSwitchingProtocols {
		return
	}
	if c.result.Ending != ClientLeft {
		c.upload.linger()
	}
	c.upload.abandon()
}

func (c *call) endExchange() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if exchange := c.exchange; exchange != nil {
		c.ensureStart()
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
