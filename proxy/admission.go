package proxy

import (
	"errors"
	"net/http"
	"sync"

	"github.com/tokenpace/tokenpace/proxy/budget"
)

var (
	errTooMany  = errors.New("too many requests in flight")
	errNoMemory = errors.New("not enough memory for another request")
)

// What a request holds besides its client's connection, in bytes.
const (
	// requestCost covers its goroutines' stacks, small buffers, and the state of measuring it.
	requestCost = 32 << 10
	// headerValueCost is the room that a value takes in the maps of a header and its copy.
	headerValueCost = 128
	// A tunnel takes over its client's connection, and copies through a buffer and a goroutine in each direction.
	tunnelCost = 96 << 10
	// net/http sends a body through a buffer of at most these sizes.
	http1UploadBuffer = 32 << 10
	http2UploadBuffer = 512 << 10
)

// admission is what a request has been granted.
type admission struct {
	admitted  bool
	pool      *pool
	transport *http.Transport
	held      int64

	// What the upload holds is returned as soon as it has been sent.
	mu           sync.Mutex
	uploadBuffer int64
	uploaded     func() // nil unless the client speaks HTTP/2
}

// admit books the most that a request can come to hold, so that it never has to be cut short.
func (c *call) admit(req *http.Request) error {
	p, a := c.proxy, &c.admission
	if c.in.ProtoMajor == 2 {
		a.uploaded = budget.BookHTTP2(c.in)
	}
	vital := p.options.Vital != nil && p.options.Vital(c.in)
	if admitted, limit := p.admitted.Add(1), int64(p.options.MaxInFlight); limit > 0 && admitted > limit && !vital {
		p.admitted.Add(-1)
		return errTooMany
	}

	a.pool = p.transports.pick(req)
	multiplexed := a.pool.multiplexed.Load()
	cost := requestCost + headerCost(req)
	uploadBuffer := int64(http1UploadBuffer)
	switch {
	case multiplexed:
		cost, uploadBuffer = cost+narrowWindow, http2UploadBuffer
	case req.URL.Scheme == "https":
		cost += budget.TLSCost
	}
	if req.Header["Upgrade"] != nil {
		cost += tunnelCost
	}
	if req.ContentLength >= 0 {
		uploadBuffer = min(uploadBuffer, req.ContentLength)
	}
	memory, all := p.options.Budget, cost+uploadBuffer
	if vital && !memory.TakeVital(all) || !vital && !memory.TakeRequest(all) {
		p.admitted.Add(-1)
		return errNoMemory
	}
	a.admitted, a.held, a.uploadBuffer = true, cost, uploadBuffer

	a.transport = a.pool.narrow
	if multiplexed {
		if i := memory.TakeShare(budget.ReadAhead, wideWindows[:]); i < len(wideWindows) {
			a.transport, a.held = a.pool.wide[i], a.held+wideWindows[i]
		}
	}
	return nil
}

func headerCost(req *http.Request) int64 {
	size := len(req.RequestURI) + len(req.URL.Path)
	for name, values := range req.Header {
		for _, value := range values {
			size += len(name) + len(value) + headerValueCost
		}
	}
	return int64(size)
}

// uploadsThrough is told the size of the first read, which shows what buffer HTTP/2 has chosen for this upstream.
func (c *call) uploadsThrough(size int) {
	a := &c.admission
	a.mu.Lock()
	defer a.mu.Unlock()
	excess := max(a.uploadBuffer-int64(max(size, http1UploadBuffer)), 0)
	a.uploadBuffer -= excess
	c.proxy.options.Budget.Give(excess)
}

func (c *call) releaseUpload() {
	a := &c.admission
	a.mu.Lock()
	defer a.mu.Unlock()
	c.proxy.options.Budget.Give(a.uploadBuffer)
	if a.uploaded != nil {
		a.uploaded()
	}
	a.uploadBuffer, a.uploaded = 0, nil
}

func (c *call) release() {
	c.releaseUpload()
	if c.admission.admitted {
		c.proxy.admitted.Add(-1)
		c.proxy.options.Budget.Give(c.admission.held)
	}
}
