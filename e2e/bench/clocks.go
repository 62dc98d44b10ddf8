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

// clocks say where the machine's CPU time has gone.
type clocks struct{ wall, idle, generator, proxy time.Duration }

func (c *clocks) add(after, before clocks) {
	c.wall += after.wall - before.wall
	c.idle += after.idle - before.idle
	c.generator += after.generator - before.generator
	c.proxy += after.proxy - before.proxy
}

func (l *load) readClocks() clocks {
	uptime, err := os.ReadFile("/proc/uptime")
	harness.Check(l.t, err)
	var up, idle float64
	_, err = fmt.Sscan(string(uptime), &up, &idle)
	harness.Check(l.t, err)
	var own unix.Timespec
	harness.Check(l.t, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &own))
	c := clocks{wall: time.Since(l.engine.epoch), idle: time.Duration(idle * float64(time.Second)), generator: time.Duration(own.Nano())}
	if l.process != nil {
		c.proxy = l.process.CPU()
	}
	return c
}

// otherLoad is the percentage of the machine that was neither idle nor the
// benchmark's. Delays mean little unless it is near 0.
func (c clocks) otherLoad() float64 {
	capacity := c.wall * time.Duration(runtime.NumCPU())
	known := c.idle + c.generator + c.proxy
	return max(0, math.Round(100*(1-float64(known)/float64(capacity))))
}
