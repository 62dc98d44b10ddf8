package engine

import (
	"context"
	"crypto/tls"
	"math"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
)

const readTimeout = 5 * time.Second

// Reader scrapes the engine behind a sidecar, and keeps its latest gauges.
type Reader struct {
	scraper *Scraper
	last    []Reading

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
func (r *Reader) Read(ctx context.Context) (request.Gauges, error) {
	readings, err := r.scraper.Scrape(ctx)
	now := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.health.NoteFailure(now, err)
		return request.Gauges{}, err
	}
	r.health.NoteReadings(now, readings)
	// An engine without a waiting gauge must not read as one with no queue.
	gauges := request.Gauges{At: now, Running: *r.health.Running, Waiting: math.NaN(), Progressed: progressed(r.last, readings)}
	if waiting := total(readings, Waiting); waiting != nil {
		gauges.Waiting = *waiting
	}
	r.last = readings
	return gauges, nil
}

// progressed says whether any model has made progress between two scrapes.
func progressed(before, now []Reading) bool {
	for i := range now {
		if j := slices.IndexFunc(before, func(r Reading) bool { return r.Model == now[i].Model }); j >= 0 {
			c := change{before: &before[j], now: &now[i]}
			if c.compare() && c.progressed() {
				return true
			}
		}
	}
	return false
}

// Health tells how the last reading went.
func (r *Reader) Health() Health {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.health
}
