package proxy

import (
	"net/http"
	"net/url"
	"strings"
)

// address points out at the upstream, and undoes what ReverseProxy changes on its own.
func (o *Options) address(in, out *http.Request) {
	out.URL = o.target(in)
	if out.Host = o.Host; o.KeepHost {
		out.Host = in.Host
	}
	for _, name := range [...]string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := in.Header[name]; ok {
			out.Header[name] = values
		}
	}
	// An offer of h2c is for this hop. Passed on, it would turn the connection into a tunnel.
	if strings.EqualFold(out.Header.Get("Upgrade"), "h2c") {
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}
	if user := o.Upstream.User; user != nil && out.Header.Get("Authorization") == "" {
		password, _ := user.Password()
		out.SetBasicAuth(user.Username(), password)
	}
	// The values of trailers arrive later, in the incoming request's map.
	out.Trailer = in.Trailer
}

// target keeps the path and the query exactly as the client wrote them, and never its host.
func (o *Options) target(in *http.Request) *url.URL {
	u := &url.URL{Scheme: o.Upstream.Scheme, Host: o.Upstream.Host, Path: in.URL.Path, ForceQuery: in.URL.ForceQuery}
	u.RawQuery = o.Upstream.RawQuery + in.URL.RawQuery
	if o.Upstream.RawQuery != "" && in.URL.RawQuery != "" {
		u.RawQuery = o.Upstream.RawQuery + "&" + in.URL.RawQuery
	}
	if in.URL.Path == "*" {
		return u
	}
	written, _, _ := strings.Cut(in.RequestURI, "?")
	if !strings.HasPrefix(written, "/") {
		written = in.URL.EscapedPath()
	}
	u.Path = strings.TrimSuffix(o.Upstream.Path, "/") + in.URL.Path
	u.RawPath = strings.TrimSuffix(o.Upstream.EscapedPath(), "/") + written
	// Opaque is sent as it is, unless it starts like a host.
	if u.EscapedPath() != u.RawPath && !strings.HasPrefix(u.RawPath, "//") {
		u.Opaque = u.RawPath
	}
	return u
}
