package main

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// productionScenarios have traffic that is more than plain streamed text, and servers that do more than slow down.
func productionScenarios() []scenario {
	const healthy, inFive = "`healthy`", "`contended` in 5 min"
	const saturated = "`saturated` in 3 min, never `contended`"
	slowed := findsTenant(tenantEnd, 2*time.Minute, 5*time.Minute)
	slowedUnstreamed := findsTenant(tenantEnd, 5*time.Minute, forever)
	row := func(name, title, must string, build func(*rig) *world, check check) scenario {
		return scenario{name: name, title: title, must: must, seeds: 10, group: production, plainOnly: true, build: build, check: check}
	}
	return []scenario{
		row("calls", "40% of replies are held tool calls", healthy, holding(sim.WholeCall, sim.CallName), staysHealthy),
		row("reasoning", "40% begin with hidden reasoning", healthy, holding(sim.Reasoning), staysHealthy),
		row("stops", "40% lag behind a stop string", healthy, holding(sim.StopString), staysHealthy),
		row("held-slowed", "40% are held, and every step is 30% slower", "`contended` in 2 min, clear in 5", heldAndSlowed, slowed),
		row("errors", "Every request fails", "`failing` in 1 min, clear in 2",
			refusing(http.StatusInternalServerError, 1), findsFailures(verdict.ServerError)),
		row("throttled", "70% get 429", "`failing` in 1 min, clear in 2",
			refusing(http.StatusTooManyRequests, 0.7), findsFailures(verdict.Throttled)),
		row("unstreamed-overload", "Nothing is streamed, and own load queues", saturated, unstreamedOverload, findsOverload),
		row("unstreamed-slowed", "Nothing is streamed, 50% slower", inFive, unstreamedSlowdown(false), slowedUnstreamed),
		row("unstreamed-timed", "The same, with the server's own times", inFive, unstreamedSlowdown(true), slowedUnstreamed),
		row("mixed-overload", "60% not streamed, queueing for 4 slots",
			"`saturated`, with figures within 25%", mixedOverload, countsTheQueue),
		row("long-prompts", "Prompts of one size, then half of them four times as long", healthy, longPrompts, staysHealthy),
		row("cache-collapse", "Reported prefix-cache hits collapse", "`cache_misses` in 3 min, never `contended`",
			cacheCollapse, names(verdict.CacheMisses)),
		row("dearer-slowed", "Cache hits or drafts are lost, and every step is 50% slower", "`contended` in 3 min",
			dearerAndSlowed, findsTenant(incidentEnd, 3*time.Minute, forever)),
		row("cache-luck", "15 unreported cache hits among long prefills", healthy, cacheLuck, staysHealthy),
		row("burst", "A burst of 40 unstreamed calls on 8 slots; own overload 2 h later", saturated, burstThenOverload, findsOverload),
		row("choices", "Two choices, of which the first ends early", healthy, twoChoices, staysHealthy),
		row("ignored-n", "The server ignores n = 8, then halves its speed", "`contended` in 2 min, clear in 5", ignoredChoices, slowed),
		row("heavy-tenant", "A tenant slows decode 3.7-fold, so that own load queues", "`contended` throughout", heavyTenant, blamesTenant),
		row("heavy-prompts", "The same, by a tenant's long prompts", "`contended` throughout", heavyPrompts, blamesTenant),
		row("probe", "A lone probe waits on a provider", "no `saturated`", loneProbe, never(verdict.Saturated)),
		row("second-model", "Our second model floods the same GPU", saturated, secondModel, findsFlood),
		row("backlog", "A tenant tips a slow server into a long backlog", "one `contended` episode, clear in 5 min", backlog, oneEpisode),
		row("hang", "The engine hangs for 10 min", "one `stalled` episode, with its backlog", hang(0), findsHang),
		row("hang-unstreamed", "The same, and nothing is streamed", "one `stalled` episode, with its backlog", hang(1), findsHang),
		row("always-full", "A server that always has a queue becomes 30% slower", inFive, alwaysFull(1.3), slowedUnstreamed),
		row("always-full-shift", "The same server meets prompts twice as long", "no `contended`", alwaysFull(1), staysQuiet),
		row("unstreamed-heavy", "Nothing is streamed, and the load is 2 to 4 times too high", "`saturated` throughout",
			heavyUnstreamed, staysSaturated),
		row("turns-to-reasoning", "All traffic turns to hidden reasoning", healthy, turnsToReasoning, staysHealthy),
	}
}

