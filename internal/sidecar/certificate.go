package sidecar

import (
	"crypto/tls"
	"os"
	"sync"
	"time"
)

// ServingCertificate gives a TLS configuration that follows its files, since
// restarting a pod for a renewed certificate would reload its model.
func ServingCertificate(certFile, keyFile string) (*tls.Config, error) {
	c := &certificate{certFile: certFile, keyFile: keyFile}
	if err := c.refresh(); err != nil {
		return nil, err
	}
	return &tls.Config{GetCertificate: c.get}, nil
}

type certificate struct {
	certFile, keyFile string

	mu       sync.Mutex
	current  *tls.Certificate
	modified time.Time
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Halfway through a renewal the two files do not match; the old pair serves until they do.
	_ = c.refresh()
	return c.current, nil
}

func (c *certificate) refresh() error {
	info, err := os.Stat(c.certFile)
	if err != nil || c.current != nil && info.ModTime().Equal(c.modified) {
		return err
	}
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err == nil {
		c.current, c.modified = &pair, info.ModTime()
	}
	return err
}
