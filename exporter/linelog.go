package exporter

import (
	"bytes"
	"context"
	"io"
	"os"
	"sync"
)

// maxBacklog bounds the memory for lines that an output has not taken yet.
const maxBacklog = 8 << 20

// LineLog writes lines in the background, so that a full disk or a blocked
// pipe never holds up its callers. It carries the request log and the sidecar's own.
type LineLog struct {
	path   string
	onLoss func(lines int, cause error)
	wake   chan struct{}
	done   chan struct{}

	mu      sync.Mutex
	backlog []byte
	reopen  bool
	closed  bool

	// Only the background goroutine uses these.
	out  io.Writer
	file *os.File
	torn bool // the output ends in part of a line
}

// NewLineLog writes to out. It calls onLoss, from any goroutine, for lines
// that were dropped (with a nil cause) or could not be written.
func NewLineLog(out io.Writer, onLoss func(lines int, cause error)) *LineLog {
	l := &LineLog{out: out, onLoss: onLoss}
	l.start()
	return l
}

// OpenLineLog is like NewLineLog, but appends to a file.
func OpenLineLog(path string, onLoss func(lines int, cause error)) (*LineLog, error) {
	l := &LineLog{path: path, onLoss: onLoss}
	if err := l.open(); err != nil {
		return nil, err
	}
	l.start()
	return l, nil
}

func (l *LineLog) start() {
	l.wake, l.done = make(chan struct{}, 1), make(chan struct{})
	go l.run()
}

func (l *LineLog) open() error {
	// Opening for reading too shows a torn end, and does not wait for a named pipe's reader.
	file, err := os.OpenFile(l.path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o644)
	if os.IsPermission(err) {
		file, err = os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	}
	if err != nil {
		return err
	}
	if l.file != nil {
		_ = l.file.Close()
	}
	l.file, l.out, l.torn = file, file, false
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		last := []byte{'\n'}
		_, _ = file.ReadAt(last, info.Size()-1)
		l.torn = last[0] != '\n'
	}
	return nil
}

// Write takes one line, with its newline. It never blocks or fails.
func (l *LineLog) Write(line []byte) (int, error) {
	taken := false
	l.update(func() {
		taken = !l.closed && len(l.backlog) < maxBacklog
		if taken {
			l.backlog = append(l.backlog, line...)
		}
	})
	if !taken {
		l.onLoss(1, nil)
	}
	return len(line), nil
}

// Reopen starts a new file after the old one has been moved away. If that
// fails, onLoss is told with 0 lines, and the old file stays in use.
func (l *LineLog) Reopen() { l.update(func() { l.reopen = l.path != "" }) }

// Close writes what is left, unless ctx ends first.
func (l *LineLog) Close(ctx context.Context) error {
	l.update(func() { l.closed = true })
	select {
	case <-l.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *LineLog) update(change func()) {
	l.mu.Lock()
	change()
	l.mu.Unlock()
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *LineLog) run() {
	defer close(l.done)
	for closed := false; !closed; {
		<-l.wake
		l.mu.Lock()
		lines, reopen := l.backlog, l.reopen
		l.backlog, l.reopen, closed = nil, false, l.closed
		l.mu.Unlock()
		if reopen {
			if err := l.open(); err != nil {
				l.onLoss(0, err)
			}
		}
		l.flush(lines)
	}
	if l.file != nil {
		_ = l.file.Close()
	}
}

func (l *LineLog) flush(lines []byte) {
	if len(lines) == 0 {
		return
	}
	var written int
	var err error
	// A torn line is ended first, so that it does not spoil the next.
	if l.torn {
		_, err = l.out.Write([]byte{'\n'})
	}
	if err == nil {
		written, err = l.out.Write(lines)
		l.torn = written > 0 && lines[written-1] != '\n'
	}
	if err != nil {
		l.onLoss(bytes.Count(lines[written:], []byte{'\n'}), err)
	}
}
