package main

import (
	"sync"
	"time"
)

// longest keeps the greatest of the durations that it is told.
type longest struct {
	mu    sync.Mutex
	value time.Duration
}

func (l *longest) note(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.value = max(l.value, d)
}

// take returns it and starts afresh.
func (l *longest) take() (d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	d, l.value = l.value, 0
	return d
}

// watchOwnScheduling notes for ever how late this process wakes.
func (l *longest) watchOwnScheduling() {
	const nap = 50 * time.Millisecond
	for last := time.Now(); ; {
		time.Sleep(nap)
		now := time.Now()
		l.note(now.Sub(last) - nap)
		last = now
	}
}
