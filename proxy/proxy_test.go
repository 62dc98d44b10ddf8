package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestWhatGoesInComesOut(t *testing.T) {
	inEveryProtocol(t, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		r := start(func(w http.ResponseWriter, req *http.Request) {
			body, _ := io.ReadAll(req.Body)
			var status, pieces int
			_, _ = fmt.Sscan(req.Header.Get("Shape"), &status, &pieces)
			w.Header().Set("Content-Encoding", "gzip")
			w.WriteHeader(status)
			for piece := range slices.Chunk(body, len(body)/pieces+1) {
				flush(w, string(piece))
			}
		})
		rapid.Check(t, func(rt *rapid.T) {
			body := bytes.Repeat(rapid.SliceOf(rapid.Byte()).Draw(rt, "bytes"), rapid.IntRange(1, 5000).Draw(rt, "times"))
			status := rapid.SampledFrom([]int{200, 400, 429, 503}).Draw(rt, "status")
			req := r.request(context.Background(), bytes.NewReader(body))
			req.Method = rapid.SampledFrom([]string{"POST", "PUT", "DELETE", "GET", "PROPFIND"}).Draw(rt, "method")
			req.Header.Set("Shape", fmt.Sprint(status, rapid.IntRange(1, 9).Draw(rt, "pieces")))
			got := r.do(req)
			if reply := readAll(t, got.body); got.status != status || reply != string(body) || got.header.Get(ErrorHeader) != "" {
				rt.Fatalf("status %d, %d of %d bytes", got.status, len(reply), len(body))
			}
			if s := r.expectEnding(Complete); !bytes.Equal(s.request.Bytes(), body) || !bytes.Equal(s.reply.Bytes(), body) {
				rt.Fatalf("the observer saw %d and %d of %d bytes", s.request.Len(), s.reply.Len(), len(body))
			}
		})
	})
}

func TestTheRequestLineIsKept(t *testing.T) {
	lines := make(chan string, 1)
	upstream := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) { lines <- req.Method + " " + req.RequestURI }))
	plain := newRig(t, upstream.URL, Options{}, false)
	prefixed := newRig(t, upstream.URL+"/pre%20fix/?key=1", Options{}, false)
	for _, c := range []struct {
		rig        *rig
		sent, want string
	}{
		{plain, "GET /a//b/../c%2Fd?x=1;y=%zz&&", ""},
		{plain, "GET //double", ""},
		{plain, "GET /odd|{chars}^?", ""},
		{plain, "GET /metrics", ""},
		{plain, "OPTIONS *", ""},
		{plain, "GET http://elsewhere.invalid/path?q", "GET /path?q"},
		{prefixed, "GET /v1/models?a=b", "GET /pre%20fix/v1/models?key=1&a=b"},
	} {
		if c.want == "" {
			c.want = c.sent
		}
		c.rig.raw(c.sent + " HTTP/1.1\r\nHost: elsewhere.invalid\r\n\r\n")
		if got := await(t, lines); got != c.want {
			t.Errorf("%q arrived as %q, want %q", c.sent, got, c.want)
		}
	}
}

func TestNoHeaderIsAddedOrLost(t *testing.T) {
	headers := make(chan http.Header, 1)
	r := before(t, func(w http.ResponseWriter, req *http.Request) {
		headers <- req.Header
		maps.Copy(w.Header(), http.Header{"Content-Type": nil, "Date": nil, "Set-Cookie": {"a", "b"}})
		_, _ = io.WriteString(w, "<html>")
	})
	_, replies := r.raw("GET / HTTP/1.1\r\nHost: h\r\nX-Forwarded-For: 192.0.2.1\r\nForwarded: for=x\r\nX-Twice: 1\r\nX-Twice: 2\r\n" +
		"Connection: X-Hop, Upgrade\r\nX-Hop: 1\r\nUpgrade: h2c\r\n\r\n")
	want := http.Header{"X-Forwarded-For": {"192.0.2.1"}, "Forwarded": {"for=x"}, "X-Twice": {"1", "2"}}
	if got := await(t, headers); !reflect.DeepEqual(got, want) {
		t.Errorf("the upstream got %v, want %v", got, want)
	}
	expectNext(t, replies, "HTTP/1.1 200 OK\r\nContent-Length: 6\r\nSet-Cookie: a\r\nSet-Cookie: b\r\n\r\n<html>")
}

