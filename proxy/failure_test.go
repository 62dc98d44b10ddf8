package proxy

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func expectOwnError(t *testing.T, got answer, status int, ending Ending) {
	t.Helper()
	var reply struct {
		Error struct{ Message, Type, Code string }
	}
	body := readAll(t, got.body)
	if err := json.Unmarshal([]byte(body), &reply); err != nil || got.status != status || got.header.Get(ErrorHeader) != string(ending) ||
		!strings.HasPrefix(reply.Error.Message, "tokenpace: ") || reply.Error.Code != string(ending) || strings.Contains(body, "secret") {
		t.Errorf("got %d %v %s, want %d %s", got.status, got.header, body, status, ending)
	}
}

func TestAnUnreachableUpstreamGives503(t *testing.T) {
	gone := serve(t, http.NotFoundHandler())
	r := newRig(t, gone.URL, Options{}, false)
	gone.Close()
	expectOwnError(t, r.post(`{"model":"m"}`), http.StatusServiceUnavailable, Unreachable)
	if s := r.expectEnding(Unreachable); s.request.String() != `{"model":"m"}` {
		t.Errorf("the observer saw %q of the request", s.request.String())
	}
}

func TestABrokenStreamBreaksForTheClient(t *testing.T) {
	inEveryProtocol(t, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		received := make(chan bool)
		r := start(func(w http.ResponseWriter, _ *http.Request) {
			flush(w, "token")
			<-received
			panic(http.ErrAbortHandler)
		})
		got := r.post("{}")
		expectNext(t, got.body, "token")
		close(received)
		if _, err := io.ReadAll(got.body); err == nil {
			t.Error("the client saw a clean end")
		}
		r.expectEnding(UpstreamBroke)
	})
}

func TestAClientThatLeavesCancelsTheUpstream(t *testing.T) {
	inEveryProtocol(t, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		for _, midStream := range []bool{false, true} {
			ctx, leave := context.WithCancel(context.Background())
			cancelled := make(chan bool)
			r := start(func(w http.ResponseWriter, req *http.Request) {
				readAll(t, req.Body)
				if midStream {
					flush(w, "token")
				} else {
					leave()
				}
				<-req.Context().Done()
				close(cancelled)
			})
			if resp, err := r.client.Do(r.request(ctx, strings.NewReader("{}"))); err == nil {
				expectNext(t, resp.Body, "token")
				_ = resp.Body.Close()
			}
			await(t, cancelled)
			r.expectEnding(ClientLeft)
			leave()
		}
	})
}

func TestAHalfClosedClientIsNotToldOfASuccess(t *testing.T) {
	r := before(t, func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() })
	conn, replies := r.raw("GET / HTTP/1.1\r\nHost: h\r\n\r\n")
	_ = conn.CloseWrite()
	if got := readAll(t, replies); got != "" {
		t.Errorf("got %q", got)
	}
}

func TestRequestsPastTheCapAreRefusedUnlessVital(t *testing.T) {
	release := make(chan bool)
	upstream := serve(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		flush(w, "ok")
		if req.Method == http.MethodPost {
			<-release
		}
	}))
	r := newRig(t, upstream.URL, Options{MaxInFlight: 1, Vital: func(req *http.Request) bool { return req.Method == http.MethodGet }}, false)
	// A request counts until its last byte, not only until its header.
	expectNext(t, r.post("{}").body, "ok")
	refused := r.post("{}")
	expectOwnError(t, refused, http.StatusServiceUnavailable, Overloaded)
	health := r.request(context.Background(), nil)
	health.Method = http.MethodGet
	if got := r.do(health); got.status != http.StatusOK || refused.header.Get("Retry-After") == "" {
		t.Errorf("health gave %d, and the refusal %v", got.status, refused.header)
	}
	close(release)
}

