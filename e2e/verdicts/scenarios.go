package main

import (
	"math/rand/v2"
	"time"

	"github.com/tokenpace/tokenpace/internal/sim"
)

// scenario is one row of the table.
type scenario struct {
	name, title, must string
	// seeds is the number of runs; one of days has a third of them on the other variants.
	seeds     int
	group     string
	plainOnly bool
	build     func(*rig) *world
	check     check
}

// The groups of scenarios.
const (
	short      = "short"
	long       = "long" // a day or more
	production = "production"
)

const (
	tenantEnd = cleanStart + 10*time.Minute
	creepEnd  = cleanStart + 12*time.Hour
)

func scenarios() []scenario {
	const none, found = "no `contended`", "`contended` in 2 min, clear in 5"
	const kept = "`contended` for 90% of it"
	tenant := findsTenant(tenantEnd, 2*time.Minute, 5*time.Minute)
	var afternoons []span
	for d := range 4 {
		afternoons = append(afternoons, span{time.Duration(d)*day + 13*time.Hour, time.Duration(d)*day + 17*time.Hour})
	}
	return append([]scenario{
		{"clean", "Clean days", none, 30, long, false, cleanDay, staysQuiet},
		{"shift", "Conversations give way to code, then to long prompts", none, 20, short, false, shift, staysQuiet},
		{"adapters", "Adapters of different pace", none, 5, long, true, adapters, staysQuiet},
		{"remote", "Remote prefill", none, 5, long, true, remotePrefill, staysQuiet},
		{"backends", "Several backends", none, 5, long, true, backends, staysQuiet},
		{"partial", "One of two gateways", none, 5, long, true, twoGateways, staysQuiet},
		{
			"overload", "Own load rises until it queues", "`saturated` in 3 min, never `contended`",
			20, short, false, overload, findsOverload,
		},
		{"slowed", "Every step 30% slower", found, 20, short, false, slowedSteps, tenant},
		{
			"tenant", "A tenant's requests slow decode by 40%", found, 20, short,
			false, tenantRequests, findsQueuedTenant(2*time.Minute, 5*time.Minute),
		},
		{
			"sparse", "30% slower, one request a minute", "`contended` in 15 min", 20, short, false,
			sparse, findsTenant(2*cleanStart, 15*time.Minute, forever),
		},
		{
			"queue", "A tenant that only causes queueing", "`contended` in 5 min", 20, short, false,
			queueingTenant, findsTenant(tenantEnd, 5*time.Minute, forever),
		},
		{
			"creep", "50% slower over 12 h", "`contended` by then, and for 90% of the next 12 h", 10, long, false,
			creep, keepsReporting(cleanStart, span{creepEnd, creepEnd + 12*time.Hour}),
		},
		{
			"afternoons", "50% slower on four afternoons", "`contended` for 90% of each", 5, long, false,
			slowDuring(4*day, afternoons...), keepsReporting(0, afternoons...),
		},
		{
			"week", "50% slower for a week", kept, 5, long, false,
			slowDuring(7*day+2*time.Hour, span{cleanStart, cleanStart + 7*day}),
			keepsReporting(cleanStart, span{cleanStart, cleanStart + 6*day}, span{cleanStart + 6*day, cleanStart + 7*day}),
		},
	}, productionScenarios()...)
}

// cleanDay has a daily cycle, a burst of three times the load each two hours,
// three hours of prompts four times as long, two of code completion, calls that
// are not streamed (at times most of them), and slow clients.
func cleanDay(r *rig) *world {
	cycle := r.daily(r.dailyPeak())
	hour := func() time.Duration { return time.Duration(1+r.random.IntN(20)) * time.Hour }
	longFrom, codeFrom, batchFrom := hour(), hour(), hour()
	lengthy := sim.During(longFrom, longFrom+3*time.Hour, true, false)
	chatShare := sim.During(codeFrom, codeFrom+2*time.Hour, 0.2, 1)
	unstreamedShare := sim.During(batchFrom, batchFrom+2*time.Hour, 0.7, 0.1)

	chat := r.load(func(at time.Duration) float64 {
		rate := cycle(at) * chatShare(at)
		if lengthy(at) {
			rate /= 2
		}
		if at%(2*time.Hour) > 118*time.Minute {
			rate *= 3
		}
		return rate
	}, day)
	chat.Edit = func(request *sim.Request, random *rand.Rand) {
		request.Unstreamed = random.Float64() < unstreamedShare(request.At)
		if lengthy(request.At) {
			request.Input *= 4
		}
	}
	code := sim.Load{
		Trace: r.code, Rate: func(at time.Duration) float64 { return cycle(at) / 2 },
		From: codeFrom, To: codeFrom + 2*time.Hour, Seed: r.seed,
	}
	w := r.world(sim.Merge(chat.Requests, code.Requests), day)
	w.slowClients = 0.05
	return w
}

// shift plays, token by token, ten minutes of code completion and ten of prompts four times as long.
func shift(r *rig) *world {
	const longFrom, end = cleanStart + 10*time.Minute, cleanStart + 20*time.Minute
	code := r.load(sim.Steady(r.rate/2), longFrom)
	lengthy := r.load(sim.Steady(r.rate/3), end)
	code.Trace, code.From = r.code, cleanStart
	lengthy.From = longFrom
	lengthy.Edit = func(request *sim.Request, _ *rand.Rand) { request.Input *= 4 }
	return r.world(sim.Merge(r.load(sim.Steady(r.rate), cleanStart).Requests, sim.Merge(code.Requests, lengthy.Requests)), end)
}

