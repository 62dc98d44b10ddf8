package load

import (
	"math"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/stat"
)

// Burden is what requests have asked of the engine.
type Burden struct {
	// Prefill is the engine's time that their prompts took.
	Prefill float64
	// Tokens are those that were decoded, and Held sums the context of each: KV cache, times steps.
	Tokens, Held float64
}

// Charge is the burden of one request, and whose it was.
type Charge struct {
	Model  string
	Labels map[string]string
	Burden
}

// charge notes what a request has cost and how it has fared, and writes in its record what it has cost others.
func (t *Tracker) charge(r *Request, rec *request.Record) {
	m := r.model
	rec.CausedStall = nil
	if rec.Outcome != request.OK && !r.decoding && rec.Outcome != request.Cancelled {
		return
	}
	prefill, timed := prefillOf(r, rec)
	busy, known := m.engineTime(uncachedTokens(rec, r.uncached), prefill, timed, t.tuning.RecentReplies)
	if known && !rec.PhasesRough && (rec.Outcome == request.OK || r.decoding) {
		const microseconds = 1e6
		rec.CausedStall = new(math.Round(busy*r.beside*microseconds) / microseconds)
	}
	if !m.judged || r.probe || r.start < t.asideUntil {
		return
	}
	m.noteWork(r, rec, t.now()-m.enginePromptsAt > t.window)
	// An estimate goes by a prompt's size, and so takes a miss of the cache that nobody reports for a wait.
	if !m.namesCached && rec.PhaseSource != request.PhasesFromServer {
		prefill, timed = prefillAlone(r, rec)
	}
	if timed && t.now()-m.enginePrefillAt > t.window {
		m.census.Work[PrefillTime].Add(prefill, 1)
	}
	t.labelled = t.labelled || len(rec.Labels) > 0
	if t.labelled && rec.Outcome == request.OK {
		tokens := min(float64(request.Value(rec.OutputTokens)), maxTokens)
		context := promptTokens(rec, r.prompt) + tokens/2
		emit(&t.values.Charges, &Charge{m.name, rec.Labels, Burden{Prefill: busy, Tokens: tokens, Held: tokens * context}})
	}
}

// prefillOf is the time from a request's first step to its first token, if its record tells that.
func prefillOf(r *Request, rec *request.Record) (seconds float64, known bool) {
	if rec.Prefill != nil {
		return *rec.Prefill, true
	}
	return prefillAlone(r, rec)
}

// prefillAlone is the time to the first token of a request that had no other prompt ahead of it.
func prefillAlone(r *Request, rec *request.Record) (seconds float64, known bool) {
	seconds, known = rec.FirstToken()
	return seconds, known && r.alone && !r.disturbed
}

// engineTime is for how long a prompt kept the engine from decoding. Its prefill also holds a step that would have
// run anyway, and the prompts that shared its steps, so it is held to what recent prompts took for each computed token.
// Tokens are those that are not known to have been cached.
func (m *model) engineTime(tokens, prefill float64, timed bool, replies float64) (seconds float64, known bool) {
	// Where nothing tells of the cache, it is taken to hold most of a prompt, which makes the bound a loose one.
	const margin, mostHits = 1.25, 0.9
	computed := tokens
	if !m.namesCached {
		computed *= 1 - min(m.engineHits.Or(mostHits), 0.99)
	}
	if !timed {
		return m.tokenTime.Or(0) * computed, m.tokenTime.Weight > 0
	}
	seconds = max(prefill-m.usual.Pace, 0)
	if tokens < 1 {
		return seconds, true
	}
	m.tokenTime.Fade(1 - 1/replies)
	m.tokenTime.Merge(stat.EWMA{Sum: seconds, Weight: computed})
	return min(seconds, margin*m.tokenTime.Or(0)*tokens), true
}

// noteWork leaves a prompt's size to the engine's metrics, unless it is wanted.
func (m *model) noteWork(r *Request, rec *request.Record, wantsPrompt bool) {
	w := &m.census.Work
	// The time of a held tool call, or of hidden reasoning, is its own length and no slowness.
	firstToken, timed := rec.FirstToken()
	judged := *rec
	if rec.TTFT != nil {
		judged.TTFT = &firstToken
	}
	if counted, good := m.usual.Objective.Judge(&judged); counted && !rec.Failed() {
		w[Missed].Count(!good, 1)
	}
	if rec.Outcome != request.OK {
		return
	}
	m.firstTokenShown.Vote(timed, shownReplies)
	switch {
	case timed && !r.disturbed:
		w[TTFT].Add(firstToken, 1)
	case !request.Generates(rec.Operation):
		w[TTFT].Add(rec.Duration, 1)
	}
	if rec.OutputTokens != nil {
		w[OutputTokens].Add(min(float64(*rec.OutputTokens), maxTokens), 1)
	}
	prompt := promptTokens(rec, r.prompt)
	if prompt <= 0 {
		return
	}
	// vLLM leaves the count out where it is 0.
	m.namesCached = m.namesCached || rec.CachedTokens != nil
	w[Unreported].Count(!m.namesCached, 1)
	if !wantsPrompt {
		return
	}
	w[PromptTokens].Add(prompt, 1)
	if m.namesCached && rec.InputTokens != nil {
		w.AddSum(CacheHits, prompt-uncachedTokens(rec, prompt), prompt)
	}
}

// shownReplies is over how many replies it is decided whether they show their first tokens.
const shownReplies = 64

// noteEngine gives each busy model the measures that its own replies do not show, or not as well.
// A reply tells of its prompt only at its end, which in an overload is minutes after the engine has counted it.
func (t *Tracker) noteEngine(reading *request.EngineReading) {
	for _, m := range t.busy {
		w := WorkOf(reading)
		if w.Has(PromptTokens) {
			m.enginePromptsAt = t.now()
			m.engineHits.Fade(t.tuning.RecentReplies / (t.tuning.RecentReplies + w[PromptTokens].Weight))
			m.engineHits.Merge(w[CacheHits])
		}
		if m.firstTokenShown.Or(1) > t.tuning.TimedShare {
			w[TTFT] = stat.EWMA{}
		}
		if w.Has(PrefillTime) {
			m.enginePrefillAt = t.now()
		}
		m.census.Work.Merge(&w)
	}
}
