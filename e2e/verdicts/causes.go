package main

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

const (
	causesGroup = "causes"
	incidentEnd = cleanStart + 8*time.Minute
	// namingTime is three windows.
	namingTime = 3 * time.Minute
	// incidentSeeds is the runs of each incident.
	incidentSeeds = 20
)

// incident is one row of the table of causes. Any of its causes is a right name.
type incident struct {
	name, title string
	causes      []verdict.Cause
	changes     []func(*agents)
}

func incidents() []incident {
	one := func(name, title string, cause verdict.Cause, changes ...func(*agents)) incident {
		return incident{name, title, []verdict.Cause{cause}, changes}
	}
	two := func(a, b incident) incident {
		title := fmt.Sprintf("`%s` and `%s` at once", a.causes[0], b.causes[0])
		return incident{a.name + "+" + b.name, title, slices.Concat(a.causes, b.causes), slices.Concat(a.changes, b.changes)}
	}
	cache := one("cache", "One tenant's prompts stop hitting the cache", verdict.CacheMisses, (*agents).breakCache)
	long := one("lengthy", "One tenant sends some very long prompts", verdict.LongPrompts, (*agents).lengthenPrompts)
	kv := one("kv", "Longer replies fill the KV cache", verdict.KVPressure, (*agents).fillCache)
	drafts := one("drafts", "Drafts stop being accepted", verdict.DraftRejections, (*agents).rejectDrafts)
	deferred := one("deferred", "Requests wait for a KV transfer", verdict.Deferred, (*agents).deferRequests)
	return []incident{
		cache, long, kv, drafts, deferred, two(cache, long), two(cache, drafts), two(long, deferred),
		{
			name: "more", title: "Control: more requests, no dearer",
			causes: []verdict.Cause{verdict.OwnQueue, verdict.OwnPace}, changes: []func(*agents){(*agents).multiply},
		},
	}
}

// agents is a server whose traffic is mostly agents with a long shared prompt, and some chat.
type agents struct {
	*rig
	prefix int
	// during is the rate of requests in the incident, and edits change the agents' requests in it.
	during float64
	edits  []edit
}

const agentShare = 0.7

func newAgents(r *rig) *agents {
	r.smallModel(pick(r, 7*time.Millisecond, 15*time.Millisecond, 30*time.Millisecond))
	r.engine.Prefill, r.engine.PrefixCache = pick(r, sim.Chunked, sim.Chunked, sim.Whole), true
	r.engine.Steps.PerPrompt = pick(r, 40e-6, 80e-6, 150e-6)
	r.rate = pick(r, 0.5, 1, 2)
	// Uncached, the shared prompt would take from a fifth of the engine's time to more than all of it.
	share := 0.2 + r.random.Float64()
	return &agents{rig: r, prefix: min(int(share/(agentShare*r.rate*r.engine.Steps.PerPrompt)), 30000), during: r.rate}
}

func (a *agents) between(low, high float64) float64 { return low + (high-low)*a.random.Float64() }

func (a *agents) breakCache() {
	a.edits = append(a.edits, func(request *sim.Request, random *rand.Rand) { request.Prefix = random.Uint64() })
}

// lengthenPrompts makes a quarter or so of the requests take three seconds to prefill.
func (a *agents) lengthenPrompts() {
	share, tokens := a.between(0.25, 0.45), int(a.between(2.5, 4)/a.engine.Steps.PerPrompt)
	a.edits = append(a.edits, func(request *sim.Request, random *rand.Rand) {
		if random.Float64() < share {
			request.Input += tokens
		}
	})
}

// fillCache has room for four times the usual streams, and then replies that need more than that.
func (a *agents) fillCache() {
	const usualReply, room = 200, 4
	streams := max(a.rate*usualReply*a.pace.Seconds(), 2)
	a.engine.KVTokens = int(room * streams * float64(a.prefix+usualReply))
	longer := a.between(1.5, 2.5) * room * streams / (a.rate * usualReply * a.pace.Seconds())
	a.edits = append(a.edits, func(request *sim.Request, _ *rand.Rand) { request.Output = int(longer * float64(request.Output)) })
}

func (a *agents) rejectDrafts() {
	a.engine.Draft = pick(a.rig, 2, 3, 5)
	a.engine.Accepting = sim.During(cleanStart, incidentEnd, a.between(0.05, 0.4), a.between(0.7, 0.85))
}

