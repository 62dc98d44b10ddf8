package proxy

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// stallGuard drops a client that blocks one read or write for too long. A
// plain deadline would not do: under HTTP/2 it also fires while the upstream is the silent one.
type stallGuard struct {
	reading, writing blockage

	mu    sync.Mutex
	timer *time.Timer // nil once stopped
}

// blockage holds 1 more than the time into the call at which an operation began, or 0 between operations.
type blockage struct{ since atomic.Int64 }

func (b *blockage) begin(elapsed time.Duration) { b.since.Store(int64(elapsed) + 1) }

func (b *blockage) end() { b.since.Store(0) }

func (b *blockage) blocked() bool { return b.since.Load() != 0 }

func (b *blockage) length(elapsed time.Duration) time.Duration {
	if since := b.since.Load(); since != 0 {
		return elapsed - time.Duration(since-1)
	}
	return 0
}

func (g *stallGuard) watch(control *http.ResponseController, limit time.Duration, arrived time.Time) {
	if limit <= 0 {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.timer = time.AfterFunc(limit, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.timer == nil {
			return
		}
		elapsed := time.Since(arrived)
		if blocked := max(g.reading.length(elapsed), g.writing.length(elapsed)); blocked < limit {
			g.timer.Reset(limit - blocked)
			return
		}
		_ = control.SetReadDeadline(arrived)
		_ = control.SetWriteDeadline(arrived)
	})
}

func (g *stallGuard) stop() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.timer != nil {
		g.timer.Stop()
		g.timer = nil
	}
}
