package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/proxy/rawconn"
)

const (
	// maxAttempts bounds the stale connections that one request may meet.
	maxAttempts = 4
	// uploadGrace is how long a failed attempt may wait for the client's next bytes, which a second attempt could use.
	uploadGrace = 500 * time.Millisecond
)

var errMayHaveRun = errors.New("the upstream may have run the request")

// link sends a request, and knows how far it got.
type link struct {
	call *call

	mu        sync.Mutex
	connected time.Time // when the first connection was got
	attempt   *attempt  // nil between attempts
	tape      *tape     // nil without a body, or if an editor holds it
	// reached says that the upstream may have seen the request.
	reached bool
}

// attempt is the use of one connection.
type attempt struct {
	conn   net.Conn
	raw    *rawconn.Conn // nil with another dialer
	offset int64         // bytes that raw had carried before
	reused bool

	wroteHeader, answered bool
	unwatch               func()
}

func (a *attempt) reached() bool {
	return a != nil && a.wroteHeader && (a.raw == nil || !a.raw.ClosedBefore(a.offset))
}

func (a *attempt) multiplexed() bool {
	secured, ok := a.conn.(*tls.Conn)
	return ok && secured.ConnectionState().NegotiatedProtocol == "h2"
}

type linkKey struct{}

// send tries again only where the upstream had closed an idle connection and
// so provably never received the request: nothing can run twice.
func (l *link) send(transport *http.Transport, req *http.Request) (*http.Response, error) {
	trace := &httptrace.ClientTrace{
		GotConn: l.gotConn, WroteHeaders: l.wroteHeader, WroteRequest: l.wroteRequest, Got1xxResponse: l.informed,
	}
	req = req.WithContext(httptrace.WithClientTrace(context.WithValue(req.Context(), linkKey{}, l), trace))
	var recording *tape
	// An editor that holds the whole body gives a GetBody of its own.
	if req.Body != nil && req.GetBody == nil {
		recording = newTape(req, l.call.proxy.options.Budget, l.bodyClosed)
		defer recording.drop()
		req.Body, req.GetBody = &playhead{tape: recording}, recording.rewind
	}
	l.reset(recording)
	for attempts := 1; ; attempts++ {
		resp, err := transport.RoundTrip(req)
		if stale := l.settle(err); !stale || attempts == maxAttempts || req.Context().Err() != nil {
			return resp, err
		}
		if req.Body != nil {
			body, rewindErr := req.GetBody()
			if rewindErr != nil {
				return nil, err
			}
			req = req.WithContext(req.Context())
			req.Body = body
		}
	}
}

// reset forgets what an editor has sent before.
func (l *link) reset(recording *tape) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.attempt, l.tape = nil, recording
}

// vetoRepeat is a transport's Proxy function, the one hook that can stop an
// attempt. After a connection has failed, net/http sends again whatever it takes
// for idempotent, even if it has run. HTTP/2 repeats only what was refused unread.
func vetoRepeat(req *http.Request) (*url.URL, error) {
	l := req.Context().Value(linkKey{}).(*link)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.attempt.reached() && !l.attempt.multiplexed() {
		return nil, errMayHaveRun
	}
	l.attempt = nil
	return nil, nil
}

func (l *link) gotConn(info httptrace.GotConnInfo) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.connected.IsZero() {
		l.connected = time.Now()
	}
	if l.tape != nil && !info.Reused && !l.call.admission.pool.multiplexed.Load() {
		l.tape.stop() // a new HTTP/1 connection cannot be stale
	}
	a := &attempt{conn: info.Conn, raw: rawconn.Under(info.Conn), reused: info.Reused}
	l.attempt = a
	if a.raw != nil {
		a.offset = a.raw.Written()
		if l.call.upload != nil {
			a.unwatch = a.raw.OnClose(l.bodyClosed)
		}
	}
}

func (l *link) wroteHeader() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.attempt != nil {
		l.attempt.wroteHeader = true
	}
}

func (l *link) wroteRequest(httptrace.WroteRequestInfo) { l.call.sent() }

// informed passes on a 1xx reply. An HTTP/1.0 client would take it for the final one.
func (l *link) informed(status int, header textproto.MIMEHeader) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.call; l.attempt != nil && !l.attempt.answered && c.in.ProtoAtLeast(1, 1) {
		maps.Copy(c.writer.Header(), header)
		c.writer.WriteHeader(status)
		for name := range header {
			delete(c.writer.Header(), name)
		}
	}
	return nil
}

// bodyClosed hears that an attempt takes no more of the body. If it has failed,
// net/http does not say so while a read waits for the client, who may be waiting for the answer.
func (l *link) bodyClosed() {
	c := l.call
	if c.upload == nil || c.upload.complete.Load() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.attempt
	time.AfterFunc(uploadGrace, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if a != nil && a == l.attempt && !a.answered && c.stall.reading.blocked() {
			c.upload.abandon()
		}
	})
}

// settle closes an attempt, and says whether it failed on a stale connection.
func (l *link) settle(err error) (stale bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.attempt
	if a == nil {
		return false
	}
	if a.unwatch != nil {
		a.unwatch()
	}
	a.answered = err == nil
	if a.answered {
		return false
	}
	l.reached, l.attempt = a.reached(), nil
	return a.reused && !l.reached
}

func (l *link) roundTrip() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.attempt == nil || l.attempt.raw == nil {
		return 0
	}
	return l.attempt.raw.RoundTrip()
}

func (l *link) connectingAfter(start time.Time) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.connected.IsZero() {
		return 0
	}
	return max(l.connected.Sub(start), 0)
}
