package verdict

// latch holds the answer of one test, with the times of its evidence. They are in seconds since the detector's epoch.
type latch struct {
	on bool
	// raisedAt is when it came on. The evidence began before that, and ended before it went off.
	raisedAt, began, ended float64
	// lost means that it went off because nothing could be seen any more, and not on a recovery.
	lost bool
}

// raise turns the latch on, unless it is.
func (l *latch) raise(now, began float64) {
	if !l.on {
		*l = latch{on: true, raisedAt: now, began: began}
	}
}

// release turns it off, on evidence that the trouble ended at a time.
func (l *latch) release(ended float64) {
	if l.on {
		l.on, l.ended = false, ended
	}
}

// lose turns it off for want of any evidence since a time.
func (l *latch) lose(lastSeen float64) {
	if l.on {
		l.on, l.ended, l.lost = false, lastSeen, true
	}
}

// resume turns it on again for a trouble that was lost, and turns out to have gone on.
func (l *latch) resume() { l.on, l.lost = true, false }

// lasted says whether it has been on for some seconds.
func (l *latch) lasted(now, seconds float64) bool { return l.on && now-l.raisedAt >= seconds }
