// Package budget keeps everything that grows with traffic within one limit on
// memory. As it fills, optional work is given up first, and then new requests
// are refused. Nothing is ever taken from a request that is under way.
package budget

import (
	"math"
	"sync"
	"time"
)

// Use is what memory is wanted for, and so what is given up without it.
type Use string

// The uses, in the order in which they are given up.
const (
	// ReadAhead is a wide HTTP/2 window for a reply.
	ReadAhead Use = "read_ahead"
	// RetryCopy is a request's body, kept in case its connection proves stale.
	RetryCopy Use = "retry_copy"
	// Edit is a request's body, held to change it.
	Edit Use = "edit"
	// CopyBuffer is a large buffer for a bulky reply.
	CopyBuffer Use = "copy_buffer"
	// LargeEvent is a buffer for measuring.
	LargeEvent     Use = "large_event"
	IdleConnection Use = "idle_connection"
	Request        Use = "request"
)

// Uses lists them all.
func Uses() []Use {
	return []Use{ReadAhead, RetryCopy, Edit, CopyBuffer, LargeEvent, IdleConnection, Request}
}

// ceiling is the share of the budget past which a use is refused.
func (u Use) ceiling() float64 {
	switch u {
	case ReadAhead:
		return 0.25 // a window cannot be taken back, and lasts as long as its stream
	case RetryCopy, Edit:
		return 0.5
	case CopyBuffer, LargeEvent:
		return 0.75
	case Request:
		return 0.95 // the rest is for the connections that are to be told so
	}
	return 1
}

const (
	// MinLimit is the least that a process can work in.
	MinLimit = 32 << 20
	// liveShare of the limit may be in use. The garbage collector needs the rest to work in.
	liveShare = 0.8
	// Vital requests may overdraw by this share, which the collector's part covers.
	vitalOverdraft = 0.1
)

// Budget is safe for concurrent use. A nil Budget has no limit. Sizes are in bytes.
type Budget struct {
	size   int64
	onShed func(Use)

	mu sync.Mutex
	// firm cannot be taken back, unlike retry copies, idle connections, and fresh ones that have yet to send a request.
	firm                int64
	copies, idle, fresh spares
	heap                heapWatch
	// unreported is what onShed is to be told once mu is free.
	unreported []Use
}

// New returns the budget of a process that must stay within limit, or nil if
// that is 0. onShed is told of each thing that is given up.
func New(limit int64, onShed func(Use)) *Budget {
	if limit <= 0 {
		return nil
	}
	return &Budget{size: int64(liveShare * float64(max(limit, MinLimit))), onShed: onShed}
}

func (b *Budget) unlock() {
	b.heap.peak = max(b.heap.peak, b.booked())
	shed := b.unreported
	b.unreported = nil
	b.mu.Unlock()
	for _, use := range shed {
		b.onShed(use)
	}
}

// Usage gives the part in use and the whole.
func (b *Budget) Usage() (used, size int64) {
	b.mu.Lock()
	defer b.unlock()
	return b.used(), b.size
}

func (b *Budget) booked() int64 { return b.firm + b.copies.size + b.idle.size + b.fresh.size }

func (b *Budget) used() int64 { return b.booked() + b.heap.unbooked }

func (b *Budget) room(use Use) int64 {
	return int64(use.ceiling()*float64(b.size)) - b.firm - b.heap.unbooked
}

// Take draws n bytes, or counts the use as given up.
func (b *Budget) Take(use Use, n int64) bool {
	if b == nil {
		return true
	}
	b.mu.Lock()
	defer b.unlock()
	if n > b.room(use) || !b.reclaim(n) {
		b.unreported = append(b.unreported, use)
		return false
	}
	b.firm += n
	return true
}

// TakeRequest is Take for a request. Where only connections that were just used are in
// the way, it waits until one has been idle long enough to be closed: they go first.
func (b *Budget) TakeRequest(n int64) bool {
	if b == nil {
		return true
	}
	deadline := time.Now().Add(newGrace)
	b.mu.Lock()
	defer b.unlock()
	for n <= b.room(Request) {
		if b.reclaim(n) {
			b.firm += n
			return true
		}
		if time.Now().After(deadline) {
			break
		}
		b.unlock()
		time.Sleep(acceptPoll)
		b.mu.Lock()
	}
	b.unreported = append(b.unreported, Request)
	return false
}

// TakeVital is Take for a request that must pass even when others are refused.
func (b *Budget) TakeVital(n int64) bool {
	if b == nil {
		return true
	}
	b.mu.Lock()
	defer b.unlock()
	b.reclaim(n)
	if b.used()+n > b.size+int64(vitalOverdraft*float64(b.size)) {
		b.unreported = append(b.unreported, Request)
		return false
	}
	b.firm += n
	return true
}

// TakeShare draws the first of sizes, which fall, that leaves room for many
// more of its kind, and returns its index. Any but the first counts as given
// up. If none fits, it returns len(sizes).
func (b *Budget) TakeShare(use Use, sizes []int64) (index int) {
	const many = 16
	if b == nil {
		return 0
	}
	b.mu.Lock()
	defer b.unlock()
	for ; index < len(sizes); index++ {
		if n := sizes[index]; many*n <= b.room(use) && b.reclaim(n) {
			b.firm += n
			break
		}
	}
	if index > 0 {
		b.unreported = append(b.unreported, use)
	}
	return index
}

// Give returns what was taken.
func (b *Budget) Give(n int64) {
	if b == nil || n == 0 {
		return
	}
	b.mu.Lock()
	defer b.unlock()
	b.firm -= n
}

// Account is what one request holds for one use, so that it can all be
// returned at the end. It is not safe for concurrent use.
type Account struct {
	Budget *Budget
	Use    Use
	held   int64
}

// Take draws n bytes, or counts the use as given up.
func (a *Account) Take(n int) bool {
	ok := a.Budget.Take(a.Use, int64(n))
	if ok {
		a.held += int64(n)
	}
	return ok
}

// Give returns n bytes, or all that is held if that is less.
func (a *Account) Give(n int) {
	given := min(int64(n), a.held)
	a.held -= given
	a.Budget.Give(given)
}

// Close returns all that is held.
func (a *Account) Close() { a.Give(math.MaxInt) }
