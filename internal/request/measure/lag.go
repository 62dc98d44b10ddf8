package measure

import "time"

const (
	// BlockedAfter is how long writes to the client may hold up reading before
	// arrival times are in doubt. A write that does not block takes microseconds.
	BlockedAfter = 50 * time.Millisecond
	// A read that took waitedAfter or longer found nothing waiting.
	waitedAfter = 250 * time.Microsecond
	// catchUpReads such reads show that a backlog is gone. One is not enough:
	// the backlog itself arrives in bursts as the network's window reopens.
	catchUpReads = 3
	// One read that waited for drainedAfter is enough, since no window stays shut so long.
	drainedAfter = 500 * time.Millisecond
	// A read of backlogBytes may still be draining one, if the stream's reads are usually far smaller.
	backlogBytes = 1024
)

// lag tells when the times of reads are not the times at which the server sent. Its times are since t0.
type lag struct {
	lastSent time.Duration
	// busy is the time spent writing since a read last had to wait.
	busy time.Duration
	// readsOwed counts down to being caught up.
	readsOwed int
	// usualSize is that of the latest read that had to wait, and was not behind.
	usualSize int
	disturbed bool
	// blocked says that the client held the stream up, which may have held up the server too.
	blocked bool
}

func (l *lag) behind() bool { return l.readsOwed > 0 }

func (l *lag) received(at time.Duration, size int, late bool) {
	waited := at - l.lastSent
	switch {
	case late:
		l.fallBehind()
	case waited >= drainedAfter:
		l.busy, l.readsOwed = 0, 0
	case l.behind() && size >= max(backlogBytes, 2*l.usualSize):
		l.fallBehind()
	case waited >= waitedAfter:
		l.busy, l.readsOwed = 0, max(l.readsOwed-1, 0)
		if !l.behind() {
			l.usualSize = size
		}
	}
}

func (l *lag) sent(arrived, at time.Duration) {
	l.lastSent = at
	l.busy += at - arrived
	if l.busy >= BlockedAfter {
		l.fallBehind()
		l.blocked = true
	}
}

func (l *lag) fallBehind() { l.readsOwed, l.disturbed = catchUpReads, true }