func (a *agents) deferRequests() {
	share, wait := a.between(0.3, 1), time.Duration(a.between(2.5, 5)*float64(time.Second))
	a.edits = append(a.edits, func(request *sim.Request, random *rand.Rand) {
		if random.Float64() < share {
			request.Deferral = wait
		}
	})
}

// multiply overloads the slots or the KV cache with requests of the usual kind.
func (a *agents) multiply() {
	const usualReply = 200
	streams := 4 * max(a.rate*usualReply*a.pace.Seconds(), 2)
	if pick(a.rig, true, false) {
		a.engine.Slots = int(streams)
	} else {
		a.engine.KVTokens = int(streams * float64(a.prefix+usualReply))
	}
	a.during = a.between(1.5, 2.5) * streams / (usualReply * a.pace.Seconds())
}

// world has the sidecar read the engine's page, as it does by default. In half of the runs usage has no cached tokens.
func (a *agents) world() *world {
	const end = incidentEnd + 5*time.Minute
	load := a.load(sim.During(cleanStart, incidentEnd, a.during, a.rate), end)
	load.Poisson = pick(a.rig, true, false)
	load.Edit = func(request *sim.Request, random *rand.Rand) {
		request.Tenant, request.Input = "chat", request.Input/4
		if random.Float64() >= agentShare {
			return
		}
		request.Tenant, request.Prefix, request.PrefixTokens = "agents", uint64(random.IntN(3)), a.prefix
		request.Input += a.prefix
		for _, edit := range a.edits {
			if request.At >= cleanStart && request.At < incidentEnd {
				edit(request, random)
			}
		}
	}
	w := a.rig.world(load.Requests, end)
	w.gauges, w.estimates, w.server.HidesCache = true, true, pick(a.rig, true, false)
	return w
}

func (in incident) build(r *rig) *world {
	a := newAgents(r)
	for _, change := range in.changes {
		change(a)
	}
	return a.world()
}

func dearerAndSlowed(r *rig) *world {
	a := newAgents(r)
	a.prefix /= 3
	pick(r, a.breakCache, a.rejectDrafts)()
	a.engine.Slowdown = sim.During(cleanStart, incidentEnd, 1.5, 1)
	w := a.world()
	w.server.HidesCache = false
	return w
}

// naming is what a judge made of an incident.
type naming struct {
	// named is the first right cause, if that came in time, and else what stood then.
	named verdict.Cause
	right bool
	// wrong means that it blamed another kind of dearer request at any time. contended is likewise.
	wrong, contended bool
	// driver is the tenant that it blamed with the right cause.
	driver string
}

func nameOf(t timeline, causes []verdict.Cause) (n naming) {
	for _, c := range t {
		at, right := c.Time.Sub(sim.Epoch()), slices.Contains(causes, c.Cause)
		n.wrong = n.wrong || c.Cause.IsDearer() && !right
		n.contended = n.contended || c.State == verdict.Contended
		if !n.right && at > cleanStart && at <= cleanStart+namingTime {
			n.named, n.right = c.Cause, right
		}
		if right && len(c.Finding.DrivenBy) > 0 {
			n.driver = c.Finding.DrivenBy[0].Value
		}
	}
	return n
}

// names wants a cause within three windows, no other dearer one, and never contended.
func names(cause verdict.Cause) check {
	return func(h *history, judge int) outcome {
		n := nameOf(h.timelines[judge], []verdict.Cause{cause})
		return outcome{passed: n.right && !n.wrong && !n.contended}
	}
}

