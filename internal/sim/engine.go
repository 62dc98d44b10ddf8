package sim

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	never         = time.Duration(math.MaxInt64)
	defaultBudget = 2048
	// heldSlotsPoll is how often an engine with no free slot and no work looks again.
	heldSlotsPoll = 100 * time.Millisecond
	maxPrefixes   = 4096
)

// engine schedules requests first come, first served, one step at a time.
type engine struct {
	cfg    Config
	random *rand.Rand
	outbox outbox

	remote   []*Job // in order of ready
	waiting  []*Job
	running  []*Job
	prefixes map[uint64]bool

	// The steps under way: their number (0 when idle), and whether streams decode in them.
	steps      int
	decoding   bool
	start, end time.Duration
	justEnded  int // requests that the last step finished

	totals     Totals
	adapters   string
	adaptersAt time.Duration
}

func newEngine(cfg Config, index int, observer Observer) *engine {
	cfg.Budget = cmp.Or(cfg.Budget, defaultBudget)
	cfg.Slots = cmp.Or(cfg.Slots, math.MaxInt)
	cfg.KVTokens = cmp.Or(cfg.KVTokens, math.MaxInt)
	return &engine{
		cfg: cfg, random: rand.New(rand.NewPCG(cfg.Seed, uint64(index))),
		outbox: newOutbox(cfg, observer), prefixes: map[uint64]bool{}, end: never,
	}
}

func (e *engine) submit(j *Job) {
	j.stepShare = 1 / max(1, e.cfg.ModelPace[j.Model])
	switch {
	case e.cfg.Prefill == Remote:
		e.prefillRemotely(j)
	case j.Deferral > 0:
		e.holdUntil(j, j.At+j.Deferral)
	default:
		e.waiting = append(e.waiting, j)
	}
	if e.steps == 0 {
		e.end = j.At
	}
}

func (e *engine) prefillRemotely(j *Job) {
	j.Cached = e.cached(j)
	e.remember(j)
	var w work
	w.addChunk(j.Cached, j.Input-j.Cached)
	j.Prefill = span(e.cfg.Steps.seconds(w) * e.speed(j.At, 1))
	e.holdUntil(j, j.At+j.Prefill)
}

func (e *engine) holdUntil(j *Job, ready time.Duration) {
	j.ready = ready
	i, _ := slices.BinarySearchFunc(e.remote, j.ready, func(other *Job, t time.Duration) int { return cmp.Compare(other.ready, t) })
	e.remote = slices.Insert(e.remote, i, j)
}

func (e *engine) cached(j *Job) int {
	if j.Choice > 0 {
		return j.Input - 1 // the choices share their prompt
	}
	if j.PrefixTokens == 0 || !e.prefixes[j.Prefix] {
		return 0
	}
	return min(j.PrefixTokens, j.Input-1)
}

func (e *engine) remember(j *Job) {
	if !e.cfg.PrefixCache || j.PrefixTokens == 0 {
		return
	}
	if len(e.prefixes) >= maxPrefixes {
		clear(e.prefixes)
	}
	e.prefixes[j.Prefix] = true
}

// due is the time of the engine's next event.
func (e *engine) due() time.Duration { return min(e.end, e.outbox.due) }

// advance handles the event at due. No request arrives before horizon.
func (e *engine) advance(horizon time.Duration) {
	if e.outbox.due < e.end {
		e.outbox.flush()
		return
	}
	now := e.end
	if e.steps > 0 {
		e.finishSteps(now)
	}
	e.plan(now, horizon)
}

// plan chooses the work of the next step.
func (e *engine) plan(now, horizon time.Duration) {
	for len(e.remote) > 0 && e.remote[0].ready <= now {
		e.waiting, e.remote = append(e.waiting, e.remote[0]), e.remote[1:]
	}
	nextReady := never
	if len(e.remote) > 0 {
		nextReady = e.remote[0].ready
	}
	if e.cfg.Accepting != nil {
		e.cfg.Accept = e.cfg.Accepting(now)
	}
	freeKV, preempted := e.preempt()
	var w work
	for _, j := range e.running {
		if j.backlog == 0 {
			w.streams++
			w.context += float64(j.computed)
		}
	}
	budget := e.cfg.Budget
	if e.cfg.Prefill == Chunked {
		budget = max(1, budget-int(w.streams))
	}
	for _, j := range e.running {
		budget -= e.take(j, budget, &w)
	}
	admitted := !preempted && e.admit(now, budget, freeKV, &w)

	if e.cfg.ModelPace != nil {
		e.noteAdapters(now)
	}
	if w.prompt > 0 {
		e.chargeStalls(w, e.slowdown(now))
	}
	e.start = now
	e.steps = 1
	e.decoding = e.cfg.Prefill != Whole || w.prompt == 0
	switch {
	case len(e.running) == 0 && len(e.waiting) > 0:
		e.steps, e.end = 0, now+heldSlotsPoll
		return
	case len(e.running) == 0:
		e.steps, e.end = 0, nextReady
		return
	case !e.decoding:
		w.streams, w.context = 0, 0
	}
	w.prompt += w.streams * float64(e.cfg.Draft) // drafts are checked as prompts are
	step := e.cfg.Steps.seconds(w)
	if e.cfg.Coarse && !e.cfg.PlansAhead && !admitted && !preempted {
		e.steps = e.identicalSteps(min(horizon, nextReady, nextTick(now, time.Second))-now, step*e.slowdown(now), freeKV)
	}
	e.end = now + max(1, span(step*float64(e.steps)*e.speed(now, e.steps)))
	if e.end > e.cfg.Frozen[0] {
		e.end = max(e.end, e.cfg.Frozen[1])
	}
}

