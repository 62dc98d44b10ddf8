package budget

import (
	"math"
	"runtime/debug"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// containerShare leaves room for what the Go runtime does not count: the program's code and the kernel's socket buffers.
	containerShare = 0.8
	// maxUnbookedShare keeps some traffic flowing whatever else the process holds.
	maxUnbookedShare = 0.75
)

// ProcessLimit is GOMEMLIMIT, or else a share of the container's limit; 0 if there is neither.
func ProcessLimit() int64 {
	if limit := debug.SetMemoryLimit(-1); limit != math.MaxInt64 {
		return limit
	}
	limit, err := memlimit.FromCgroup()
	if err != nil {
		return 0
	}
	return int64(containerShare * float64(limit))
}

// heapWatch finds the memory that nobody has booked: metric series, baselines,
// the outputs' queues, and whatever an estimate fell short by.
type heapWatch struct {
	unbooked int64
	cycle    uint64
	// peak is the most that was booked since the last collection was seen, and
	// peakBefore in the span before: pooled buffers outlive their use by one collection.
	peak, peakBefore int64
}

// Reconcile holds the books against the heap that the last garbage collection found live. Call it each second.
func (b *Budget) Reconcile() {
	if b == nil {
		return
	}
	samples := []metrics.Sample{
		{Name: "/gc/cycles/total:gc-cycles"}, {Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"},
	}
	metrics.Read(samples)
	b.reconcile(samples[0].Value.Uint64(), int64(samples[1].Value.Uint64()+samples[2].Value.Uint64()))
}

func (b *Budget) reconcile(cycle uint64, live int64) {
	b.mu.Lock()
	defer b.unlock()
	h := &b.heap
	if cycle == h.cycle {
		return
	}
	h.unbooked = min(max(live-max(h.peak, h.peakBefore), 0), int64(maxUnbookedShare*float64(b.size)))
	h.cycle, h.peak, h.peakBefore = cycle, 0, h.peak
	b.reclaim(0)
}
