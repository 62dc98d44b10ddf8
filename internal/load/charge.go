package load

import (
	"math"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/stat"
)

// Demand is one of the things that a request asks of the engine.
type Demand int

// The demands.
const (
	// ForPrefill is the engine's time for a prompt, where that is more than a guess from the hits of all requests.
	ForPrefill Demand = iota
	// ForPrompt is the tokens of a prompt, and ForOutput those that were decoded.
	ForPrompt
	ForOutput
	// ForCache sums the context of each decoded token: KV cache, times steps.
	ForCache
	demandCount
)

// Burden sums each demand over the requests of which it is known.
type Burden [demandCount]stat.EWMA

// Charge is the burden of one request, and whose it was.
type Charge struct {
	Model  string
	Labels map[string]string
	Burden Burden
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
		busy, known = max(prefill-m.usual.Pace, 0), timed
	}
	if timed && t.now()-m.enginePrefillAt > t.window {
		m.census.Work[PrefillTime].Add(prefill, 1)
	}
	t.labelled = t.labelled || len(rec.Labels) > 0
	if t.labelled && rec.Outcome == request.OK {
		c := Charge{Model: m.name, Labels: rec.Labels}
		prompt, output := promptTokens(rec, r.prompt), min(float64(request.Value(rec.OutputTokens)), maxTokens)
		c.Burden[ForPrompt].Add(prompt, 1)
		c.Burden[ForOutput].Add(output, 1)
		c.Burden[ForCache].Add(output*(prompt+output/2), 1)
		if known && (timed || m.namesCached) {
			c.Burden[ForPrefill].Add(busy, 1)
		}
		emit(&t.values.Charges, &c)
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
	switch {
	case timed && !r.disturbed:
		w[TTFT].Add(firstToken, 1)
	case !request.Generates(rec.Operation):
		w[TTFT].Add(rec.Duration, 1)
	}
	if rec.OutputTokens != nil {
		w[OutputTokens].Add(stat.Clamp(float64(*rec.OutputTokens), 0, maxTokens), 1)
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

// noteEngine gives each busy model the measures that its own replies do not show, or not as well.
// A reply tells of its prompt and its first token only at its end, which in an overload is minutes after the engine has counted them.
func (t *Tracker) noteEngine(reading *request.EngineReading) {
	for _, m := range t.busy {
		w := WorkOf(reading)
		if w.Has(PromptTokens) {
			m.enginePromptsAt = t.now()
			m.engineHits.Fade(t.tuning.RecentReplies / (t.tuning.RecentReplies + w[PromptTokens].Weight))
			m.engineHits.Merge(w[CacheHits])
		}
		if w.Has(PrefillTime) {
			m.enginePrefillAt = t.now()
		}
		m.census.Work.Merge(&w)
	}
}
