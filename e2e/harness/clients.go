package harness

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// Clients keeps n clients sending one request after another, until stop is called or the test ends.
// Each has a source of random numbers of its own, and pauses briefly after a failure.
func Clients(t T, n int, next func(random *rand.Rand) Request) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var all sync.WaitGroup
	for range n {
		random := rand.New(rand.NewPCG(rand.Uint64(), 0))
		all.Go(func() {
			for ctx.Err() == nil {
				if reply, err := next(random).Do(ctx); err != nil || reply.Status >= 400 {
					time.Sleep(100 * time.Millisecond)
				}
			}
		})
	}
	stop = func() { cancel(); all.Wait() }
	t.Cleanup(stop)
	return stop
}
