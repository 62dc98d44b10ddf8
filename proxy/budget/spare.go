package budget

import (
	"container/list"
	"time"
)

// Spare is memory that its holder can do without. It is taken back, oldest
// first, when something else needs the room.
type Spare struct {
	// Drop lets go of the memory. It runs under the budget's lock, so it must not block or call the budget.
	Drop func()

	size    int64
	since   time.Time
	element *list.Element // nil while nothing is held
}

// KeepCopy adds n bytes to a retry copy, or counts it as given up.
func (b *Budget) KeepCopy(s *Spare, n int64) bool {
	if b == nil {
		return true
	}
	b.mu.Lock()
	defer b.unlock()
	if b.copies.size+n > b.room(RetryCopy) || !b.reclaim(n) {
		b.unreported = append(b.unreported, RetryCopy)
		return false
	}
	b.copies.keep(s, n)
	return true
}

// ReleaseCopy returns all that a retry copy holds, if anything.
func (b *Budget) ReleaseCopy(s *Spare) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.unlock()
	b.copies.release(s)
}

// spares holds each *Spare of one use, oldest first.
type spares struct {
	list.List
	size int64
}

func (l *spares) keep(s *Spare, n int64) {
	if s.element == nil {
		s.element, s.since = l.PushBack(s), time.Now()
	}
	s.size += n
	l.size += n
}

func (l *spares) release(s *Spare) {
	if s.element != nil {
		l.Remove(s.element)
		l.size -= s.size
		s.element, s.size = nil, 0
	}
}

// reclaim drops spares until n more bytes fit, and says whether they do.
func (b *Budget) reclaim(n int64) bool {
	for b.used()+n > b.size {
		if !b.dropOldest(&b.copies, RetryCopy, 0) && !b.dropOldest(&b.idle, IdleConnection, idleGrace) &&
			!b.dropOldest(&b.fresh, IdleConnection, newGrace) {
			return false
		}
	}
	return true
}

func (b *Budget) dropOldest(from *spares, use Use, minAge time.Duration) bool {
	if from.Len() == 0 {
		return false
	}
	s := from.Front().Value.(*Spare)
	if time.Since(s.since) < minAge {
		return false
	}
	from.release(s)
	s.Drop()
	b.unreported = append(b.unreported, use)
	return true
}