func TestAStalledClientIsDropped(t *testing.T) {
	upstream := serve(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		for i := 0; i < 4096 && req.Context().Err() == nil; i++ {
			flush(w, strings.Repeat("x", 64<<10))
		}
	}))
	for _, h2c := range []bool{false, true} {
		r := newRig(t, upstream.URL, Options{ClientStall: 100 * time.Millisecond}, h2c)
		r.post("it never reads")
		r.expectEnding(ClientLeft)
		r.raw("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 100\r\n\r\nit never finishes")
		r.expectEnding(ClientLeft)
	}
}

func TestConnectionsAreReusedExceptAfterAStreamFromLlamaCpp(t *testing.T) {
	for server, want := range map[string]int{"uvicorn": 1, "llama.cpp": 3} {
		r := before(t, func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Server", server)
			flush(w, req.RemoteAddr)
		})
		conns := map[string]bool{}
		for range 3 {
			conns[readAll(t, r.post("").body)] = true
		}
		if len(conns) != want {
			t.Errorf("%s: %d connections, want %d", server, len(conns), want)
		}
	}
}

// A client may stop uploading until it has the whole answer, as Go's HTTP/2 client does after an error status.
func TestAPausedUploadHoldsBackNoAnswer(t *testing.T) {
	answers := map[Ending]http.HandlerFunc{
		Complete: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Connection", "close")
			w.WriteHeader(http.StatusTooManyRequests)
			flush(w, "slow down")
		},
		NoReply: func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_ = conn.Close()
			}
			panic(http.ErrAbortHandler)
		},
	}
	for ending, answer := range answers {
		t.Run(string(ending), func(t *testing.T) {
			inEveryProtocol(t, func(t *testing.T, start func(http.HandlerFunc) *rig) {
				t.Parallel()
				r := start(func(w http.ResponseWriter, req *http.Request) {
					control := http.NewResponseController(w)
					_ = control.EnableFullDuplex()
					expectNext(t, req.Body, "start")
					defer func() { _ = control.SetReadDeadline(time.Now()) }()
					answer(w, req)
				})
				upload, uploader := io.Pipe()
				defer uploader.Close()
				go func() { _, _ = io.WriteString(uploader, "start") }()
				got := r.do(r.request(context.Background(), upload))
				r.expectEnding(ending)
				if ending == NoReply {
					expectOwnError(t, got, http.StatusBadGateway, NoReply)
				} else if body := readAll(t, got.body); got.status != http.StatusTooManyRequests || body != "slow down" {
					t.Errorf("got %d %q", got.status, body)
				}
			})
		})
	}
}

func TestAClientThatSendsEverythingFirstSeesItsRefusal(t *testing.T) {
	gone := serve(t, http.NotFoundHandler())
	r := newRig(t, gone.URL, Options{}, false)
	gone.Close()
	const size = 4 * drainBytes
	conn, replies := r.raw(fmt.Sprintf("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n", size))
	if _, err := conn.Write(make([]byte, size)); err != nil {
		t.Fatal(err)
	}
	expectNext(t, replies, "HTTP/1.1 503")
}

// interruptible is a client whose last byte comes just as the proxy interrupts the read.
type interruptible struct {
	http.ResponseWriter
	reading, interrupted chan bool
}

func (c interruptible) Read(p []byte) (int, error) {
	close(c.reading)
	<-c.interrupted
	time.Sleep(2 * waitedRead)
	return copy(p, "x"), io.EOF
}

func (c interruptible) SetReadDeadline(at time.Time) error {
	if at.Before(time.Now()) {
		close(c.interrupted)
	}
	return nil
}

func TestAnUploadThatEndsAsItsClientLeavesGivesNoNegativeDuration(t *testing.T) {
	r := newRig(t, serve(t, http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() })).URL, Options{Protocol: H2C}, false)
	client := interruptible{httptest.NewRecorder(), make(chan bool), make(chan bool)}
	ctx, leave := context.WithCancel(context.Background())
	go func() {
		<-client.reading
		leave()
	}()
	r.proxy.ServeHTTP(client, httptest.NewRequestWithContext(ctx, http.MethodPost, "/", client))
	r.expectEnding(ClientLeft)
}
