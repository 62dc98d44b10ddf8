package main

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

const terminalPoll = 250 * time.Millisecond

// untilTerminalGoes gives a context that also ends when the command's terminal is closed, unless it runs under nohup.
// SIGHUP alone cannot tell: log rotation sends it too, and a shell that exits may send none.
// It must be called before startLife, which takes that signal over.
func untilTerminalGoes(ctx context.Context, con console) (context.Context, context.CancelFunc) {
	ctx, stop := context.WithCancel(ctx)
	if signal.Ignored(syscall.SIGHUP) {
		return ctx, stop
	}
	terminals := slices.DeleteFunc([]any{con.stdin, con.stdout, con.stderr}, func(stream any) bool { return !isTerminal(stream) })
	// Every stream may be redirected.
	if controlling, err := os.Open("/dev/tty"); err == nil {
		context.AfterFunc(ctx, func() { _ = controlling.Close() })
		terminals = append(terminals, controlling)
	}
	if len(terminals) > 0 {
		go stopWhenClosed(ctx, terminals, stop)
	}
	return ctx, stop
}

func stopWhenClosed(ctx context.Context, terminals []any, stop func()) {
	defer stop()
	ticker := time.NewTicker(terminalPoll)
	defer ticker.Stop()
	for !slices.ContainsFunc(terminals, func(stream any) bool { return !isTerminal(stream) }) {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
