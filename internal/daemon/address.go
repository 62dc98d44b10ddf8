package daemon

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// ParseURL reads http(s)://host[:port][/prefix], or a bare host:port. Its
// errors never quote the text, which may hold a credential.
func ParseURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	switch {
	case err != nil:
		return nil, errors.New("not a URL; want http(s)://host[:port][/prefix]")
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("the scheme must be http or https")
	case u.Hostname() == "":
		return nil, errors.New("no host; want http(s)://host[:port][/prefix]")
	}
	if _, port, _ := net.SplitHostPort(HostPort(u)); !isPort(port) {
		return nil, errors.New("the port must be from 1 to 65535")
	}
	return u, nil
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

// HostPort names a server without its credentials, path or query.
func HostPort(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Host
	case u.Scheme == "https":
		return net.JoinHostPort(u.Hostname(), "443")
	}
	return net.JoinHostPort(u.Hostname(), "80")
}

// Bind listens on the address that a flag gives. It gives nil for none.
func Bind(flag, address string) (net.Listener, error) {
	if address == "" {
		return nil, nil
	}
	if _, port, err := net.SplitHostPort(address); err != nil || port != "0" && !isPort(port) {
		return nil, BadOption(flag, fmt.Errorf("want host:port or :port, not %q", address))
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return listener, nil
}

// AddressOf is empty for no listener.
func AddressOf(listener net.Listener) string {
	if listener == nil {
		return ""
	}
	return listener.Addr().String()
}