type edit = func(*sim.Request, *rand.Rand)

// edited is a steady world that is well within the default objectives. At most one request a second keeps it cheap.
func (r *rig) edited(end time.Duration, edit edit) *world {
	r.setPace(min(r.pace, 40*time.Millisecond))
	r.rate = min(r.rate, 1, 0.3*r.capacity())
	load := r.load(sim.Steady(r.rate), end)
	load.Edit = edit
	return r.world(load.Requests, end)
}

// holding holds 40% of the replies, from the start or from later on. In half of the runs the sidecar reads the engine's gauges.
func holding(holds ...sim.Hold) func(*rig) *world {
	return func(r *rig) *world {
		from := pick(r, 0, cleanStart)
		w := r.edited(tenantEnd+10*time.Minute, hold(from, pick(r, holds...)))
		w.gauges = pick(r, true, false)
		return w
	}
}

func hold(from time.Duration, holds ...sim.Hold) edit {
	return func(request *sim.Request, random *rand.Rand) {
		if random.Float64() >= 0.4 || request.At < from {
			return
		}
		request.Hold = holds[random.IntN(len(holds))]
		switch request.Hold {
		case sim.CallName:
			request.Held = 15
		case sim.StopString:
			request.Held = 5
		case sim.Reasoning:
			request.Held = int(float64(request.Output) * (0.3 + 0.6*random.Float64()))
		case sim.WholeCall, sim.NotHeld:
		}
	}
}

func heldAndSlowed(r *rig) *world {
	r.engine.Slowdown = sim.During(cleanStart, tenantEnd, 1.3, 1)
	return r.edited(tenantEnd+10*time.Minute, hold(0, sim.WholeCall, sim.CallName, sim.Reasoning, sim.StopString))
}

func refusing(status int, share float64) func(*rig) *world {
	return func(r *rig) *world {
		return r.edited(tenantEnd+5*time.Minute, func(request *sim.Request, random *rand.Rand) {
			if request.At >= cleanStart && request.At < tenantEnd && random.Float64() < share {
				request.Refusal = status
			}
		})
	}
}

func unstreamed(share float64) edit {
	return func(request *sim.Request, random *rand.Rand) { request.Unstreamed = random.Float64() < share }
}

// overloadFrom has a third of what the slots can take, then 1.4 times it for six minutes.
func (r *rig) overloadFrom(onset time.Duration, slots int) sim.Load {
	r.engine.Slots = slots
	r.rate = min(r.capacity()/3, 1)
	return r.load(sim.During(onset, onset+6*time.Minute, 1.4*r.capacity(), r.rate), onset+15*time.Minute)
}

func unstreamedOverload(r *rig) *world {
	load := r.overloadFrom(cleanStart, pick(r, 4, 16))
	load.Edit = unstreamed(1)
	return r.world(load.Requests, load.To)
}

func mixedOverload(r *rig) *world {
	load := r.overloadFrom(cleanStart, 4)
	load.Edit = unstreamed(0.6)
	return r.world(load.Requests, load.To)
}

func unstreamedSlowdown(timings bool) func(*rig) *world {
	return func(r *rig) *world {
		r.rate, r.engine.Slowdown = 0.5, sim.During(cleanStart, tenantEnd, 1.5, 1)
		w := r.edited(tenantEnd+5*time.Minute, unstreamed(1))
		w.server.Timings = timings
		return w
	}
}

func burstThenOverload(r *rig) *world {
	const burstAt, onset = 20 * time.Minute, 140 * time.Minute
	load := r.overloadFrom(onset, 8)
	if r.rate > 0.25 {
		r.rate, load.Rate = 0.25, sim.During(onset, onset+6*time.Minute, 1.4*r.capacity(), 0.25)
	}
	burst := slices.Repeat([]sim.Request{{At: burstAt, Input: 500, Output: 100, Unstreamed: true}}, 40)
	w := r.world(sim.Merge(load.Requests, slices.Values(burst)), load.To)
	w.onset = onset
	return w
}

// smallModel makes the engine like an 8B model on one H100.
func (r *rig) smallModel(pace time.Duration) {
	r.pace = pace
	r.setShape("straight", 1)
	r.engine.Steps = sim.StepModel{Base: pace.Seconds(), PerStream: 60e-6, PerContext: 40e-9, PerPrompt: 37e-6}
	r.engine.Prefill, r.engine.Budget, r.engine.Slots = sim.Chunked, pick(r, 2048, 8192), 256
}