// chargeStalls gives each prompt of a step its part of the time that the streams lose.
func (e *engine) chargeStalls(w work, slowdown float64) {
	for _, j := range e.running {
		if j.chunk == 0 {
			continue
		}
		var own work
		own.addChunk(j.computed, j.chunk)
		seconds := e.cfg.Steps.seconds(own) - e.cfg.Steps.Base
		if e.cfg.Prefill == Whole {
			seconds += e.cfg.Steps.Base * own.prompt / w.prompt
		}
		j.CausedStall += span(seconds * slowdown * w.streams)
	}
}

// preempt makes room for the next tokens, and gives the room that is left.
func (e *engine) preempt() (freeKV int, preempted bool) {
	freeKV = e.cfg.KVTokens - e.usedKV() - len(e.running)
	for freeKV < 0 && len(e.running) > 1 {
		last := len(e.running) - 1
		j := e.running[last]
		e.running, e.waiting = e.running[:last], slices.Insert(e.waiting, 0, j)
		freeKV += j.computed + j.backlog + 1
		j.Preemptions++
		e.totals.Preemptions++
		preempted = true
	}
	return freeKV, preempted
}

func (e *engine) usedKV() (tokens int) {
	for _, j := range e.running {
		tokens += j.computed + j.backlog
	}
	return tokens
}

// admit starts waiting requests while slots, memory and the step's budget last.
func (e *engine) admit(now time.Duration, budget, freeKV int, w *work) (admitted bool) {
	slots := e.cfg.Slots
	if e.cfg.HeldSlots != nil && len(e.waiting) > 0 {
		slots -= e.cfg.HeldSlots(now)
	}
	planned := now
	if e.cfg.PlansAhead && e.steps == 1 && len(e.running) > 0 {
		planned, slots = e.start, slots-e.justEnded
	}
	for len(e.waiting) > 0 && e.waiting[0].At <= planned && len(e.running) < slots && budget > 0 {
		j := e.waiting[0]
		context, cached := j.Input+j.generated, e.cached(j)
		if e.cfg.Prefill == Remote {
			cached = context
		}
		if context >= freeKV && len(e.running) > 0 || e.cfg.Prefill == Whole && admitted && context-cached > budget {
			break
		}
		if !j.admitted && e.cfg.Prefill != Remote {
			j.Cached = cached
		}
		if !j.admitted {
			j.admitted, j.scheduled = true, planned
		}
		j.computed, j.backlog = cached, context-cached
		e.waiting, e.running = e.waiting[1:], append(e.running, j)
		freeKV -= context + 1
		budget -= e.take(j, budget, w)
		admitted = true
	}
	return admitted
}

// take puts as much of a prompt into the step as the budget allows.
func (e *engine) take(j *Job, budget int, w *work) int {
	j.chunk = j.backlog
	if e.cfg.Prefill == Chunked {
		j.chunk = min(j.backlog, budget)
	}
	if j.chunk > 0 {
		w.addChunk(j.computed, j.chunk)
	}
	return j.chunk
}

// identicalSteps counts the steps that fit into room before the batch can change.
func (e *engine) identicalSteps(room time.Duration, step float64, freeKV int) int {
	perStep := e.meanTokensPerStep()
	steps := min(room.Seconds()/step, float64(freeKV)/perStep/float64(len(e.running)))
	for _, j := range e.running {
		if j.backlog > 0 {
			return 1
		}
		steps = min(steps, math.Ceil(float64(j.Output-j.generated)/(perStep*j.stepShare)))
	}
	return max(1, int(steps))
}

func (e *engine) slowdown(now time.Duration) float64 {
	if e.cfg.Slowdown == nil {
		return 1
	}
	return e.cfg.Slowdown(now)
}

// speed is the factor on the time of a run of steps, whose noise averages out.
func (e *engine) speed(now time.Duration, steps int) float64 {
	return e.slowdown(now) * max(0.1, 1+e.cfg.Noise*e.random.NormFloat64()/math.Sqrt(float64(steps)))
}

func (e *engine) finishSteps(now time.Duration) {
	e.totals.Steps += e.steps
	kept := e.running[:0]
	for _, j := range e.running {
		switch {
		case j.chunk > 0:
			j.computed, j.backlog = j.computed+j.chunk, j.backlog-j.chunk
			if j.backlog == 0 {
				e.remember(j)
				e.generate(j, now, 1)
			}
		case j.generated == 0 && j.backlog == 0: // prefilled remotely
			e.generate(j, now, 1)
		case j.backlog == 0 && e.decoding:
			j.credit += e.tokensIn(e.steps) * j.stepShare
			tokens := int(j.credit)
			j.credit -= float64(tokens)
			e.generate(j, now, min(tokens, j.Output-j.generated))
		}
		if !j.done() {
			kept = append(kept, j)
		}
	}
	e.running, e.justEnded = kept, len(e.running)-len(kept)
}

func (e *engine) generate(j *Job, now time.Duration, tokens int) {
	if tokens == 0 {
		return
	}
	if j.generated == 0 {
		if e.cfg.Prefill != Remote {
			j.Prefill = now - j.scheduled
		}
		j.Queue = now - j.At - j.Prefill
	}
	steps := min(e.steps, tokens)
	e.totals.count(j, now, steps, tokens)
	j.generated += tokens
	j.computed += tokens
	e.outbox.add(j, e.start, now, steps, tokens)
}
