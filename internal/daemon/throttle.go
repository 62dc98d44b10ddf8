package daemon

import (
	"log"
	"log/slog"
	"strings"
	"sync"
	"time"
)

const warnEvery = 30 * time.Second

// throttle logs each message at most once in a while, so that a fault which
// hits every request does not flood the log.
type throttle struct {
	logger *slog.Logger

	mu      sync.Mutex
	last    map[string]time.Time
	skipped map[string]int
}

func newThrottle(logger *slog.Logger) *throttle {
	return &throttle{logger: logger, last: map[string]time.Time{}, skipped: map[string]int{}}
}

// Warn logs a message, which must be a constant, at most once in a while.
func (d *Daemon) Warn(message string, args ...any) {
	t := d.warnings
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.last[message]) < warnEvery {
		t.skipped[message]++
		return
	}
	if skipped := t.skipped[message]; skipped > 0 {
		args = append(args, "repeats", skipped)
	}
	t.last[message], t.skipped[message] = time.Now(), 0
	t.logger.Warn(message, args...)
}

// ErrorLog serves an http.Server's ErrorLog.
func (d *Daemon) ErrorLog(message string) *log.Logger {
	return log.New(serverErrors{d, message}, "", 0)
}

type serverErrors struct {
	daemon  *Daemon
	message string
}

// Write keeps a line only up to its first quote, where net/http starts to cite a client's bytes.
func (s serverErrors) Write(line []byte) (int, error) {
	cause, _, _ := strings.Cut(string(line), `"`)
	s.daemon.Warn(s.message, "cause", strings.TrimSpace(cause))
	return len(line), nil
}
