//go:build !unix

package procs

import "time"

func cpuTime() (used time.Duration, known bool) { return 0, false }
