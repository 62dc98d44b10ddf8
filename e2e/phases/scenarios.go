package main

import (
	"math/rand/v2"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/sim"
)

// usual is the server that the other scenarios depart from.
func usual() scenario {
	return scenario{
		engine: sim.Config{Steps: sim.H100(), Budget: 2048, Slots: 64, Noise: 0.03},
		jitter: 200 * time.Microsecond,
	}
}

// chunkedRows are held to the bar for chunked prefill.
func (s simulation) chunkedRows() (rows []row) {
	for _, kind := range []sim.Kind{sim.Conversation, sim.Code} {
		sc := usual()
		sc.kind = kind
		name := map[sim.Kind]string{sim.Conversation: "conversation", sim.Code: "code"}[kind]
		rows = append(rows, s.atBothLoads("simulated chunked prefill, "+name, bar{0.05, 0.20}, sc)...)
	}
	return rows
}

func (s simulation) atBothLoads(name string, b bar, sc scenario) []row {
	lightly, heavily := sc, sc
	lightly.load, heavily.load = light, overloaded
	return []row{s.row(name+", light", b, lightly), s.row(name+", overloaded", b, heavily)}
}

// variant is one departure from the usual server.
type variant struct {
	name   string
	change func(*scenario)
}

func variants() []variant {
	return []variant{
		{"budget of 256 tokens", func(sc *scenario) { sc.engine.Budget = 256 }},
		{"budget of 512 tokens", func(sc *scenario) { sc.engine.Budget = 512 }},
		{"budget of 8,192 tokens, code", func(sc *scenario) { sc.engine.Budget, sc.kind = 8192, sim.Code }},
		{"whole prefill", func(sc *scenario) { sc.engine.Prefill = sim.Whole }},
		{"asynchronous scheduler", func(sc *scenario) { sc.engine.PlansAhead = true }},
		{"10 ms a token, front end of 12 ms", quickSteps},
		{"10 ms a token, front end of 12 ms, asynchronous scheduler", func(sc *scenario) {
			quickSteps(sc)
			sc.engine.PlansAhead = true
		}},
		{"1 slot", func(sc *scenario) { sc.engine.Slots = 1 }},
		{"8 slots", func(sc *scenario) { sc.engine.Slots = 8 }},
		{"256 slots", func(sc *scenario) { sc.engine.Slots = 256 }},
		{"KV limit with preemption", func(sc *scenario) { sc.engine.KVTokens = 40000 }},
		{"1.4 ms a token", func(sc *scenario) { sc.engine.Steps = sim.H100().AtPace(1400 * time.Microsecond) }},
		{"80 ms a token", func(sc *scenario) { sc.engine.Steps = sim.A100().AtPace(80 * time.Millisecond) }},
		{"step noise of 10%", func(sc *scenario) { sc.engine.Noise = 0.1 }},
		{"network of 10 ms, jitter of 2 ms", func(sc *scenario) { sc.delay, sc.jitter = 10*time.Millisecond, 2*time.Millisecond }},
		{"speculative decoding", func(sc *scenario) { sc.engine.Draft, sc.engine.Accept = 3, 0.7 }},
		{"flush timer of 50 ms", func(sc *scenario) { sc.engine.FlushEvery = 50 * time.Millisecond }},
		{"prefix cache", func(sc *scenario) { sc.engine.PrefixCache, sc.edit = true, sharePrefix }},
		{"prefix cache, not reported", func(sc *scenario) {
			sc.engine.PrefixCache, sc.edit = true, sharePrefix
			sc.blind = func(rec *request.Record, _ *rand.Rand) { rec.CachedTokens = nil }
		}},
		{"no usage", func(sc *scenario) { sc.blind = dropUsage }},
		{"no token times", func(sc *scenario) { sc.blind = dropGaps }},
		{"no token times, asynchronous scheduler", func(sc *scenario) { sc.blind, sc.engine.PlansAhead = dropGaps, true }},
		{"no token times, asynchronous scheduler, code", func(sc *scenario) {
			sc.blind, sc.engine.PlansAhead, sc.kind = dropGaps, true, sim.Code
		}},
		{"proxy starts under load, code", func(sc *scenario) { sc.joinLate, sc.kind = true, sim.Code }},
		{"30% not streamed", func(sc *scenario) {
			sc.edit = func(r *sim.Request, random *rand.Rand) { r.Unstreamed = random.Float64() < 0.3 }
		}},
		{"30% from a hidden tenant", func(sc *scenario) {
			sc.edit = func(r *sim.Request, random *rand.Rand) { r.Hidden = random.Float64() < 0.3 }
		}},
		{"2 engines behind one address", func(sc *scenario) { sc.engines = 2 }},
		{"2 engines, no token times, asynchronous scheduler", func(sc *scenario) {
			sc.engines, sc.blind, sc.engine.PlansAhead = 2, dropGaps, true
		}},
		{"4 replicas behind one address", func(sc *scenario) { sc.engines = 4 }},
		{"4 replicas, code", func(sc *scenario) { sc.engines, sc.kind = 4, sim.Code }},
		{"remote prefill", func(sc *scenario) { sc.engine.Prefill = sim.Remote }},
	}
}

func (v variant) scenario() scenario {
	sc := usual()
	v.change(&sc)
	return sc
}

// quickSteps makes the way to the scheduler longer than a step.
func quickSteps(sc *scenario) {
	sc.engine.Steps = sim.H100().AtPace(10 * time.Millisecond)
	sc.delay = 12 * time.Millisecond
}

// sharePrefix puts one of a few system prompts before half of the requests.
func sharePrefix(r *sim.Request, random *rand.Rand) {
	if random.IntN(2) == 0 {
		r.Prefix = 1 + random.Uint64N(4)
		r.PrefixTokens = 2000 * int(r.Prefix)
		r.Input += r.PrefixTokens
	}
}

func dropGaps(rec *request.Record, _ *rand.Rand) { rec.GapsMS = nil }

// dropUsage leaves the request's bytes, which tell its tokens only roughly.
func dropUsage(rec *request.Record, random *rand.Rand) {
	rec.InputTokens = nil
	rec.CachedTokens = nil
	rec.TokenSource = request.TokensFromEvents
	rec.RequestBytes = int64(float64(rec.RequestBytes) * (0.7 + 0.6*random.Float64()))
}