// adapters shifts the traffic each four hours between three models on one engine.
func adapters(r *rig) *world {
	r.engine.ModelPace = map[string]float64{"small": 1.15, "large": 1.6}
	models := []string{"base", "small", "large"}
	load := r.load(r.daily(r.dailyPeak()), day)
	load.Edit = func(request *sim.Request, random *rand.Rand) {
		request.Model = models[int(request.At/(4*time.Hour))%len(models)]
		if random.Float64() < 0.3 {
			request.Model = models[random.IntN(len(models))]
		}
	}
	return r.world(load.Requests, day)
}

func remotePrefill(r *rig) *world {
	r.engine.Prefill = sim.Remote
	return cleanDay(r)
}

// backends routes at random to three engines, of which one is 40% slower.
func backends(r *rig) *world {
	r.engine.Slots = 32
	w := r.world(r.load(r.daily(2*r.dailyPeak()), day).Requests, day)
	second, third := r.engine, r.engine
	third.Steps = third.Steps.AtPace(r.pace * 14 / 10)
	w.engines, w.shape = append(w.engines, second, third), nil
	w.route = func(sim.Request) int { return r.random.IntN(3) }
	return w
}

// twoGateways hides a load of the same size and daily cycle, with bursts of its own.
func twoGateways(r *rig) *world {
	ours := r.load(r.daily(r.dailyPeak()), day)
	theirs := ours
	theirs.Seed, theirs.Edit = ^r.seed, sim.Hide
	w := r.world(sim.Merge(ours.Requests, theirs.Requests), day)
	w.partial = true
	return w
}

// overload raises the load, at once or over ten minutes, to 1.4 times what the
// slots or the KV cache can take, holds it for five minutes and lets the queue drain.
func overload(r *rig) *world {
	r.engine.Slots = max(pick(r, 4, 16), int(3*r.streams(r.rate)))
	peak := 1.4 * r.capacity()
	if pick(r, true, false) {
		r.engine.KVTokens, r.engine.Slots = max(r.engine.Slots*1400, 16000), 256
		peak = 1.4 * min(r.capacity(), 3*peak)
	}
	ramp := pick(r, time.Second, 10*time.Minute)
	end := cleanStart + ramp + 15*time.Minute
	return r.world(r.load(func(at time.Duration) float64 {
		if at < cleanStart || at > cleanStart+ramp+5*time.Minute {
			return r.rate
		}
		return r.rate + (peak-r.rate)*min(1, float64(at-cleanStart)/float64(ramp))
	}, end).Requests, end)
}

func (r *rig) steadyWorld(end time.Duration) *world {
	return r.world(r.load(sim.Steady(r.rate), end).Requests, end)
}

func slowedSteps(r *rig) *world {
	r.engine.Slowdown = sim.During(cleanStart, tenantEnd, 1.3, 1)
	return r.steadyWorld(tenantEnd + 10*time.Minute)
}

// tenantRequests hides conversations that take 2/7 of the engine's time, so that the rest goes 1.4 times slower.
func tenantRequests(r *rig) *world {
	w := r.steadyWorld(tenantEnd + 20*time.Minute)
	seconds, _ := r.cost()
	tenant := r.load(sim.Steady((1-1/1.4)/seconds), tenantEnd)
	tenant.From, tenant.Seed, tenant.Edit = cleanStart, ^r.seed, sim.Hide
	w.workload = sim.Merge(w.workload, tenant.Requests)
	return w
}

func sparse(r *rig) *world {
	r.rate = 1.0 / 60
	r.engine.Slowdown = sim.During(cleanStart, 2*cleanStart, 1.3, 1)
	return r.steadyWorld(2 * cleanStart)
}

// queueingTenant costs no step time. It holds every slot for part of each 20 s,
// or all but fewer than our load needs.
func queueingTenant(r *rig) *world {
	left := int(0.8 * r.streams(r.rate))
	inTurns := left == 0 || pick(r, true, false)
	slots := r.engine.Slots
	r.engine.HeldSlots = func(at time.Duration) int {
		switch {
		case at < cleanStart || at >= tenantEnd:
			return 0
		case !inTurns:
			return slots - left
		case at%(20*time.Second) < 12*time.Second:
			return slots
		}
		return 0
	}
	return r.steadyWorld(tenantEnd + 10*time.Minute)
}

func creep(r *rig) *world {
	r.engine.Slowdown = func(at time.Duration) float64 { return 1 + 0.5*min(1, max(0, (at-cleanStart).Hours()/12)) }
	end := creepEnd + 12*time.Hour
	return r.world(r.load(r.daily(r.dailyPeak()), end).Requests, end)
}

func slowDuring(end time.Duration, spans ...span) func(*rig) *world {
	return func(r *rig) *world {
		r.engine.Slowdown = func(at time.Duration) float64 {
			for _, s := range spans {
				if at >= s.from && at < s.to {
					return 1.5
				}
			}
			return 1
		}
		r.rate = min(r.dailyPeak(), 0.5)
		return r.world(r.load(r.daily(r.rate), end).Requests, end)
	}
}
