package harness

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Units of memory, in bytes.
const (
	KiB = 1 << 10
	MiB = 1 << 20
)

// Memory is a process's resident memory, in bytes.
type Memory struct {
	Resident, Peak float64
	// Anonymous leaves out the pages of the program's file.
	Anonymous float64
}

// PeakAnonymous is the most that a container's limit would have had to allow.
func (m Memory) PeakAnonymous() float64 { return m.Peak - (m.Resident - m.Anonymous) }

// Memory reads the kernel's figures for the process.
func (p *Process) Memory() Memory {
	p.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	Check(p.t, err)
	field := func(name string) float64 { return KiB * numberAfter(p.t, status, name+":") }
	return Memory{Resident: field("VmRSS"), Peak: field("VmHWM"), Anonymous: field("RssAnon")}
}

// OpenFiles counts the process's file descriptors.
func (p *Process) OpenFiles() int {
	p.t.Helper()
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.PID()))
	Check(p.t, err)
	return len(entries)
}

// CPU is the time that the process has run, in user and kernel mode.
func (p *Process) CPU() time.Duration {
	p.t.Helper()
	var spent unix.Timespec
	clock := int32(^p.PID()<<3 | 2) // what clock_getcpuclockid(3) gives
	Check(p.t, unix.ClockGettime(clock, &spent))
	return time.Duration(spent.Nano())
}

// Goroutines counts the sidecar's goroutines. It needs --web.enable-pprof, as do LiveHeap and Allocations.
func (s *Sidecar) Goroutines() int {
	s.t.Helper()
	return int(numberAfter(s.t, Get(s.t, s.WebURL+"/debug/pprof/goroutine?debug=1"), "goroutine profile: total"))
}

// LiveHeap is the size of the heap in bytes after garbage collection.
func (s *Sidecar) LiveHeap() float64 {
	s.t.Helper()
	url := s.WebURL + "/debug/pprof/heap?debug=1&gc=1"
	Get(s.t, url) // it takes two collections to empty a sync.Pool
	return numberAfter(s.t, Get(s.t, url), "# HeapAlloc =")
}

// Allocations counts the heap objects allocated since the start.
func (s *Sidecar) Allocations() float64 {
	s.t.Helper()
	return numberAfter(s.t, Get(s.t, s.WebURL+"/debug/pprof/heap?debug=1"), "# Mallocs =")
}

func numberAfter(t T, text []byte, label string) float64 {
	t.Helper()
	match := regexp.MustCompile(regexp.QuoteMeta(label) + `\s*(\d+)`).FindSubmatch(text)
	if match == nil {
		t.Fatalf("no %q in %.300s", label, text)
	}
	number, err := strconv.ParseFloat(string(match[1]), 64)
	Check(t, err)
	return number
}

// Quantile is the sample nearest to rank q, from 0 to 1. There must be samples.
func Quantile(samples []float64, q float64) float64 {
	return slices.Sorted(slices.Values(samples))[int(q*float64(len(samples)-1)+0.5)]
}
