package episode

import (
	"fmt"
	"math"
	"strings"

	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/ui"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// isDear says whether a cause is told by the work of requests, before and now.
func isDear(cause verdict.Cause) bool { return cause.IsDearer() || cause == verdict.Unknown }

// tense holds the verbs of a finding, or those of an episode.
type tense struct{ is, are, takes, miss, wait string }

func present() tense { return tense{"is", "are", "takes", "miss", "wait"} }
func past() tense    { return tense{"was", "were", "took", "missed", "waited"} }

// dearer words a change of work.
type dearer struct {
	*verdict.WorkChange
	tense
	source Source
}

func (d dearer) knows(m load.Measure) bool { return d.Usual.Has(m) && d.Recent.Has(m) }

func (d dearer) rose(m load.Measure, ratio float64) bool {
	return d.knows(m) && d.Recent.Mean(m) >= ratio*d.Usual.Mean(m)
}

// fromTo gives "from 94% to 2%".
func (d dearer) fromTo(m load.Measure, format func(float64) string) string {
	return "from " + format(d.Usual.Mean(m)) + " to " + format(d.Recent.Mean(m))
}

// felt says what users feel: each of the first token, the pace and the objectives that has become worse.
func (d dearer) felt() string {
	const worseTTFT, worsePace, someMissed = 1.5, 1.15, 0.05
	var parts []string
	upFrom := func(m load.Measure) string { return " (up from " + seconds(d.Usual.Mean(m)) + ")" }
	if d.rose(load.TTFT, worseTTFT) {
		parts = append(parts, "TTFT "+d.is+" "+seconds(d.Recent.Mean(load.TTFT))+upFrom(load.TTFT))
	}
	if d.rose(load.Pace, worsePace) {
		parts = append(parts, "decode "+d.takes+" "+seconds(d.Recent.Mean(load.Pace))+" a token"+upFrom(load.Pace))
	}
	if missed := d.Recent.Mean(load.Missed); missed >= someMissed {
		parts = append(parts, missedShare(missed, d.source)+" "+d.miss+" the objectives")
	}
	if len(parts) == 0 {
		return "requests " + d.are + " dearer than usual"
	}
	return ui.List(parts)
}

// missedShare is a guess from metrics, whose buckets seldom end at the objective.
func missedShare(share float64, source Source) string {
	if source == Engine {
		return "an estimated " + percent(share) + " of requests"
	}
	return percent(share) + " of requests"
}

// why gives the evidence for a cause, before and now.
func (d dearer) why(cause verdict.Cause) string {
	switch cause {
	case verdict.CacheMisses:
		return d.cacheMisses()
	case verdict.LongPrompts:
		return "prompts grew " + d.fromTo(load.PromptTokens, count) + " tokens in the mean"
	case verdict.KVPressure:
		return d.kvPressure()
	case verdict.DraftRejections:
		return "the tokens that a step gives fell " + d.fromTo(load.TokensPerStep, ui.Mean) + ", as more drafts " + d.are + " rejected"
	case verdict.Deferred:
		return fmt.Sprintf("requests %s %s each for something other than room, by the engine's own account, up from %s",
			d.wait, seconds(d.Recent.PerRequest(load.Deferred)), seconds(d.Usual.PerRequest(load.Deferred)))
	}
	return d.unknown()
}

func (d dearer) cacheMisses() string {
	if d.knows(load.CacheHits) {
		return "prefix-cache hits fell " + d.fromTo(load.CacheHits, percent)
	}
	return "prefill rose " + d.fromTo(load.PrefillTime, seconds) +
		" for prompts as long as before, as it does when the prefix cache misses; the server does not report its hits"
}

func (d dearer) kvPressure() string {
	var parts []string
	if d.knows(load.CacheUse) {
		parts = append(parts, "the KV cache in use went "+d.fromTo(load.CacheUse, percent))
	}
	if d.Recent.Mean(load.Preemptions) > 0 {
		perMinute := func(rate float64) string { return ui.Mean(60 * rate) }
		parts = append(parts, "preemptions went "+d.fromTo(load.Preemptions, perMinute)+" a minute")
	}
	return ui.List(parts)
}

// unknown says what was ruled out, what has changed without being a cause, and what could not be seen.
func (d dearer) unknown() string {
	const clearRise, clearFall = 1.5, 0.15
	fewerHits := d.knows(load.CacheHits) && d.Recent.Mean(load.CacheHits) <= d.Usual.Mean(load.CacheHits)-clearFall
	seen := []string{"the count of requests"}
	var changed, unseen []string
	for _, c := range []struct {
		name    string
		measure load.Measure
	}{
		{"the length of prompts", load.PromptTokens}, {"cache hits", load.CacheHits}, {"the KV cache", load.CacheUse},
		{"drafts", load.TokensPerStep},
	} {
		switch {
		case c.measure == load.CacheHits && fewerHits:
			changed = append(changed, d.cacheMisses()+", as a full KV cache would also make them")
		case d.knows(c.measure):
			seen = append(seen, c.name)
		default:
			unseen = append(unseen, c.name)
		}
	}
	if d.rose(load.OutputTokens, clearRise) {
		changed = append(changed, "replies grew "+d.fromTo(load.OutputTokens, count)+" tokens")
	}
	if !d.knows(load.CacheHits) && d.rose(load.PrefillTime, clearRise) {
		changed = append(changed, "prefill rose "+d.fromTo(load.PrefillTime, seconds))
	}
	if len(unseen) > 0 {
		changed = append(changed, ui.List(unseen)+" cannot be seen")
	}
	ruledOut := "no change in " + strings.Replace(ui.List(seen), " and ", " or ", 1) + " " + d.is + " large enough to explain it"
	return strings.Join(append([]string{ruledOut}, changed...), "; ")
}

// drivenBy gives "; 91% of the added work is tenant=agents", or nothing.
func drivenBy(drivers []verdict.Driver, t tense) (text string) {
	for _, d := range drivers {
		text += fmt.Sprintf("; %s of the added work %s %s=%s", percent(d.Share), t.is, d.Name, d.Value)
	}
	return text
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func count(n float64) string { return ui.Count(int64(math.Round(n))) }

// remedy gives the move for a dearer cause, with the engine's own flags where its kind is known.
func remedy(cause verdict.Cause, engine string, source Source) string {
	switch cause {
	case verdict.CacheMisses:
		return "Keep the start of the prompt fixed, and route each conversation to one replica. More replicas do not mend a lost cache."
	case verdict.LongPrompts:
		return "Send that traffic to other replicas, or lower the token budget of a step" + flag(engine, map[string]string{
			"vLLM": "--max-num-batched-tokens", "SGLang": "--chunked-prefill-size", "TensorRT-LLM": "--max_num_tokens",
			"TGI": "--max-batch-prefill-tokens", "llama.cpp": "--batch-size",
		}) + " so that a long prompt stalls the other streams less."
	case verdict.KVPressure:
		return "Shorten the contexts, run fewer requests at once" + flag(engine, map[string]string{
			"vLLM": "--max-num-seqs", "SGLang": "--max-running-requests", "TensorRT-LLM": "--max_batch_size", "llama.cpp": "--parallel",
		}) + ", or give the KV cache more memory" + flag(engine, map[string]string{
			"vLLM": "--gpu-memory-utilization", "SGLang": "--mem-fraction-static",
			"TensorRT-LLM": "--kv_cache_free_gpu_memory_fraction", "llama.cpp": "--ctx-size",
		}) + "."
	case verdict.DraftRejections:
		return "Check that the draft model fits this model and this traffic, or turn speculation off" +
			flag(engine, map[string]string{"vLLM": "--speculative-config", "SGLang": "--speculative-algorithm"}) + "."
	case verdict.Deferred:
		return "Look at what these requests wait for: a KV transfer, the compiling of a grammar, or the loading of an adapter."
	}
	if engine == "" && source != Engine {
		return "Compare the slow requests with earlier ones. With --upstream.metrics-url, the engine's own metrics may name the cause."
	}
	return "Compare the slow requests with earlier ones, and look in the engine's log."
}

func flag(engine string, byEngine map[string]string) string {
	if name := byEngine[engine]; name != "" {
		return " (" + name + ")"
	}
	return ""
}
