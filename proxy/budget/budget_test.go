package budget

import (
	"slices"
	"sync"
	"testing"
)

const testLimit = 100 << 20

// ledger is a budget that remembers what it gave up.
type ledger struct {
	*Budget
	mu   sync.Mutex
	shed []Use
}

func newLedger() *ledger {
	l := &ledger{}
	l.Budget = New(testLimit, func(use Use) {
		l.Usage() // the lock must be free here
		l.mu.Lock()
		defer l.mu.Unlock()
		l.shed = append(l.shed, use)
	})
	return l
}

func (l *ledger) count(use Use) (n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, shed := range l.shed {
		if shed == use {
			n++
		}
	}
	return n
}

func (l *ledger) inUse() int64 {
	used, _ := l.Usage()
	return used
}

func TestOptionalWorkIsGivenUpBeforeRequests(t *testing.T) {
	const step = 1 << 20
	b := newLedger()
	wanted := []Use{ReadAhead, Edit, LargeEvent, Request}
	for b.Take(Request, step) {
		wanted = slices.DeleteFunc(wanted, func(use Use) bool {
			ok := use == Request || b.Take(use, step)
			if ok && use != Request {
				b.Give(step)
			}
			return !ok
		})
	}
	if want := []Use{ReadAhead, Edit, LargeEvent, Request}; !slices.Equal(b.shed, want) {
		t.Errorf("gave up %v, want %v", b.shed, want)
	}
	vital := 0
	for ; b.TakeVital(step); vital++ {
	}
	if vital == 0 || b.inUse() > testLimit {
		t.Errorf("%d vital requests passed, and %d bytes are in use", vital, b.inUse())
	}
}

func TestRetryCopiesAreTakenBackOldestFirst(t *testing.T) {
	b := newLedger()
	var dropped []int
	copies := make([]Spare, 5)
	for i := range copies {
		copies[i].Drop = func() { dropped = append(dropped, i) }
		if kept := b.KeepCopy(&copies[i], b.size/8); kept != (i < 4) {
			t.Errorf("copy %d was kept: %v", i, kept)
		}
	}
	if !b.Take(Request, b.size*3/4) || !slices.Equal(dropped, []int{0, 1}) || b.count(RetryCopy) != 3 {
		t.Errorf("dropped %v, and counted %v", dropped, b.shed)
	}
	for i := range copies {
		b.ReleaseCopy(&copies[i])
	}
	if b.inUse() != b.size*3/4 {
		t.Errorf("%d bytes are in use", b.inUse())
	}
}

func TestAnAccountReturnsExactlyWhatItHolds(t *testing.T) {
	b := newLedger()
	b.Take(Request, 100)
	account := Account{Budget: b.Budget, Use: LargeEvent}
	if !account.Take(10) || account.Take(testLimit) {
		t.Error("the wrong draw was granted")
	}
	account.Give(4)
	account.Close()
	account.Give(4)
	if b.inUse() != 100 {
		t.Errorf("%d bytes are in use, want 100", b.inUse())
	}
}

func TestMemoryThatNobodyBookedLeavesLessForTraffic(t *testing.T) {
	const mib = 1 << 20
	b := newLedger()
	b.Take(Request, 40*mib)
	b.Give(40 * mib)
	for cycle, step := range []struct{ live, want int64 }{
		{45, 5}, {45, 5}, // a burst that has ended, whose buffers linger in pools
		{30, 30}, {900, 60}, {2, 2},
	} {
		b.reconcile(uint64(cycle+1), step.live*mib)
		if b.inUse() != step.want*mib {
			t.Errorf("cycle %d: %d MiB in use, want %d", cycle+1, b.inUse()/mib, step.want)
		}
		if b.Take(Edit, 20*mib) != (step.want <= 20) {
			t.Errorf("cycle %d: an edit was granted or refused wrongly", cycle+1)
		} else if step.want <= 20 {
			b.Give(20 * mib)
			b.heap.peak = 0
		}
	}
}
