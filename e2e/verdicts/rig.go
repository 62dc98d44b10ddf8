package main

import (
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"time"

	"github.com/tokenpace/tokenpace/internal/sim"
)

const (
	day        = 24 * time.Hour
	cleanStart = 30 * time.Minute
)

// traces are the two kinds of traffic.
type traces struct{ conversation, code sim.Trace }

// variant is a kind of server on which every scenario is run.
type variant struct {
	name, title string
	apply       func(*rig)
}

func variants() []variant {
	return []variant{
		{"plain", "One token to an event", func(*rig) {}},
		{"speculative", "Speculative decoding", func(r *rig) { r.engine.Draft, r.engine.Accept = 3, 0.7 }},
		{"timer", "A server that flushes on a 50 ms timer", func(r *rig) { r.engine.FlushEvery = 50 * time.Millisecond }},
	}
}

// rig is the server and usual load of one run. Consecutive seeds go through
// every pace; the rest is drawn at random.
type rig struct {
	traces
	seed   uint64
	random *rand.Rand
	pace   time.Duration
	engine sim.Config
	// shapeName and shape bend the step time away from a straight line.
	shapeName string
	shape     func(running int) float64
	// rate is the usual load, in requests a second.
	rate float64
}

func newRig(t traces, v variant, seed uint64) *rig {
	paces := []time.Duration{
		1400 * time.Microsecond, 6 * time.Millisecond, 15 * time.Millisecond, 30 * time.Millisecond, 80 * time.Millisecond,
	}
	r := &rig{traces: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), pace: paces[seed%uint64(len(paces))]}
	r.engine = sim.Config{
		Steps:   pick(r, sim.H100(), sim.A100()).AtPace(r.pace),
		Prefill: pick(r, sim.Chunked, sim.Whole), Budget: pick(r, 512, 2048, 8192),
		Slots: 128, Noise: pick(r, 0.02, 0.1), Seed: seed,
	}
	// A wide engine, as with a small model on a large GPU, runs four times the batch.
	width := pick(r, 1.0, 1, 4)
	m := &r.engine.Steps
	m.PerStream /= width
	m.PerContext /= width
	m.PerPrompt /= width
	m.PerPair /= width
	r.engine.Slots *= int(width)
	r.setShape(pick(r, "straight", "straight", "convex", "stepwise"), width)
	v.apply(r)
	r.rate = pick(r, 0.5, min(max(0.3*r.capacity(), 0.5), 4))
	return r
}

func (r *rig) setPace(pace time.Duration) { r.pace, r.engine.Steps = pace, r.engine.Steps.AtPace(pace) }

func (r *rig) setShape(name string, width float64) {
	r.shapeName, r.shape = name, nil
	switch name {
	case "convex":
		r.shape = func(running int) float64 {
			x := float64(running) / 96 / width
			return 1 + x*x
		}
	case "stepwise": // batches are padded to a power of two
		r.shape = func(running int) float64 { return 1 + float64(int(1)<<bits.Len(uint(max(running, 1)-1)))/160/width }
	}
}

func pick[T any](r *rig, choices ...T) T { return choices[r.random.IntN(len(choices))] }

func (r *rig) String() string {
	return fmt.Sprintf("%v a token, %d slots, %s steps, %s prefill of %d, %.2g requests/s",
		r.pace, r.engine.Slots, r.shapeName, [...]string{"chunked", "whole", "remote"}[r.engine.Prefill], r.engine.Budget, r.rate)
}

// cost is the mean engine time of a conversation beyond the steps' fixed cost, and the mean number of its steps.
func (r *rig) cost() (seconds, steps float64) {
	m, perStep := r.engine.Steps, 1.0
	for i := range r.engine.Draft {
		perStep += math.Pow(r.engine.Accept, float64(i+1))
	}
	for _, e := range r.conversation {
		in, out := float64(e.Input), float64(e.Output)
		seconds += in*(m.PerPrompt+m.PerPair*in/2) +
			out/perStep*(m.PerStream+m.PerContext*(in+out/2)+m.PerPrompt*float64(r.engine.Draft))
		steps += out / perStep
	}
	n := float64(len(r.conversation))
	return seconds / n, steps / n
}

// capacity is about the most conversations a second that the engine's slots serve.
func (r *rig) capacity() float64 {
	seconds, steps := r.cost()
	return 1 / (seconds + steps*r.engine.Steps.Base/float64(r.engine.Slots))
}

// streams is about the mean number of requests running at a rate.
func (r *rig) streams(rate float64) float64 {
	seconds, steps := r.cost()
	return rate * steps * r.engine.Steps.Base / (1 - rate*seconds)
}

func (r *rig) load(rate sim.Rate, end time.Duration) sim.Load {
	return sim.Load{Trace: r.conversation, Rate: rate, To: end, Seed: r.seed}
}

// world puts the rig under a workload. Runs of hours skip over identical steps.
func (r *rig) world(workload sim.Workload, end time.Duration) *world {
	r.engine.Coarse = end > 3*time.Hour
	w := &world{engines: []sim.Config{r.engine}, workload: workload, onset: cleanStart, seed: r.seed}
	if r.shape != nil {
		w.shape = func(cluster *sim.Cluster, engine int) float64 { return r.shape(cluster.Running(engine)) }
	}
	return w
}

// daily is a load that swings between a fifth of its peak and the peak, from a random hour.
func (r *rig) daily(peak float64) sim.Rate {
	phase := 2 * math.Pi * r.random.Float64()
	return func(at time.Duration) float64 { return peak * (0.6 + 0.4*math.Sin(phase+2*math.Pi*at.Hours()/24)) }
}

// dailyPeak leaves room for a slowdown of a half, and keeps a simulated day cheap.
func (r *rig) dailyPeak() float64 {
	r.rate = min(0.3*r.capacity(), 1)
	return r.rate
}
