package main

import (
	"bytes"
	"log"
	"log/slog"
	"sync/atomic"
	"time"
)

func routeStandardLog(logger *slog.Logger) {
	log.SetFlags(0)
	log.SetOutput(&standardLog{logger: logger})
}

const standardLogEvery = 30 * time.Second

// standardLog stands in for package log's output. Libraries quote traffic
// there, so it tells only that they wrote, and at most once in a while.
type standardLog struct {
	logger *slog.Logger
	last   atomic.Pointer[time.Time]
}

func (l *standardLog) Write(line []byte) (int, error) {
	if last := l.last.Load(); last != nil && time.Since(*last) < standardLogEvery {
		return len(line), nil
	}
	l.last.Store(new(time.Now()))
	if bytes.HasPrefix(line, []byte("Unsolicited response")) {
		l.logger.Warn("a server sent bytes past the end of its reply, which were dropped; its Content-Length may be too short")
	} else {
		l.logger.Warn("a library reported a problem; its text is left out, since it may quote traffic")
	}
	return len(line), nil
}