func TestHostAndCredentials(t *testing.T) {
	upstream := serve(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		user, _, _ := req.BasicAuth()
		_, _ = io.WriteString(w, req.Host+" "+user)
	}))
	own := upstream.Listener.Addr().String()
	for want, options := range map[string]Options{own + " me": {}, "client me": {KeepHost: true}, "named me": {Host: "named"}} {
		r := newRig(t, "http://me:pw@"+own, options, false)
		req := r.request(context.Background(), nil)
		req.Host = "client"
		if got := readAll(t, r.do(req).body); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestEachReadIsFlushedAtOnce(t *testing.T) {
	inEveryProtocol(t, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		for _, header := range []http.Header{
			{"Content-Type": {"text/event-stream; charset=utf-8"}},
			{"Content-Type": {"application/x-ndjson"}},
			{"Content-Type": {"application/json"}, "Content-Length": {"6"}},
		} {
			received := make(chan bool)
			r := start(func(w http.ResponseWriter, _ *http.Request) {
				maps.Copy(w.Header(), header)
				for _, piece := range []string{"", "one", "two"} {
					flush(w, piece)
					<-received
				}
			})
			got := r.post("{}")
			for _, piece := range []string{"", "one", "two"} {
				expectNext(t, got.body, piece)
				received <- true
			}
			r.expectEnding(Complete)
		}
	})
}

func TestTrailersPassBothWays(t *testing.T) {
	inEveryProtocol(t, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		r := start(func(w http.ResponseWriter, req *http.Request) {
			_, _ = io.Copy(io.Discard, req.Body)
			w.Header().Set("Trailer", "Announced")
			flush(w, "body")
			w.Header().Set("Announced", req.Trailer.Get("Sum"))
			w.Header().Set(http.TrailerPrefix+"Surprise", "yes")
		})
		req := r.request(context.Background(), io.MultiReader(strings.NewReader("upload")))
		req.Trailer = http.Header{"Sum": {"42"}}
		got := r.do(req)
		readAll(t, got.body)
		if want := (http.Header{"Announced": {"42"}, "Surprise": {"yes"}}); !reflect.DeepEqual(got.trailer(), want) {
			t.Errorf("trailer = %v, want %v", got.trailer(), want)
		}
	})
}

func TestInformationalRepliesPass(t *testing.T) {
	inEveryProtocol(t, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		r := start(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Link", "</x>")
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusCreated)
		})
		hints := make(chan string, 1)
		ctx := httptrace.WithClientTrace(context.Background(), &httptrace.ClientTrace{Got1xxResponse: func(code int, header textproto.MIMEHeader) error {
			hints <- fmt.Sprint(code, " ", header.Get("Link"))
			return nil
		}})
		status := r.do(r.request(ctx, nil)).status
		if hint, s := await(t, hints), r.expectEnding(Complete); hint != "103 </x>" || status != 201 || s.result.Status != 201 {
			t.Errorf("hint %q, status %d, observed %d", hint, status, s.result.Status)
		}
	})
}

func TestAnHTTP10ClientGetsOnlyTheFinalReply(t *testing.T) {
	r := before(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.WriteHeader(http.StatusCreated)
	})
	_, replies := r.raw("GET / HTTP/1.0\r\n\r\n")
	expectNext(t, replies, "HTTP/1.0 201")
}