func (r *rig) poisson(rate sim.Rate, end time.Duration, edit edit) *world {
	load := r.load(rate, end)
	load.Poisson, load.Edit, r.rate = true, edit, rate(0)
	return r.world(load.Requests, end)
}

func longPrompts(r *rig) *world {
	r.smallModel(7 * time.Millisecond)
	return r.poisson(sim.During(0, cleanStart, 12.0, 6), tenantEnd, func(request *sim.Request, random *rand.Rand) {
		request.Input, request.Output = 1000, 128
		if request.At >= cleanStart && random.Float64() < 0.5 {
			request.Input = 4096
		}
	})
}

// cacheCollapse has prompts whose 3,000 shared tokens, once they miss the cache, take 40% of the engine's time.
func cacheCollapse(r *rig) *world {
	r.smallModel(pick(r, 7*time.Millisecond, 30*time.Millisecond))
	r.engine.Steps.PerPrompt, r.engine.PrefixCache = 130e-6, true
	return r.poisson(sim.Steady(1), tenantEnd+5*time.Minute, func(request *sim.Request, random *rand.Rand) {
		request.PrefixTokens, request.Input = 3000, 3000+request.Input/8
		if request.At >= cleanStart {
			request.Prefix = random.Uint64()
		}
	})
}

// cacheLuck has prefills of 800 ms, but for 15 of about 60 ms after an hour.
func cacheLuck(r *rig) *world {
	r.smallModel(20 * time.Millisecond)
	r.engine.Steps.PerPrompt, r.engine.PrefixCache = 190e-6, true
	lucky := 16 // the first fills the cache
	w := r.poisson(sim.Steady(0.2), 2*time.Hour, func(request *sim.Request, _ *rand.Rand) {
		request.Input = 4000
		if request.At >= time.Hour && lucky > 0 {
			request.PrefixTokens = 3800
			lucky--
		}
	})
	w.server.HidesCache = true
	return w
}

func twoChoices(r *rig) *world {
	from, share := pick(r, 0, cleanStart), pick(r, 0.2, 0.5)
	return r.edited(tenantEnd, func(request *sim.Request, random *rand.Rand) {
		if random.Float64() < share && request.At >= from {
			request.Choices, request.Others, request.Output = 2, []int{request.Output}, 2+random.IntN(10)
		}
	})
}

func ignoredChoices(r *rig) *world {
	r.engine.Slowdown = sim.During(cleanStart, tenantEnd, 2.0, 1)
	return r.edited(tenantEnd+10*time.Minute, func(request *sim.Request, random *rand.Rand) {
		if random.Float64() < 0.25 && request.At >= cleanStart-2*time.Minute {
			request.Choices = 8
		}
	})
}

// busy has six requests a second, which are about 24 streams. In every other
// run, the 63 more that a pace 3.7 times slower comes to arrive as it begins.
func (r *rig) busy() *world {
	w := r.poisson(sim.Steady(6), tenantEnd+10*time.Minute, func(request *sim.Request, _ *rand.Rand) {
		request.Input, request.Output = 250, 144
	})
	if r.seed%2 == 0 {
		w.workload = sim.Merge(w.workload, slices.Values(slices.Repeat([]sim.Request{{At: cleanStart, Input: 250, Output: 144}}, 63)))
	}
	return w
}

// heavyTenant shares the GPU, so that our streams rise to all 87 slots at the same rate.
func heavyTenant(r *rig) *world {
	r.smallModel(24 * time.Millisecond)
	r.engine.Slots, r.engine.Slowdown = 87, sim.During(cleanStart, tenantEnd, 3.0, 1)
	return r.busy()
}

// heavyPrompts does as much by filling every step of our engine with a tenant's prompts.
func heavyPrompts(r *rig) *world {
	r.smallModel(24 * time.Millisecond)
	r.engine.Budget = 2048
	w := r.busy()
	tenant := sim.Load{Trace: sim.Trace{{Input: 4096, Output: 8}}, Rate: sim.Steady(4.3), Poisson: true, From: cleanStart, To: tenantEnd}
	tenant.Seed, tenant.Edit = ^r.seed, sim.Hide
	w.workload = sim.Merge(w.workload, tenant.Requests)
	return w
}

