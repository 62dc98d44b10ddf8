package proxy

import (
	"bufio"
	"bytes"
	"context"
	"flag"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tokenpace/tokenpace/proxy/budget"
	"github.com/tokenpace/tokenpace/proxy/rawconn"
)

// The property test has a fixed seed, unless -rapid.seed gives another.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	goleak.VerifyTestMain(m)
}

// patience bounds every wait, so that a deadlock fails its test. Nothing is timed by it.
const patience = 20 * time.Second

// seen is what the observer was shown of one exchange.
type seen struct {
	request, reply bytes.Buffer
	starts         int
	start          time.Time
	result         Result
	ended          chan<- *seen
}

func (s *seen) RequestData(p []byte, _ bool)    { s.request.Write(p) }
func (s *seen) Start(at time.Time)              { s.starts++; s.start = at }
func (s *seen) Reply(int, http.Header)          {}
func (s *seen) ReplyData(p []byte, _ time.Time) { s.reply.Write(p) }
func (s *seen) ReplyArrived(int, time.Time)     {}
func (s *seen) End(result Result)               { s.result = result; s.ended <- s }

// rig is a proxy on loopback, with a client.
type rig struct {
	t      *testing.T
	proxy  *Proxy
	front  *httptest.Server
	client *http.Client
	ended  chan *seen
}

func (r *rig) Observe(*http.Request) Exchange { return &seen{ended: r.ended} }
func (r *rig) Failed(Ending, string)          {}

func protocols(http1, h2c bool) *http.Protocols {
	var p http.Protocols
	p.SetHTTP1(http1)
	p.SetUnencryptedHTTP2(h2c)
	return &p
}

func serve(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Listener = rawconn.Listener{Listener: server.Listener}
	server.Config.Protocols = protocols(true, true)
	server.Config.DisableGeneralOptionsHandler = true
	server.Start()
	t.Cleanup(server.Close)
	return server
}

func newRig(t *testing.T, upstream string, options Options, h2c bool) *rig {
	r := &rig{t: t, ended: make(chan *seen, 1000)}
	options.Upstream, _ = url.Parse(upstream)
	options.Observer = r
	if options.Budget == nil {
		options.Budget = budget.New(1<<30, func(use budget.Use) { t.Errorf("%s was given up", use) })
	}
	var err error
	r.proxy, err = New(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		r.proxy.CloseIdleConnections()
		for deadline := time.Now().Add(patience); r.proxy.InFlight() > 0 && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
		if used, _ := options.Budget.Usage(); used != 0 {
			t.Errorf("%d bytes of the budget were not returned", used)
		}
	})
	r.front = serve(t, r.proxy)
	r.client = &http.Client{Timeout: patience, Transport: &http.Transport{Protocols: protocols(!h2c, h2c), DisableCompression: true}}
	t.Cleanup(r.client.CloseIdleConnections)
	return r
}

func before(t *testing.T, upstream http.HandlerFunc) *rig {
	return newRig(t, serve(t, upstream).URL, Options{}, false)
}

// inEveryProtocol runs a test with HTTP/1.1 and HTTP/2 on each side.
func inEveryProtocol(t *testing.T, test func(t *testing.T, start func(http.HandlerFunc) *rig)) {
	for _, client := range []Protocol{HTTP1, H2C} {
		for _, upstream := range []Protocol{HTTP1, H2C} {
			t.Run(string(client+" to "+upstream), func(t *testing.T) {
				test(t, func(handler http.HandlerFunc) *rig {
					return newRig(t, serve(t, handler).URL, Options{Protocol: upstream}, client == H2C)
				})
			})
		}
	}
}

func (r *rig) request(ctx context.Context, body io.Reader) *http.Request {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, r.front.URL+"/v1/chat/completions", body)
	return req
}

type answer struct {
	status int
	header http.Header
	body   io.Reader
	// trailer is filled once body is read.
	trailer func() http.Header
}

func (r *rig) do(req *http.Request) answer {
	r.t.Helper()
	resp, err := r.client.Do(req)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = resp.Body.Close() })
	return answer{resp.StatusCode, resp.Header, resp.Body, func() http.Header { return resp.Trailer }}
}

func (r *rig) post(body string) answer {
	r.t.Helper()
	return r.do(r.request(context.Background(), strings.NewReader(body)))
}

// raw writes bytes to the proxy, for what net/http's client would not send.
func (r *rig) raw(text string) (*net.TCPConn, *bufio.Reader) {
	conn, err := net.Dial("tcp", r.front.Listener.Addr().String())
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	_, _ = io.WriteString(conn, text)
	return conn.(*net.TCPConn), bufio.NewReader(conn)
}

func (r *rig) expectEnding(want Ending) *seen {
	r.t.Helper()
	s := await(r.t, r.ended)
	if s.result.Ending != want || s.starts != 1 {
		r.t.Errorf("ended as %s after %d starts, want %s after one", s.result.Ending, s.starts, want)
	}
	if s.result.At.Before(s.start) {
		r.t.Errorf("ended %v before it started", s.start.Sub(s.result.At))
	}
	return s
}

func await[T any](t *testing.T, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		t.Fatal("waited in vain")
	}
	return value
}

func readAll(t *testing.T, r io.Reader) string {
	t.Helper()
	data, err := io.ReadAll(r)
	if err != nil {
		t.Errorf("after %d bytes: %v", len(data), err)
	}
	return string(data)
}

func expectNext(t *testing.T, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil || string(got) != want {
		t.Fatalf("read %q (%v), want %q", got, err, want)
	}
}

func flush(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

// inBothSchemes runs a test with an HTTP/1.1 upstream in clear text and over TLS. A handler can take over its connections.
func inBothSchemes(t *testing.T, test func(t *testing.T, upstream *httptest.Server, start func(Options) *rig)) {
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			upstream := httptest.NewUnstartedServer(nil)
			t.Cleanup(upstream.Close)
			test(t, upstream, func(options Options) *rig {
				if scheme == "http" {
					upstream.Start()
				} else {
					upstream.StartTLS()
					options.TLS = upstream.Client().Transport.(*http.Transport).TLSClientConfig
				}
				return newRig(t, upstream.URL, options, false)
			})
		})
	}
}
