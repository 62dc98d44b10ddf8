package measure

import "time"

const (
	// blockedAfter is how long writes to the client may hold up reading before
	// arrival times are in doubt. A write that does not block takes microseconds.
	blockedAfter = 50 * time.Millisecond
	// A read that took waitedAfter or longer found nothing waiting.
	waitedAfter = 250 * time.Microsecond
	// catchUpReads such reads show that a backlog is gone. One is not enough:
	// the backlog itself arrives in bursts as the network's window reopens.
	catchUpReads = 3
	// A read of backlogBytes may still be draining one.
	backlogBytes = 1024
)

// lag tells when the times of reads are not the times at which the server sent.
type lag struct {
	lastRead, lastSent time.Time
	writing            bool
	// busy is the time spent writing since a read last had to wait.
	busy time.Duration
	// readsOwed counts down to being caught up.
	readsOwed int
	disturbed bool
}

func (l *lag) behind() bool { return l.readsOwed > 0 }

func (l *lag) received(at time.Time, size int, late bool) {
	waited := at.Sub(l.lastSent) >= waitedAfter
	l.lastRead, l.writing = at, true
	switch {
	case late, l.behind() && size >= backlogBytes:
		l.fallBehind()
	case waited:
		l.busy, l.readsOwed = 0, max(l.readsOwed-1, 0)
	}
}

func (l *lag) sent(at time.Time) {
	l.lastSent, l.writing = at, false
	if l.busy += at.Sub(l.lastRead); l.busy >= blockedAfter {
		l.fallBehind()
	}
}

func (l *lag) fallBehind() { l.readsOwed, l.disturbed = catchUpReads, true }