// scoreCauses prints the table of true against named causes, and gives the number of its rows.
func scoreCauses(out io.Writer, o options, t traces, panel panel) (rows int) {
	selected := slices.DeleteFunc(incidents(), func(in incident) bool { return !chosen(o.scenario, in.name, causesGroup) })
	sitting := slices.DeleteFunc(slices.Clone(panel.sitting), func(judge int) bool { return judge >= paceByLoad })
	if len(selected) == 0 || len(sitting) == 0 || !chosen(o.variant, variants()[0].name) {
		return 0
	}
	panel.sitting = sitting
	fmt.Fprint(out, "\n| True cause | Runs |")
	for _, judge := range sitting {
		fmt.Fprintf(out, " %s: named in 3 min |", judgeTitles[judge])
	}
	fmt.Fprintf(out, "\n%s|\n", strings.Repeat("|---", 2+len(sitting)))
	var totals [judges][]naming
	var errors []float64
	for _, in := range selected {
		seeds := incidentSeeds
		if o.seeds > 0 {
			seeds = o.seeds
		}
		runs := inParallel(seeds, func(i int) run {
			r := newRig(t, variants()[0], o.firstSeed+uint64(i))
			return run{r, in.build(r).run(panel)}
		})
		var failed strings.Builder
		fmt.Fprintf(out, "| %s | %d |", in.title, seeds)
		for _, judge := range sitting {
			var namings []naming
			for _, r := range runs {
				n := nameOf(r.timelines[judge], in.causes)
				namings = append(namings, n)
				if o.explain && (!n.right || n.wrong || n.contended) {
					fmt.Fprintf(&failed, "  seed %d, %s: %v\n", r.rig.seed, judgeNames[judge], r.rig)
					printTimeline(&failed, r.timelines[judge])
				}
			}
			fmt.Fprintf(out, " %s |", listNames(namings))
			if in.causes[0].IsDearer() {
				totals[judge] = append(totals[judge], namings...)
			}
		}
		fmt.Fprintf(out, "\n%s", &failed)
		for _, r := range runs {
			errors = append(errors, r.stallShareError())
			if o.explain && r.stallShareError() >= 10 {
				fmt.Fprintf(out, "  seed %d: the agents' true and charged stalls are %.0f, and the others' %.0f; %v\n",
					r.rig.seed, r.stalls["agents"], r.stalls["chat"], r.rig)
			}
		}
	}
	fmt.Fprintf(out, "| **All but the control** | %d |", len(totals[sitting[0]]))
	for _, judge := range sitting {
		fmt.Fprintf(out, " %s |", sumUp(totals[judge]))
	}
	fmt.Fprintln(out)
	if panel.has(live) {
		printWho(out, totals[live], errors)
	}
	return len(selected)
}

func count(namings []naming, is func(naming) bool) int {
	return len(slices.DeleteFunc(slices.Clone(namings), func(n naming) bool { return !is(n) }))
}

// listNames gives "18 `cache_misses`, 2 none; 1 wrong at some time".
func listNames(namings []naming) string {
	var causes []verdict.Cause
	for _, n := range namings {
		causes = append(causes, n.named)
	}
	slices.Sort(causes)
	var parts []string
	for _, cause := range slices.Compact(causes) {
		name := "`" + string(cause) + "`"
		if cause == verdict.NoCause {
			name = "none"
		}
		parts = append(parts, fmt.Sprint(count(namings, func(n naming) bool { return n.named == cause }), " ", name))
	}
	text := strings.Join(parts, ", ")
	if wrong := count(namings, func(n naming) bool { return n.wrong }); wrong > 0 {
		text += fmt.Sprintf("; %d wrong at some time", wrong)
	}
	if contended := count(namings, func(n naming) bool { return n.contended }); contended > 0 {
		text += fmt.Sprintf("; %d `contended`", contended)
	}
	return text
}

func sumUp(namings []naming) string {
	share := func(is func(naming) bool) float64 {
		return 100 * float64(count(namings, is)) / float64(max(len(namings), 1))
	}
	return fmt.Sprintf("%.1f%% right, %.1f%% wrong, %d `contended`", share(func(n naming) bool { return n.right }),
		share(func(n naming) bool { return n.wrong }), count(namings, func(n naming) bool { return n.contended }))
}

// stallShareError is how far the agents' share of the charged stall is from their true one, in points.
func (h *history) stallShareError() float64 {
	share := func(of int) float64 { return h.stalls["agents"][of] / (h.stalls["agents"][of] + h.stalls["chat"][of]) }
	return 100 * math.Abs(share(1)-share(0))
}

func printWho(out io.Writer, namings []naming, errors []float64) {
	slices.Sort(errors)
	within, _ := slices.BinarySearch(errors, 10)
	fmt.Fprintf(out, "\n| Who, live | Figure |\n|---|---|\n")
	fmt.Fprintf(out, "| Runs in which a tenant's share of the caused stall is within 10 points | %d of %d |\n", within, len(errors))
	fmt.Fprintf(out, "| Median and largest error of that share | %.1f and %.1f points |\n", errors[len(errors)/2], errors[len(errors)-1])
	fmt.Fprintf(out, "| Runs whose verdict blames the right tenant, and the wrong one | %d and %d |\n",
		count(namings, func(n naming) bool { return n.driver == "agents" }),
		count(namings, func(n naming) bool { return n.driver == "chat" }))
}