func TestRepliesWithoutABodyKeepTheirShape(t *testing.T) {
	inEveryProtocol(t, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		r := start(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Keep-Alive", "timeout=5")
			if req.Method == http.MethodHead {
				w.Header().Set("Content-Length", "42")
			} else {
				w.WriteHeader(http.StatusNoContent)
			}
		})
		for method, length := range map[string]string{http.MethodHead: "42", http.MethodDelete: ""} {
			req := r.request(context.Background(), nil)
			req.Method = method
			if got := r.do(req); got.header.Get("Content-Length") != length || got.header.Get("Keep-Alive") != "" || readAll(t, got.body) != "" {
				t.Errorf("%s: %d %v", method, got.status, got.header)
			}
			r.expectEnding(Complete)
		}
	})
}

func TestExpectContinue(t *testing.T) {
	r := before(t, func(w http.ResponseWriter, req *http.Request) { flush(w, readAll(t, req.Body)) })
	conn, replies := r.raw("POST / HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n")
	expectNext(t, replies, "HTTP/1.1 100 Continue\r\n\r\n")
	_, _ = io.WriteString(conn, "ping")
	if s := r.expectEnding(Complete); s.reply.String() != "ping" {
		t.Errorf("reply = %q", s.reply.String())
	}
}

func TestUpgradesBecomeATunnel(t *testing.T) {
	upstream := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, buffered)
		_, _ = io.WriteString(conn, "bye")
	}))
	for _, protocol := range []Protocol{Auto, H2C} {
		r := newRig(t, upstream.URL, Options{Protocol: protocol}, false)
		conn, replies := r.raw("GET /ws HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		expectNext(t, replies, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.WriteString(conn, "\x81\x00")
		expectNext(t, replies, "\x81\x00")
		_ = conn.CloseWrite()
		expectNext(t, replies, "bye")
		r.expectEnding(Complete)
	}
}

func TestAReplyCanStartBeforeTheUploadEnds(t *testing.T) {
	inEveryProtocol(t, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		r := start(func(w http.ResponseWriter, req *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			flush(w, "early ")
			flush(w, readAll(t, req.Body))
		})
		upload, uploader := io.Pipe()
		go func() { _, _ = io.WriteString(uploader, "slow ") }()
		got := r.do(r.request(context.Background(), upload))
		expectNext(t, got.body, "early ")
		_, _ = io.WriteString(uploader, "body")
		_ = uploader.Close()
		if rest := readAll(t, got.body); rest != "slow body" {
			t.Errorf("the upstream read %q", rest)
		}
		r.expectEnding(Complete)
	})
}

func TestAReplyCanEndBeforeTheUploadDoes(t *testing.T) {
	r := before(t, func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		w.Header().Set("Connection", "close")
		http.Error(w, "too large", http.StatusRequestEntityTooLarge)
	})
	_, replies := r.raw("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 100000\r\n\r\nonly the start")
	if got := readAll(t, replies); !strings.HasPrefix(got, "HTTP/1.1 413") || !strings.HasSuffix(got, "too large\n") {
		t.Errorf("got %q", got)
	}
	r.expectEnding(Complete)
}

func TestTLSUpstream(t *testing.T) {
	upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { flush(w, req.Proto) }))
	upstream.EnableHTTP2 = true
	upstream.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	upstream.StartTLS()
	defer upstream.Close()
	roots := x509.NewCertPool()
	roots.AddCert(upstream.Certificate())
	for protocol, want := range map[Protocol]string{Auto: "HTTP/2.0", HTTP1: "HTTP/1.1"} {
		r := newRig(t, upstream.URL, Options{Protocol: protocol, TLS: &tls.Config{RootCAs: roots}}, false)
		if got := readAll(t, r.post("{}").body); got != want || r.expectEnding(Complete).result.RoundTrip <= 0 {
			t.Errorf("%s: spoke %q, want %q and a round trip", protocol, got, want)
		}
	}
	got := newRig(t, upstream.URL, Options{}, false).post("{}")
	if body := readAll(t, got.body); got.status != http.StatusServiceUnavailable || !strings.Contains(body, "certificate") {
		t.Errorf("an unknown CA gave %d %s", got.status, body)
	}
}
