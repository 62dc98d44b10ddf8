package main

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

// load is an engine, a fresh target in front of it, and clients.
type load struct {
	target
	name   string
	t      harness.T
	engine *engine
	idle   harness.Memory

	streams int
	clients sync.WaitGroup
	lost    atomic.Int64
	// answered counts the unstreamed requests.
	answered atomic.Int64
	askers   []*connection
	spent    clocks

	mu        sync.Mutex
	recording bool
	delays    []float64 // µs
}

// warmUps is the number of requests after which a target counts as idle.
const warmUps = 8

func startLoad(t harness.T, o options, name string, streams int) *load {
	l := &load{name: name, t: t, engine: &engine{epoch: time.Now()}, streams: streams}
	t.Cleanup(l.engine.stop)
	l.target = startTarget(t, o, name, harness.StartUpstream(t, l.engine).Addr, streams)
	l.firstTokens(warmUps)
	if l.process != nil {
		l.idle = l.process.Memory()
	}
	return l
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// open starts the endless streams, with their events spread evenly over the gap, and lets them settle.
func (l *load) open(gap time.Duration) {
	opening := make(chan struct{}, 64) // keeps the burst within any listen backlog
	for i := range l.streams {
		s := l.engine.plan(0, gap, gap*time.Duration(i)/time.Duration(l.streams))
		opening <- struct{}{}
		opened := sync.OnceFunc(func() { <-opening })
		l.client(func(c *connection) error {
			return c.chat(s, func(delay, _ time.Duration) {
				opened()
				l.note(delay)
			})
		}, opened)
	}
	time.Sleep(max(time.Second/2, 2*gap))
}

// client runs talk on a connection of its own, and then calls ended.
func (l *load) client(talk func(*connection) error, ended func()) {
	l.clients.Go(func() {
		defer ended()
		c, err := dial(l.addr)
		if err == nil {
			defer c.Close()
			err = talk(c)
		}
		if err != nil && l.lost.Add(1) == 1 {
			l.t.Logf("a stream was lost: %v", err)
		}
	})
}

func (l *load) note(delay time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.recording {
		l.delays = append(l.delays, microseconds(delay))
	}
}

func (l *load) record(on bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.recording = on
}

// clocked notes the delays and the CPU time of what happens during work.
func (l *load) clocked(work func()) {
	before := l.readClocks()
	l.record(true)
	work()
	l.record(false)
	l.spent.add(l.readClocks(), before)
}

// takeClocked gives what has been noted, and starts afresh.
func (l *load) takeClocked() (delays []float64, spent clocks) {
	delays, spent, l.delays, l.spent = l.delays, l.spent, nil, clocks{}
	if len(delays) == 0 {
		l.t.Fatalf("nothing arrived")
	}
	return delays, spent
}

// streamFigures gives the cost of the open streams while they were clocked.
func (l *load) streamFigures() figures {
	delays, spent := l.takeClocked()
	f := figures{
		otherLoad: spent.otherLoad(), eventRate: float64(len(delays)) / spent.wall.Seconds(),
		delayP50: harness.Quantile(delays, .5), delayP99: harness.Quantile(delays, .99),
	}
	if l.process != nil {
		f[cpuPerEvent] = microseconds(spent.proxy) / float64(len(delays))
		memory := l.process.Memory()
		f[memoryPerStream] = (memory.Anonymous - l.idle.Anonymous) / float64(l.streams) / harness.KiB
		f[memoryIdle] = l.idle.Resident / harness.MiB
		f[memoryLoaded] = memory.Resident / harness.MiB
	}
	return f
}

// allocations gives tokenpace's heap allocations for each event.
func (l *load) allocations(duration time.Duration) float64 {
	// Reading the count allocates too; two readings in a row tell how much.
	l.sidecar.Allocations()
	first, second := l.sidecar.Allocations(), l.sidecar.Allocations()
	l.clocked(func() { time.Sleep(duration) })
	events, _ := l.takeClocked()
	return max(0, l.sidecar.Allocations()-second-(second-first)) / float64(len(events))
}

// firstTokens sends n one-token requests in turn on one connection, and returns the µs to each token.
func (l *load) firstTokens(n int) (waits []float64) {
	c, err := dial(l.addr)
	harness.Check(l.t, err)
	defer c.Close()
	for range n {
		harness.Check(l.t, c.chat(l.engine.plan(1, 0, 0), func(_, wait time.Duration) {
			waits = append(waits, microseconds(wait))
		}))
		time.Sleep(time.Millisecond)
	}
	return waits
}

// The load of short requests, which leaves the machine far from full.
const (
	requestClients = 8
	requestEvery   = 4 * time.Millisecond
)

// requests sends short unstreamed requests at a steady rate for a while.
func (l *load) requests(duration time.Duration) {
	for len(l.askers) < requestClients {
		c, err := dial(l.addr)
		harness.Check(l.t, err)
		l.t.Cleanup(func() { _ = c.Close() })
		l.askers = append(l.askers, c)
	}
	var running sync.WaitGroup
	defer running.Wait()
	began := time.Now()
	for i, c := range l.askers {
		running.Go(func() {
			for due := requestEvery * time.Duration(i) / requestClients; max(due, time.Since(began)) < duration; due += requestEvery {
				time.Sleep(due - time.Since(began))
				took, err := c.ask()
				if err != nil {
					l.t.Errorf("a request was lost: %v", err)
					return
				}
				l.answered.Add(1)
				l.note(took)
			}
		})
	}
}

// requestFigures gives the cost of those requests while they were clocked.
func (l *load) requestFigures() figures {
	took, spent := l.takeClocked()
	f := figures{
		requests: float64(len(took)), requestP50: harness.Quantile(took, .5),
		requestP99: harness.Quantile(took, .99), otherLoad: spent.otherLoad(),
	}
	if l.process != nil {
		f[cpuPerRequest] = microseconds(spent.proxy) / float64(len(took))
	}
	return f
}

// finish ends the streams and returns how many did not arrive whole.
func (l *load) finish() float64 {
	l.engine.stop()
	done := make(chan struct{})
	go func() {
		l.clients.Wait()
		close(done)
	}()
	harness.Receive(l.t, done, "the streams to end")
	if l.sidecar != nil && l.lost.Load() == 0 {
		l.sidecar.AwaitSum(float64(l.engine.nextID.Load()+l.answered.Load()), "tokenpace_requests_total", "outcome=ok")
	}
	return float64(l.lost.Load())
}
