package proxy

import (
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/internal/rawconn"
)

// maxAttempts bounds the stale connections that one request may meet.
const maxAttempts = 4

// link sends a request, and knows how far it got.
type link struct {
	mu        sync.Mutex
	connected time.Time // when the first connection was got
	attempt   attempt
	// reached says that the upstream may have seen the request.
	reached bool
}

type attempt struct {
	made, reused bool
	conn         *rawconn.Conn // nil with another dialer
	offset       int64         // bytes that conn had carried before
}

func (a attempt) reached() bool { return a.made && (a.conn == nil || !a.conn.ClosedBefore(a.offset)) }

// send tries again only where the upstream had closed an idle connection and
// so provably never received the request: nothing can run twice.
func (l *link) send(transport *http.Transport, req *http.Request) (*http.Response, error) {
	req = req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{GotConn: l.gotConn}))
	rewind := func() (io.ReadCloser, error) { return nil, nil }
	if req.Body != nil {
		tape := newTape(req.Body)
		defer tape.drop()
		rewind = tape.rewind
		req.Body, req.GetBody = &playhead{tape: tape}, rewind
		// With GetBody, the transport resends what the upstream refused unread,
		// but also what it may have run, if the request claims to be idempotent.
		if req.Header["Idempotency-Key"] != nil || req.Header["X-Idempotency-Key"] != nil {
			req.GetBody = nil
		}
	}
	for attempts := 1; ; attempts++ {
		resp, err := transport.RoundTrip(req)
		if stale := l.settle(err); !stale || attempts == maxAttempts || req.Context().Err() != nil {
			return resp, err
		}
		body, rewindErr := rewind()
		if rewindErr != nil {
			return nil, err
		}
		req = req.WithContext(req.Context())
		req.Body = body
	}
}

func (l *link) gotConn(info httptrace.GotConnInfo) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.connected.IsZero() {
		l.connected = time.Now()
	}
	l.attempt = attempt{made: true, reused: info.Reused, conn: rawconn.Under(info.Conn)}
	if l.attempt.conn != nil {
		l.attempt.offset = l.attempt.conn.Written()
	}
}

// settle closes an attempt, and says whether it failed on a stale connection.
func (l *link) settle(err error) (stale bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		return false
	}
	l.reached = l.attempt.reached()
	stale = l.attempt.reused && !l.reached
	l.attempt = attempt{}
	return stale
}

func (l *link) roundTrip() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.attempt.conn == nil {
		return 0
	}
	return l.attempt.conn.RoundTrip()
}

func (l *link) connectingAfter(start time.Time) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.connected.IsZero() {
		return 0
	}
	return max(l.connected.Sub(start), 0)
}
