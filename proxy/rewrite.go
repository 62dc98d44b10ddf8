package proxy

import (
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// rewrite gives the request for the upstream, without its body.
func (o *Options) rewrite(in *http.Request) *http.Request {
	// The copy shares the map of trailers, whose values arrive later.
	out := in.WithContext(in.Context())
	out.URL = o.target(in)
	out.Header = in.Header.Clone()
	out.Body = nil
	out.GetBody = nil
	out.Close = false
	if out.Header == nil {
		out.Header = http.Header{}
	}
	if !o.KeepHost {
		out.Host = o.Host
	}
	removeHopHeaders(out.Header)
	if httpguts.HeaderValuesContainsToken(in.Header["Te"], "trailers") {
		out.Header.Set("Te", "trailers")
	}
	// An offer of h2c is for this hop. Passed on, it would turn the connection into a tunnel.
	to := in.Header.Get("Upgrade")
	if to != "" && !strings.EqualFold(to, "h2c") && httpguts.HeaderValuesContainsToken(in.Header["Connection"], "Upgrade") {
		out.Header.Set("Connection", "Upgrade")
		out.Header.Set("Upgrade", to)
	}
	if out.Header["User-Agent"] == nil {
		out.Header.Set("User-Agent", "") // or net/http would send its own
	}
	if user := o.Upstream.User; user != nil && out.Header.Get("Authorization") == "" {
		password, _ := user.Password()
		out.SetBasicAuth(user.Username(), password)
	}
	return out
}

// removeHopHeaders removes what is meant for one connection only (RFC 9110, section 7.6.1).
func removeHopHeaders(header http.Header) {
	for _, value := range header["Connection"] {
		for name := range strings.SplitSeq(value, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range [...]string{
		"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
		"Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
	} {
		delete(header, name)
	}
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
