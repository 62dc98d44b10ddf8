package main

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

const (
	direct    = "direct"
	nginx     = "nginx"
	haproxy   = "haproxy"
	stock     = "stock"
	tokenpace = "tokenpace"
	// scraped is tokenpace with its default labels, scraped each second. Only the overhead part has it, and watched.
	scraped = "scraped"
	// watched is the worst case: it has many series too, and its status page is open.
	watched = "watched"
)

// stockCommand, as the first argument, makes this program the stock proxy.
const stockCommand = "serve-stock-proxy"

// target is what the client connects to.
type target struct {
	addr    string
	process *harness.Process // nil for direct
	sidecar *harness.Sidecar // only for tokenpace
}

const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events { worker_connections %[3]d; }
http {
	access_log off;
	client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
	upstream engine { server %[2]s; keepalive 64; }
	server {
		listen %[1]s backlog=4096;
		location / {
			proxy_pass http://engine;
			proxy_http_version 1.1;
			proxy_set_header Connection "";
			proxy_buffering off;
		}
	}
}
`

const haproxyConfig = `
global
	maxconn %[3]d
defaults
	mode http
	option http-no-delay
	timeout connect 10s
	timeout client 10m
	timeout server 10m
listen proxy
	bind %[1]s
	server engine %[2]s
`

// startTarget starts the named proxy in front of upstream, with room for that many streams.
func startTarget(t harness.T, o options, name, upstream string, streams int) target {
	addr, room := harness.FreeAddr(t), streams+100
	var command harness.Command
	switch name {
	case direct:
		return target{addr: upstream}
	case tokenpace, scraped, watched:
		args := slices.Concat([]string{"serve", "--upstream", upstream, "--web.enable-pprof"}, o.flags)
		if name == watched {
			args = append(args, watchedFlags...)
		}
		s := harness.StartSidecar(t, harness.Command{Args: args, Env: o.env})
		return target{strings.TrimPrefix(s.URL, "http://"), s.Process, s}
	case nginx:
		// nginx counts both sides of a stream, and closes idle connections as it nears the limit.
		config := harness.WriteFile(t, "nginx.conf", fmt.Sprintf(nginxConfig, addr, upstream, 3*room))
		command = harness.Command{Name: "nginx", Args: []string{"-e", "stderr", "-p", t.TempDir(), "-c", config}}
	case haproxy:
		config := harness.WriteFile(t, "haproxy.cfg", fmt.Sprintf(haproxyConfig, addr, upstream, room))
		command = harness.Command{Name: "haproxy", Args: []string{"-db", "-f", config}}
	case stock:
		self, err := os.Executable()
		harness.Check(t, err)
		command = harness.Command{Name: self, Args: []string{stockCommand, addr, upstream}}
	}
	process := harness.Start(t, command)
	process.AwaitOK("http://" + addr + "/health")
	return target{addr: addr, process: process}
}

// serveStock is the least that a Go program can do to proxy streams.
func serveStock(addr, upstream string) error {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: upstream})
	proxy.FlushInterval = -1
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}
	// Without this the server may close a request's body while the transport still reads it.
	return http.ListenAndServe(addr, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		proxy.ServeHTTP(w, r)
	}))
}
