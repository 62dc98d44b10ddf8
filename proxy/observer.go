package proxy

import (
	"io"
	"net/http"
	"time"
)

// An Observer is shown the traffic as it passes.
type Observer interface {
	// Observe is given each request as it will be sent, and may edit its header.
	// It returns nil to see no more of it.
	Observe(*http.Request) Exchange
	// Failed is told of each request, observed or not, that the proxy answered itself.
	// The cause holds nothing from the request or the reply.
	Failed(ending Ending, cause string)
}

// An Exchange is shown one request and its reply. Its methods run in the path
// of the traffic, one at a time, and must not keep the bytes that they are given.
type Exchange interface {
	// RequestData is the next piece of the request's body. It can come after
	// Reply, if the upstream answers early.
	RequestData(p []byte, last bool)
	// Start is called once, when the request has been sent and before Reply, with
	// the time at which its last byte came, or its first if the reply or the end came sooner.
	Start(at time.Time)
	// Reply is the upstream's final status and header.
	Reply(status int, header http.Header)
	// ReplyArrived says that the next piece of the reply's body has come. The
	// piece waits for this call to return.
	ReplyArrived(size int, at time.Time)
	// ReplyData is that piece, once the write to the client has ended, well or not.
	ReplyData(p []byte, written time.Time)
	// End is always called, once, last.
	End(Result)
}

// Ending says how an exchange ended.
type Ending string

// The endings. The last three are also the values of ErrorHeader.
const (
	Complete      Ending = "complete"
	ClientLeft    Ending = "client_left"
	UpstreamBroke Ending = "upstream_broke"
	// Unreachable means that nothing reached the upstream. The answer is a 503.
	Unreachable Ending = "unreachable"
	// NoReply means that the upstream may have run the request. The answer is a 502.
	NoReply Ending = "no_reply"
	// Overloaded means that Options.MaxInFlight or Options.Budget was reached. The answer is a 503.
	Overloaded Ending = "overloaded"
)

// Result is the end of an exchange.
type Result struct {
	At     time.Time
	Ending Ending
	// Status is what the client was sent; 0 if it left first.
	Status int
	// RoundTrip is that of the connection to the upstream; 0 if unknown.
	RoundTrip time.Duration
	// Connecting is the time after the start that went into getting that connection.
	Connecting time.Duration
}

// An Editor may change a request, and send it more than once. If it returns a
// filter, the client gets the reply's body through it, and the Observer without it.
type Editor func(req *http.Request, send func(*http.Request) (*http.Response, error)) (
	resp *http.Response, filter func(io.Reader) io.Reader, err error)
