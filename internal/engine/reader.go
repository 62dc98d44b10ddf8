package engine

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
)

const (
	readTimeout = 5 * time.Second
	// manyFalls of the counters in a short time are no restarts.
	manyFalls = 2
)

// Reader scrapes the engine behind a sidecar, and keeps its latest gauges.
type Reader struct {
	scraper  *Scraper
	follower Follower

	mu     sync.Mutex
	health Health
}

// NewReader returns a reader of the page at u.
func NewReader(u *url.URL, transport http.RoundTripper) *Reader {
	return &Reader{
		scraper: NewScraper(u, transport, readTimeout),
		health:  Health{Instance: u.Host, Condition: Pending, Since: time.Now()},
	}
}

// Read scrapes the engine once. Only one goroutine may call it.
func (r *Reader) Read(ctx context.Context) (*request.EngineReading, error) {
	readings, err := r.scraper.Scrape(ctx)
	now := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.health.NoteFailure(now, err)
		return nil, err
	}
	r.health.NoteReadings(now, readings)
	return r.follower.Next(now, readings), nil
}

// Jumps says whether the counters keep falling, as they do where several engines answer at one address.
func (r *Reader) Jumps() bool { return r.follower.falls >= manyFalls }

// Follower turns a page's readings into what a sidecar takes of them. The zero value has seen none.
type Follower struct {
	at   time.Time
	last []Reading
	// falls counts the recent readings in which a counter fell.
	falls float64
}

// Next takes the readings of a scrape, and keeps them until the next.
func (f *Follower) Next(at time.Time, readings []Reading) *request.EngineReading {
	// A gauge stands for no more than so many seconds, and a fall is kept in mind for about so many readings.
	const longest, fallMemory = 15, 30
	all := &request.EngineReading{}
	span := min(at.Sub(f.at).Seconds(), longest)
	progressed, fell := false, false
	f.falls *= 1 - 1.0/fallMemory
	for i := range readings {
		j := slices.IndexFunc(f.last, func(r Reading) bool { return r.Model == readings[i].Model })
		if j < 0 {
			continue
		}
		c := change{before: &f.last[j], now: &readings[i], span: span}
		if !c.compare() {
			fell = true
			continue
		}
		progressed = progressed || c.progressed()
		all = all.Join(new(c.costs()))
		all.Seconds = span
	}
	if fell {
		f.falls++
	}
	f.at, f.last = at, readings
	all.Name, all.At, all.Progressed = readings[0].Engine.Name, at, progressed
	all.Restarted = fell && f.falls < manyFalls
	all.Running, all.Waiting = request.Value(total(readings, Running)), total(readings, Waiting)
	return all
}

// Health tells how the last reading went.
func (r *Reader) Health() Health {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.health
}