// loneProbe has one request at a time. For half of each hour the provider makes it wait for up to a minute and a half.
func loneProbe(r *rig) *world {
	const end = 3 * time.Hour
	every, slots := pick(r, 2*time.Minute, 10*time.Minute), r.engine.Slots
	var probes []sim.Request
	var waits []time.Duration
	for at := time.Duration(0); at < end; at += every {
		probes = append(probes, sim.Request{At: at, Input: 200, Output: 100})
		waits = append(waits, time.Duration(r.random.Float64()*float64(90*time.Second)))
	}
	r.engine.HeldSlots = func(at time.Duration) int {
		if at < end && at%time.Hour >= cleanStart && at%every < waits[at/every] {
			return slots
		}
		return 0
	}
	r.rate = 1 / every.Seconds()
	return r.world(slices.Values(probes), end)
}

// secondModel has two engines that take turns on one GPU. The second is idle until it is flooded.
func secondModel(r *rig) *world {
	r.rate = min(r.rate, 1, 0.2*r.capacity())
	first := r.engine
	r.engine.Slots = pick(r, 2, 16)
	flood := r.load(sim.Steady(1.4*r.capacity()), cleanStart+6*time.Minute)
	flood.From, flood.Seed = cleanStart, ^r.seed
	flood.Edit = func(request *sim.Request, _ *rand.Rand) { request.Model = "second" }
	const end = tenantEnd + 10*time.Minute
	w := r.world(sim.Merge(r.load(sim.Steady(r.rate), end).Requests, flood.Requests), end)
	w.engines = []sim.Config{first, r.engine}
	w.route = func(request sim.Request) int {
		return slices.Index([]string{sim.DefaultModel, "second"}, request.Model)
	}
	w.shape = func(cluster *sim.Cluster, engine int) float64 { return float64(1 + min(1, cluster.Running(1-engine))) }
	return w
}

// backlog is tenantRequests on a slow server whose steps grow faster than its batch, so that the tenant tips it over.
func backlog(r *rig) *world {
	r.setPace(pick(r, 50*time.Millisecond, 80*time.Millisecond))
	r.setShape("convex", float64(r.engine.Slots)/128)
	r.rate = min(0.3*r.capacity(), 1)
	return tenantRequests(r)
}

// hang makes one step last until tenantEnd, under a light load of which a share is not streamed.
func hang(unstreamedShare float64) func(*rig) *world {
	return func(r *rig) *world {
		r.rate, r.engine.Frozen = 0.5, [2]time.Duration{cleanStart, tenantEnd}
		return r.edited(tenantEnd+15*time.Minute, unstreamed(unstreamedShare))
	}
}

// alwaysFull has a queue from its first moment. Its steps then become slower by a ratio or, if that is 1, its prompts longer.
func alwaysFull(ratio float64) func(*rig) *world {
	return func(r *rig) *world {
		r.setPace(min(max(r.pace, 15*time.Millisecond), 30*time.Millisecond))
		r.engine.Slots, r.engine.Slowdown = pick(r, 8, 32), sim.During(cleanStart, tenantEnd, ratio, 1)
		load := r.load(sim.Steady(1.1*r.capacity()), tenantEnd)
		load.Edit = func(request *sim.Request, _ *rand.Rand) {
			if ratio == 1 && request.At >= cleanStart-3*time.Minute {
				request.Input *= 2
			}
		}
		first := slices.Repeat([]sim.Request{{Input: 500, Output: 200}}, 4*r.engine.Slots)
		return r.world(sim.Merge(slices.Values(first), load.Requests), tenantEnd)
	}
}

func heavyUnstreamed(r *rig) *world {
	r.setPace(min(max(r.pace, 6*time.Millisecond), 30*time.Millisecond))
	r.engine.Slots = 8
	r.rate = min(r.capacity()/3, 1)
	load := r.load(sim.During(cleanStart, tenantEnd, pick(r, 2.0, 4)*r.capacity(), r.rate), tenantEnd)
	load.Edit = unstreamed(1)
	return r.world(load.Requests, tenantEnd)
}

// turnsToReasoning has replies that think in silence for most of their tokens.
func turnsToReasoning(r *rig) *world {
	r.rate = pick(r, 0.3, 1)
	return r.edited(tenantEnd+10*time.Minute, func(request *sim.Request, random *rand.Rand) {
		if request.At >= cleanStart {
			request.Hold, request.Held = sim.Reasoning, 100+random.IntN(600)
			request.Output += request.Held
		}
	})
}
