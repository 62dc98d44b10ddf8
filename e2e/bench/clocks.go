package main

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

// clocks say where the machine's CPU time has gone so far.
type clocks struct {
	at                     time.Time
	idle, generator, proxy time.Duration
}

func (l *load) readClocks() clocks {
	uptime, err := os.ReadFile("/proc/uptime")
	harness.Check(l.t, err)
	var up, idle float64
	_, err = fmt.Sscan(string(uptime), &up, &idle)
	harness.Check(l.t, err)
	var own unix.Timespec
	harness.Check(l.t, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &own))
	c := clocks{at: time.Now(), idle: time.Duration(idle * float64(time.Second)), generator: time.Duration(own.Nano())}
	if l.process != nil {
		c.proxy = l.process.CPU()
	}
	return c
}

// otherLoad is the percentage of the machine that was neither idle nor the
// benchmark's. Delays mean little unless it is near 0.
func (c clocks) otherLoad(before clocks) float64 {
	capacity := c.at.Sub(before.at) * time.Duration(runtime.NumCPU())
	known := (c.idle - before.idle) + (c.generator - before.generator) + (c.proxy - before.proxy)
	return max(0, math.Round(100*(1-float64(known)/float64(capacity))))
}
