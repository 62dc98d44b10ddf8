package engine

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"
)

const (
	readTimeout = 5 * time.Second
	maxPage     = 32 << 20
)

// Reader scrapes one engine and keeps its latest figures.
type Reader struct {
	url    string
	client *http.Client

	mu          sync.Mutex
	up          bool
	latest      Reading
	preemptions *float64
}

// NewReader returns a reader of the page at u.
func NewReader(u *url.URL, tlsConfig *tls.Config) *Reader {
	return &Reader{url: u.String(), client: &http.Client{
		// An idle connection would hold one of llama.cpp's few HTTP threads.
		Transport:     &http.Transport{TLSClientConfig: tlsConfig.Clone(), DisableKeepAlives: true, DisableCompression: true},
		Timeout:       readTimeout,
		CheckRedirect: redirectWithinHost,
	}}
}

// redirectWithinHost follows the redirect from /metrics to /metrics/ that some engines send, and no other.
func redirectWithinHost(req *http.Request, via []*http.Request) error {
	if len(via) > 1 || req.URL.Host != via[0].URL.Host {
		return http.ErrUseLastResponse
	}
	return nil
}

// Read scrapes the engine once. Its errors never quote the URL, which may hold a credential.
func (r *Reader) Read(ctx context.Context) (Reading, error) {
	reading, err := r.fetch(ctx)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.up = err == nil; r.up {
		r.countPreemptions(reading)
		r.latest = reading
	}
	return reading, err
}

func (r *Reader) fetch(ctx context.Context) (Reading, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url, nil)
	if err != nil {
		return Reading{}, err
	}
	req.Header.Set("Accept", "text/plain")
	resp, err := r.client.Do(req)
	if err != nil {
		return Reading{}, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return Reading{}, fmt.Errorf("status %d", resp.StatusCode)
	}
	return Parse(io.LimitReader(resp.Body, maxPage))
}

func (r *Reader) countPreemptions(now Reading) {
	added := 0.0
	switch before := r.latest; {
	case now.Preempted == nil && now.Paused == nil:
		return
	case now.Preempted != nil && before.Preempted != nil:
		if added = *now.Preempted - *before.Preempted; added < 0 {
			added = *now.Preempted // the engine restarted
		}
	case now.Paused != nil && before.Paused != nil:
		added = max(*now.Paused-*before.Paused, 0)
	}
	if r.preemptions != nil {
		added += *r.preemptions
	}
	r.preemptions = &added
}

// Latest gives the last reading, which is empty unless up, and the preemptions since the first.
func (r *Reader) Latest() (reading Reading, preemptions *float64, up bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.up {
		reading = r.latest
	}
	return reading, r.preemptions, r.up
}
