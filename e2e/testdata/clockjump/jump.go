package main

import (
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

// wallClockOffset is added to this process's wall clock, in seconds.
var wallClockOffset int64

// hookClock puts a wrapper that adds the offset between the runtime and the kernel's clock_gettime.
func hookClock()

// SIGUSR1 sets the wall clock an hour ahead of the machine's, and SIGUSR2 an hour behind.
func init() {
	hookClock()
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2)
	go func() {
		for s := range signals {
			offset := time.Hour
			if s == syscall.SIGUSR2 {
				offset = -time.Hour
			}
			atomic.StoreInt64(&wallClockOffset, int64(offset.Seconds()))
			fmt.Fprintln(os.Stderr, "wall clock offset", offset)
		}
	}()
}
