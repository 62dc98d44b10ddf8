package sidecar

import (
	"sync"

	"github.com/tokenpace/tokenpace/internal/measure"
)

const (
	// batchSize entries take about as long to measure as two take to forward. More save little, and delay the next token.
	batchSize = 16
	// Past maxBacklog a stream waits for another's measuring, so that each adds at most one more entry.
	maxBacklog = 8 * batchSize
	// maxDeferred is the largest piece that is copied into the backlog.
	maxDeferred = 2 << 10
)

// backlog holds what has been forwarded but not yet measured. Between two tokens the
// processor's caches go cold, so that events measured in batches cost half as much as one by one.
//
// The pipeline needs its input in order of time: call catchUp before telling or asking it anything.
type backlog struct {
	// measuring is taken before mu, and before any exchange's lock.
	measuring sync.Mutex
	taken     batch

	mu   sync.Mutex
	open batch
}

type batch struct {
	entries []entry
	data    []byte
}

// entry is a piece of a reply, or with no size the start of a request.
type entry struct {
	exchange *exchange
	size     int
	timing   measure.Timing
}

// add copies p, and says how many entries are waiting.
func (b *backlog) add(e *exchange, p []byte, timing measure.Timing) (waiting int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open.entries, b.open.data = append(b.open.entries, entry{e, len(p), timing}), append(b.open.data, p...)
	return len(b.open.entries)
}

// addStart never measures, since the reply may be about to come.
func (b *backlog) addStart(e *exchange) { b.add(e, nil, measure.Timing{}) }

// addPiece measures a batch once there is one.
func (b *backlog) addPiece(e *exchange, p []byte, timing measure.Timing) {
	switch waiting := b.add(e, p, timing); {
	case waiting >= maxBacklog:
		b.catchUp()
	case waiting >= batchSize && b.measuring.TryLock():
		defer b.measuring.Unlock()
		b.measure()
	}
}

// catchUp returns once everything that was added before it has been measured.
func (b *backlog) catchUp() {
	b.measuring.Lock()
	defer b.measuring.Unlock()
	b.measure()
}

func (b *backlog) measure() {
	b.mu.Lock()
	b.open, b.taken = b.taken, b.open
	b.mu.Unlock()
	data := b.taken.data
	for _, entry := range b.taken.entries {
		if entry.size == 0 {
			entry.exchange.arrive()
		} else {
			entry.exchange.read(data[:entry.size], entry.timing)
		}
		data = data[entry.size:]
	}
	clear(b.taken.entries)
	if b.taken = (batch{b.taken.entries[:0], b.taken.data[:0]}); cap(b.taken.entries) > 2*maxBacklog {
		b.taken = batch{} // a surge must not keep its memory
	}
}
