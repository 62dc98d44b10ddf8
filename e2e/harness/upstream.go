package harness

import (
	"net"
	"net/http"
	"strings"
	"sync/atomic"
)

// Upstream is a mock server that can be stopped and started again on its port.
type Upstream struct {
	// URL is http://Addr.
	URL, Addr string

	t        T
	handler  http.Handler
	options  []func(*http.Server)
	listener net.Listener
	server   *http.Server
	requests atomic.Int64
	active   atomic.Int64
}

// StartUpstream serves handler, which is often a Script, until the test ends.
func StartUpstream(t T, handler http.Handler, options ...func(*http.Server)) *Upstream {
	t.Helper()
	addr := FreeAddr(t)
	u := &Upstream{URL: "http://" + addr, Addr: addr, t: t, handler: handler, options: options}
	u.Restart()
	t.Cleanup(u.Stop)
	return u
}

// Stop closes the port and every connection, as a crash does.
func (u *Upstream) Stop() {
	_ = u.listener.Close() // the server may not have taken it yet
	_ = u.server.Close()
}

// Restart listens again after Stop.
func (u *Upstream) Restart() {
	u.t.Helper()
	listener, err := net.Listen("tcp", u.Addr)
	Check(u.t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The sidecar looks for a metrics page by itself. That is no request of a client's, and a script has no such page.
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/metrics") {
			u.servePage(w, r)
			return
		}
		u.requests.Add(1)
		u.active.Add(1)
		defer u.active.Add(-1)
		u.handler.ServeHTTP(w, r)
	})}
	for _, option := range u.options {
		option(server)
	}
	u.listener, u.server = listener, server
	go func() { _ = server.Serve(listener) }()
}

// Page serves a script as an engine's metrics page.
func Page(steps ...Step) http.Handler { return http.HandlerFunc(Script(steps).ServeHTTP) }

func (u *Upstream) servePage(w http.ResponseWriter, r *http.Request) {
	if _, scripted := u.handler.(Script); scripted {
		http.NotFound(w, r)
		return
	}
	u.handler.ServeHTTP(w, r)
}

// Requests counts the requests that have reached the handler.
func (u *Upstream) Requests() int { return int(u.requests.Load()) }

// AwaitActive waits until exactly n requests are in the handler.
func (u *Upstream) AwaitActive(n int) {
	u.t.Helper()
	Eventually(u.t, func() error {
		active := int(u.active.Load())
		return Want(active == n, "the upstream has %d requests in hand, want %d", active, n)
	})
}
