package episode

import (
	"fmt"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/ui"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// Word fills in Summary and Advice, which hold no time and not the model's name.
// Summary addresses nobody, since it may be sent to a provider.
func (e *Episode) Word(source Source) {
	e.Source = source
	e.Summary = strings.TrimSpace(e.Story() + " " + ui.Sentence(e.harm()))
	if e.Recalled == "" {
		e.Advice = e.adviceFor(source)
	}
}

func (e *Episode) adviceFor(source Source) string {
	return Advice(&verdict.Finding{State: e.State, Cause: e.Cause, Partial: e.Partial, Pooled: e.Pooled, Engine: e.Engine}, source)
}

// Check is the advice in words that a provider can read too.
func (e *Episode) Check() string {
	if e.Source == Engine {
		return e.Advice
	}
	return e.adviceFor(anyone)
}

// Story is the summary without the count of requests.
func (e *Episode) Story() string {
	if e.Recalled != "" {
		return e.Recalled
	}
	var sentences []string
	for _, clause := range append(e.account(e.Source), e.Hardware) {
		if clause != "" {
			sentences = append(sentences, ui.Sentence(clause))
		}
	}
	return strings.Join(sentences, " ")
}

// account tells what users felt, and then why, if that is known.
func (e *Episode) account(source Source) []string {
	driven := drivenBy(e.Drivers, past())
	if e.Work == nil {
		return []string{e.symptom(source) + driven}
	}
	d := dearer{e.Work, past(), source}
	felt := d.felt()
	if e.Overload == verdict.OwnQueue {
		felt += "; " + e.queue()
	}
	return []string{felt, d.why(e.Cause) + driven}
}

// Text tells a worded episode whole, in a zone.
func (e *Episode) Text(zone *time.Location) string {
	return e.Headline() + ", " + e.When(zone) + ". " + e.Summary + " " + e.Advice
}

// Headline names the model, the server and the state: "llama on gpu-1:8000 is contended (slow decode)".
func (e *Episode) Headline() string {
	where, verb := ui.Name(e.Model), "was"
	if e.Upstream != "" && e.Replicas <= 1 {
		where += " at " + e.Upstream
	}
	if e.Replicas > 1 {
		where += " on " + ui.Plural(e.Replicas, "replica")
	} else if e.Instance != "" {
		where += " on " + e.Instance
	}
	if e.Ongoing {
		verb = "is"
	}
	return fmt.Sprintf("%s %s %s (%s)", where, verb, e.State, CauseName(e.Cause))
}

// When gives the time and length in a zone: "Mar 2, 14:05 to 14:17 CET (12 min)". A short episode's times have seconds.
func (e *Episode) When(zone *time.Location) string {
	const day = "Jan 2, "
	from := e.From.In(zone)
	to := e.To.In(zone)
	clock := "15:04"
	length := " (" + ui.Span(e.Length()) + ")"
	if e.Ongoing {
		return "since " + from.Format(day) + ui.InZone(from, clock) + length
	}
	if e.Length() < 2*time.Minute {
		clock = time.TimeOnly
	}
	end := ui.InZone(to, clock)
	if to.YearDay() != from.YearDay() {
		end = to.Format(day) + end
	}
	return from.Format(day+clock) + " to " + end + length
}

func (e *Episode) symptom(source Source) string {
	switch {
	case e.Cause == verdict.Unreachable && source == Engine:
		return "the engine's metrics page did not answer"
	case e.State == verdict.Failing:
		return failedHow(e.Cause)
	case e.Cause == verdict.Stalled:
		return "nothing came out, for up to " + seconds(e.Silence)
	case e.Cause == verdict.OwnPace && e.Pace > 0:
		return "a load of " + Streams(e.Streams) + " pushed decode past the objective, to " + seconds(e.Pace) + " a token"
	case e.Cause == verdict.OwnPace:
		return "a load of " + Streams(e.Streams) + " pushed decode past the objective"
	}
	text := e.slowdown()
	if e.IsFeltAsWait() {
		text = e.queue()
	}
	switch e.Cause {
	case verdict.SinceRestart:
		text = "after a restart, " + text
	case verdict.Bypass:
		text += ", while the engine ran " + ui.Mean(e.Bypassing) + " requests that went around the proxy"
	case verdict.OwnOtherModel:
		text += ", under the load on " + otherModel(e.OtherModel)
	}
	return text
}

func (e *Episode) slowdown() string {
	if e.SlowdownRatio < feltRatio {
		return "decode was slower than expected"
	}
	text := "decode was " + slower(e.SlowdownRatio)
	if e.UsualPace > 0 {
		text += " than " + reference(e.Reference, e.UsualPace) + " a token"
	}
	if e.PeakRatio >= feltRatio*e.SlowdownRatio {
		text += ", and " + slower(e.PeakRatio) + " at the peak"
	}
	return text
}

func (e *Episode) queue() string {
	text := "requests queued"
	if e.Wait > 0 {
		text += " for about " + seconds(e.Wait)
	}
	if e.State == verdict.Contended {
		return text + ", though the load left room"
	}
	return text + " behind " + Streams(e.Streams) + ", with up to " + ui.Mean(e.PeakQueued) + " waiting"
}

func failedHow(cause verdict.Cause) string {
	switch cause {
	case verdict.Throttled:
		return "the server refused requests as too many"
	case verdict.Unreachable:
		return "the server could not be reached, or gave no answer"
	case verdict.Interrupted:
		return "replies broke off before their end"
	case verdict.Rejected:
		return "the server refused the key or the model of every request"
	}
	return "the server answered with errors"
}

func (e *Episode) harm() string {
	all, failed := ui.Plural(e.Requests, "request"), e.Failed()
	switch {
	case failed > 0 && (e.Hurt <= failed || e.State == verdict.Failing):
		return ui.Count(failed) + " of " + all + " failed: " + e.FailureList()
	case failed > 0:
		return fmt.Sprintf("it hurt %s of %s, and %s failed: %s", ui.Count(e.Hurt), all, ui.Count(failed), e.FailureList())
	case e.Hurt > 0:
		return "it hurt " + ui.Count(e.Hurt) + " of " + all
	case e.Requests > 0:
		return all + " ran in that time"
	}
	return ""
}

// FailureList counts the failures by status: "40 × throttled 429, 2 × error 503".
func (e *Episode) FailureList() string {
	kinds := make([]string, len(e.Failures))
	for i, f := range e.Failures {
		kinds[i] = ui.Count(f.Requests) + " × " + f.String()
	}
	return strings.Join(kinds, ", ")
}

// Figures tells how a request fared: "312 ms to the first token, 80.1 ms a token".
func (x Example) Figures() string {
	var parts []string
	if x.Outcome != request.OK {
		parts = append(parts, x.String())
	}
	if x.TTFT > 0 {
		parts = append(parts, ui.Seconds(x.TTFT)+" to the first token")
	}
	if x.TPOT > 0 {
		parts = append(parts, ui.Seconds(x.TPOT)+" a token")
	}
	return strings.Join(append(parts, ui.Seconds(x.Duration)+" in all"), ", ")
}

// CauseName names a cause in a few words.
func CauseName(cause verdict.Cause) string {
	switch cause {
	case verdict.Stalled:
		return "streams stalled"
	case verdict.BelowPromise:
		return "slower than promised"
	case verdict.SinceRestart:
		return "slower since a restart"
	case verdict.ForeignQueue:
		return "unexplained queue"
	case verdict.Bypass:
		return "traffic around the proxy"
	case verdict.OwnQueue:
		return "queue under load"
	case verdict.OwnPace:
		return "slowed by the load"
	case verdict.OwnOtherModel:
		return "another model's load"
	case verdict.KVPressure:
		return "full KV cache"
	case verdict.DraftRejections:
		return "drafts rejected"
	case verdict.Deferred:
		return "deferred requests"
	case verdict.Unknown:
		return "cause unknown"
	}
	return strings.ReplaceAll(string(cause), "_", " ")
}

// Advice gives the move that fits a state and its cause, in whole sentences. A healthy server needs none.
func Advice(f *verdict.Finding, source Source) string {
	state, cause := f.State, f.Cause
	switch {
	case state == verdict.Idle && source == Traffic:
		return "With --probe.every, tokenpace keeps measuring while there is no traffic."
	case state == verdict.Learning && source == Traffic && f.Unseen == "":
		return "There is no baseline yet. Keep the traffic coming."
	case !IsTrouble(state):
		return ""
	case state == verdict.Failing:
		return failingAdvice(cause, source)
	case isDear(cause) && !f.Backlog:
		return remedy(cause, f.Engine, source)
	case f.Backlog:
		return "Wait for the queue to drain. More replicas would only shorten that."
	case f.Pooled && cause == verdict.SlowDecode:
		return "Count the frontend's workers, and watch their own pages to find a slow one."
	case f.Partial && source == Traffic && state == verdict.Contended && cause != verdict.Stalled:
		return "Check the rest of your traffic to this server first, then the GPU or the provider."
	}
	switch cause {
	case verdict.Bypass:
		return "Find the clients that reach the engine directly, and send them through the proxy or move them elsewhere."
	case verdict.OwnQueue:
		return "Add replicas, admit less, or give the engine more slots if its memory allows."
	case verdict.OwnPace:
		return "Add replicas, or give the engine fewer slots so that each stream keeps its pace."
	case verdict.OwnOtherModel:
		return "Move one of the models to another GPU, or admit less of the other."
	case verdict.SlowerThanPeers:
		return "Compare this replica's GPU and settings with its peers', or drain it."
	case verdict.SinceRestart:
		return "Look at what changed with the restart: the version, the flags or the node. " +
			"Roll back, or if it was meant, reset the baseline or give a new --baseline.id."
	case verdict.Stalled:
		return move(source, "Look in the engine's log for a hang or a GPU error, and restart it if it stays stuck.")
	case verdict.ForeignQueue:
		return move(source, "Look for other clients of this server, and for a cut in its slots or KV memory.")
	}
	return move(source, "Check the GPU for other tenants, throttling and errors.")
}

// move fits the check of a server to who can make it: a prober is a customer, and whoever reads an engine's metrics runs it.
func move(source Source, check string) string {
	switch source {
	case Probes:
		return "Send the provider these times and request ids."
	case Engine, anyone:
		return check
	}
	return check + " If a provider runs it, send them these times and request ids."
}

func failingAdvice(cause verdict.Cause, source Source) string {
	switch cause {
	case verdict.Rejected:
		return "Check the API key, the account's credit, and that the model's name is still served."
	case verdict.Throttled:
		if source == Engine {
			return "The engine is at its admission limit. Add replicas, send less, or raise that limit."
		}
		if source == anyone {
			return "Check the rate limit and the quota against the load that was sent."
		}
		return "Send less or retry later, or ask for a higher rate limit or quota."
	case verdict.Unreachable:
		return "Check that the server is running, and that its address, port and scheme are right."
	case verdict.Interrupted:
		return move(source, "Look for a restart of the engine, or a timeout in whatever stands before it.")
	}
	return move(source, "Look in the engine's log for the errors, such as running out of memory.")
}
