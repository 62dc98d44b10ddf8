package sidecar

import (
	"sync"

	"github.com/tokenpace/tokenpace/internal/request/measure"
)

const (
	// batchSize entries take about as long to measure as two take to forward. More save little, and delay the next token.
	batchSize = 16
	// batchBytes is the room for their data, and maxDeferred the largest piece that is copied there.
	batchBytes  = 6 << 10
	maxDeferred = 2 << 10
	// Past maxBacklog entries a stream waits for another's measuring, so that each adds at most one more.
	maxBacklog = 64 * batchSize
)

// backlog holds what has been forwarded but not yet measured. Between two tokens the
// processor's caches go cold, so that events measured in batches cost half as much as one by one.
//
// The pipeline needs its input in order of time: call catchUp before telling or asking it anything.
type backlog struct {
	// measuring is taken before mu, and before any exchange's lock.
	measuring sync.Mutex
	unused    sync.Pool

	mu          sync.Mutex
	first, last *batch
	waiting     int // entries
}

type batch struct {
	next          *batch
	length, bytes int
	entries       [batchSize]entry
	data          [batchBytes]byte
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
	if b.last == nil || b.last.length == batchSize || b.last.bytes+len(p) > batchBytes {
		b.extend()
	}
	last := b.last
	last.entries[last.length] = entry{e, copy(last.data[last.bytes:], p), timing}
	last.length, last.bytes, b.waiting = last.length+1, last.bytes+len(p), b.waiting+1
	return b.waiting
}

func (b *backlog) extend() {
	more, ok := b.unused.Get().(*batch)
	if !ok {
		more = new(batch)
	}
	if b.last == nil {
		b.first = more
	} else {
		b.last.next = more
	}
	b.last = more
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
	next := b.first
	b.first, b.last, b.waiting = nil, nil, 0
	b.mu.Unlock()
	for next != nil {
		taken := next
		taken.measure()
		next, taken.next, taken.length, taken.bytes = taken.next, nil, 0, 0
		clear(taken.entries[:])
		b.unused.Put(taken)
	}
}

func (b *batch) measure() {
	data := b.data[:]
	for _, entry := range b.entries[:b.length] {
		if entry.size == 0 {
			entry.exchange.arrive()
		} else {
			entry.exchange.read(data[:entry.size], entry.timing)
		}
		data = data[entry.size:]
	}
}
