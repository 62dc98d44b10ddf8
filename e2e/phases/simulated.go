package main

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/sim"
)

// Loads, as shares of what the engines can serve.
const light, overloaded = 0.3, 1.3

// scenario is a simulated server, and what a proxy gets to see of it.
type scenario struct {
	engine  sim.Config
	engines int // behind one address, chosen at random; 0 means 1
	kind    sim.Kind
	load    float64
	edit    func(*sim.Request, *rand.Rand)

	// joinLate leaves out the first quarter of the run, as a proxy that starts under load misses it.
	joinLate bool
	// delay is a network's that nobody has measured, and jitter the mean of what each event gets on top.
	delay, jitter time.Duration
	// blind changes each record before it is replayed.
	blind func(*request.Record, *rand.Rand)
}

// simulation says how much to simulate.
type simulation struct {
	dataDir  string
	requests int // for each seed
	seeds    []uint64
}

func (s simulation) row(name string, b bar, sc scenario) row {
	return row{name, b, func() ([]trial, error) {
		trace, err := sim.OpenTrace(s.dataDir, cmp.Or(sc.kind, sim.Conversation))
		if err != nil {
			return nil, err
		}
		var trials []trial
		for _, seed := range s.seeds {
			trials = append(trials, estimate(sc.run(trace, s.requests, seed))...)
		}
		return trials, nil
	}}
}

func (sc scenario) run(trace sim.Trace, requests int, seed uint64) []trial {
	random := rand.New(rand.NewPCG(seed, 1))
	sc.engine.Seed, sc.engine.KeepGaps = seed, true
	engines := slices.Repeat([]sim.Config{sc.engine}, max(sc.engines, 1))
	load := sim.Load{Trace: trace, Edit: sc.edit, Seed: seed, To: 1000 * time.Hour}
	load.Rate = sim.Steady(sc.load * float64(len(engines)) * sc.capacity(load, requests))

	var jobs sim.Collector
	cluster := sim.NewCluster(&jobs, engines...)
	cluster.Route = func(sim.Request) int { return random.IntN(len(engines)) }
	cluster.Run(first(requests, load))
	if sc.joinLate {
		jobs = jobs[len(jobs)/4:]
	}
	trials := make([]trial, len(jobs))
	for i, j := range jobs {
		trials[i] = trial{j.Record(), j.Queue.Seconds(), j.Prefill.Seconds()}
		sc.crossNetwork(trials[i].rec, random)
		if sc.blind != nil {
			sc.blind(trials[i].rec, random)
		}
	}
	return trials
}

// capacity is the rate at which one engine starts the load's requests when they all wait.
func (sc scenario) capacity(load sim.Load, requests int) float64 {
	sc.engine.Coarse, load.Rate = true, sim.Steady(1e6)
	var last time.Duration
	for _, j := range sim.Run(first(requests, load), sc.engine) {
		last = max(last, j.First)
	}
	return float64(requests) / last.Seconds()
}

func first(n int, load sim.Load) sim.Workload {
	return func(yield func(sim.Request) bool) {
		left := n
		for r := range load.Requests {
			left--
			if left < 0 || !yield(r) {
				return
			}
		}
	}
}

// crossNetwork delays each event of a stream, keeping them in order.
func (sc scenario) crossNetwork(rec *request.Record, random *rand.Rand) {
	if rec.TTFT == nil || sc.delay+sc.jitter == 0 {
		return
	}
	lag := func() float64 { return sc.delay.Seconds() + sc.jitter.Seconds()*random.ExpFloat64() }
	sent := *rec.TTFT
	seen := sent + lag()
	rec.TTFT = new(seen)
	for i, gap := range rec.GapsMS {
		sent += gap / 1000
		next := max(seen, sent+lag())
		rec.GapsMS[i], seen = (next-seen)*1000, next
	}
	rec.Decode, rec.Duration = new(seen-*rec.TTFT), seen
}
