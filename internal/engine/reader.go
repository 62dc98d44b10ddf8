package engine

import (
	"context"
	"crypto/tls"
	"net/url"
	"sync"
	"time"
)

const readTimeout = 5 * time.Second

// Reader scrapes the engine behind a sidecar, and keeps its latest gauges.
type Reader struct {
	scraper *Scraper

	mu     sync.Mutex
	health Health
}

// NewReader returns a reader of the page at u.
func NewReader(u *url.URL, tlsConfig *tls.Config) *Reader {
	return &Reader{
		scraper: NewScraper(u, NewTransport(tlsConfig), readTimeout),
		health:  Health{Instance: u.Host, Condition: Pending, Since: time.Now()},
	}
}

// Read scrapes the engine once. Only one goroutine may call it.
func (r *Reader) Read(ctx context.Context) (Gauges, error) {
	readings, err := r.scraper.Scrape(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.health.NoteFailure(time.Now(), err)
	} else {
		r.health.NoteReadings(time.Now(), readings)
	}
	return r.health.Gauges, err
}

// Health tells how the last reading went.
func (r *Reader) Health() Health {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.health
}
