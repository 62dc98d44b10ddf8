package measure

import (
	"math"

	"github.com/tokenpace/tokenpace/internal/wire"
)

// Held output is tokens that were made while nothing was shown. Whatever held
// them, they were made before the first event, inside a long gap, or after the
// last event. The pace is the time between two events over the tokens made
// between them, so it comes down to finding the head: those made before the first.

const (
	// minSpreadReleases is the fewest that give a pace when it is not known how
	// tokens are spread over them: the first one's unknown share is then small.
	minSpreadReleases = 8
	// minBatches is the same for releases of several events, whose tokens can be counted.
	minBatches = 4
	// minPlainGaps is the fewest that give a pace for a stream whose other gaps held an unknown number of tokens.
	minPlainGaps = 4
	// Up to fewTokens may go unshown in any stream: a tag that a parser drops, or a split character.
	fewTokens = 2.5
	// paceDrift is how much the pace before the first event may differ from that after it.
	paceDrift = 0.03
	// heldGapDoubt is the share of a held gap that may have gone to another request's prefill.
	heldGapDoubt = 0.25
	// A held time that rests on the pace is given only if it is good to tolerableSeconds.
	tolerableSeconds = 0.1
)

// reading is what the evidence says of the engine. Times are in seconds.
type reading struct {
	// pace is the time for each token, or 0 if unknown. It is exact if each event's tokens are known.
	pace  float64
	exact bool
	// head counts the tokens before the first event, besides its own one for each choice; NaN if unknown.
	head float64
	// leftOver is the tokens that no gap accounts for, however few; NaN if unknown.
	leftOver float64
	// tail is the time after the last event that was spent on tokens.
	tail float64
	// regular says that the first event is like the others, which each hold several tokens.
	regular bool
	// silentLater says that tokens were made in silence after the first event.
	silentLater bool

	// held runs from the engine's first token to the first event; NaN if unknown.
	held float64
}

// read finds the engine's pace and first token from the wire alone.
func (e *evidence) read(habits *Habits) reading {
	r := reading{leftOver: math.NaN(), silentLater: e.held.events > 0}
	switch {
	case e.counted && e.lastTokens > e.firstTokens:
		e.byRunningCount(&r)
	case e.tokens == wire.Unknown, e.matches():
		e.byEvents(&r)
	case e.single() && e.plain.events >= 2 && e.unshown() > 0:
		e.bySteps(&r)
	default:
		e.bySize(&r)
	}
	if e.tooFewBatches() {
		r.pace, r.leftOver = 0, math.NaN()
		if float64(e.opening.events) > fewTokens*e.choices || e.perRelease() >= batchEvents {
			r.head = math.NaN()
		}
	}
	r.head, r.leftOver = r.head+e.reasoning, r.leftOver+e.reasoning
	r.held = e.timeOfHead(&r)
	e.useOpening(&r, habits)
	if !e.timed || e.lost.events > 0 && !e.paused && !r.exact || e.ticksUnseen && e.counted {
		r.pace = 0
	}
	if e.ticksUnseen {
		r.held = math.NaN()
	}
	return r
}

func (e *evidence) byRunningCount(r *reading) {
	inside := float64(e.lastTokens - e.firstTokens)
	r.pace, r.exact = e.span/inside, e.paused
	r.head = float64(e.firstTokens) - e.choices
	r.leftOver = r.head
	r.regular = float64(e.firstTokens)/e.choices <= 2*inside/math.Max(float64(e.releases)-e.choices, 1)
	if last := float64(e.tokens - e.lastTokens); last > 0 && e.tail > 0 {
		r.tail = last * r.pace
		r.silentLater = r.silentLater || last > fewTokens*e.choices
	}
}

// byEvents takes each event for one token.
func (e *evidence) byEvents(r *reading) {
	steps := e.plain
	r.head, r.regular, r.exact = float64(e.opening.events)-e.choices, e.batchesAreRegular(), true
	if e.tokens != wire.Unknown {
		steps.add(e.held)
		r.silentLater, r.leftOver = false, r.head+e.unshown()
	} else {
		// A server that sends ticks has an event for each token, though a stop string cuts their text elsewhere.
		if !e.single() && (e.ticks == 0 || !e.small()) || e.held.events > 0 && steps.events < minPlainGaps {
			steps = stretch{}
		}
		if e.firstCall && e.ticking == 0 || e.startsWithPiece() || e.hidesReasoning && e.ticking == 0 {
			r.head = math.NaN()
		}
	}
	if steps.events > 0 {
		r.pace = steps.time.Seconds() / float64(steps.events)
	}
}

// bySteps places the tokens that single-token events cannot hold, at the pace of those events.
func (e *evidence) bySteps(r *reading) {
	plainPace := e.plain.time.Seconds() / float64(e.plain.events)
	step := math.Min(e.step, plainPace)
	if step <= 0 {
		e.bySize(r)
		return
	}
	left := e.unshown() - float64(e.extraWords) - math.Max(0, e.held.time.Seconds()/step-float64(e.held.events))
	// A finish that comes far later than the tokens would take was late for another reason.
	if e.tail >= step/2 && e.tail <= (2*e.unshown()+1)*plainPace {
		r.tail, left = e.tail, left-e.tail/step
		r.silentLater = r.silentLater || e.tail/step > fewTokens*e.choices
	}
	inBatch := float64(e.opening.events) - e.choices
	r.head, r.leftOver, r.regular = inBatch, inBatch+math.Max(left, 0), e.batchesAreRegular()

	// A long gap may have made a character of several tokens, and where some events hold two words, more hold two tokens.
	inText := 2*fewTokens*e.choices + math.Min(e.spare.Seconds()/step, float64(e.plain.size.Dense)) + 3*float64(e.extraWords)
	startsHeld := e.startsHeld()
	couldBeInText := 4*e.plain.size.Dense > e.plain.size.Bytes && float64(e.plain.size.Dense) >= left
	// Plain words cannot hold the tokens, so it is enough that the wait had time for them under a lighter load.
	const fasterBefore = 3
	cameFirst := e.ticking == 0 && (e.hadTimeFor(left*step) || !couldBeInText && e.hadTimeFor(left*step/fasterBefore))
	switch {
	case left <= inText && !startsHeld, left <= 0:
	case (e.ticking > 0 || !e.hadTimeFor(left*step)) && e.lingering-r.tail >= left*step/2:
		r.pace, r.silentLater, r.leftOver = plainPace, true, inBatch
		return
	case left <= inText+e.mostSpare.Seconds()/step && !startsHeld:
		// One silence in the middle could have made them all, unless it was a stall and they came first.
		r.silentLater = true
		if cameFirst {
			r.head = math.NaN()
			return
		}
	case !cameFirst:
		e.bySize(r)
		return
	case couldBeInText && !startsHeld:
		r.head = math.NaN()
		return
	default:
		r.head, r.regular = r.leftOver, false
	}
	e.spread(r)
}

// bySize spreads tokens over events that hold several, as from speculative decoding or a timer.
func (e *evidence) bySize(r *reading) {
	r.head, r.leftOver, r.tail = 0, math.NaN(), 0
	longTail := e.tail > 2*e.step*e.choices && e.tail > e.span/10 || e.overfull() && e.lingering > e.leastTimeOfUnshown()/2
	if e.calls || e.firstCall {
		r.tail, longTail = e.tail, false
	}
	few := float64(e.releases) < minSpreadReleases
	switch {
	case e.ticking > 0:
	case e.firstCall, e.startsWithPiece() && few, e.overfull() && e.hadTimeFor(e.leastTimeOfUnshown()):
		r.head = math.NaN()
		return
	case float64(e.opening.size.Words) > e.choices || float64(e.opening.events) > e.choices || e.startsWithPiece():
		share := float64(e.opening.size.Bytes) / float64(e.bytes())
		r.head = math.Max(0, share*float64(e.tokens)-e.choices)
		r.regular = share*float64(e.releases) <= 2*e.choices
	}
	if !few && !longTail {
		e.spread(r)
	}
}

// leastTimeOfUnshown is how long the tokens that the text cannot be would take, at the pace of those that it can.
func (e *evidence) leastTimeOfUnshown() float64 {
	inText := math.Max(float64(e.bytes())/2, float64(e.events()))
	return (float64(e.tokens) - inText) * e.span / inText
}

// spread gives the pace of the tokens after the head.
func (e *evidence) spread(r *reading) {
	// An event that was too large to read may have held any number of tokens, and its time is not in the span.
	if inside := float64(e.tokens) - e.choices - r.head; inside > 0 && !e.skipped {
		r.pace = (e.span + r.tail) / inside
	}
}

// hadTimeFor says whether work of this length fits before the first event.
func (e *evidence) hadTimeFor(seconds float64) bool { return seconds <= 1.05*e.wait+e.step*e.choices }

func (e *evidence) batchesAreRegular() bool {
	return float64(e.opening.events*e.releases) <= 2*float64(e.events())*e.choices
}

// tooFewBatches says whether events came together in a way that says nothing
// of the pace: in a few releases, or as the rush of a reply that was made before.
func (e *evidence) tooFewBatches() bool {
	// A batch can arrive in parts, so one gap that is most of the span also shows that there were few.
	few := float64(e.releases) < minBatches*e.choices || e.longest.Seconds() > 0.4*e.span
	return e.perRelease() >= 2 && few || e.perRelease() >= batchEvents && e.span < e.wait/4
}

func (e *evidence) perRelease() float64 {
	return float64(e.events()-e.lost.events) / float64(e.releases)
}

// timeOfHead turns the head into time, where the pace allows that with little error.
func (e *evidence) timeOfHead(r *reading) float64 {
	if r.head < 1.5*e.choices {
		if e.firstCall && !r.exact { // its opening took some tokens
			return math.NaN()
		}
		return 0
	}
	held := r.head * r.pace
	doubt := held * paceDrift / e.choices
	if !r.regular { // else the scatter is that of events within their batches
		// Both the steps that gave the pace and those of the head are samples.
		scatter := e.scatter * math.Sqrt(1+float64(e.plain.events)/r.head)
		doubt += (held*scatter + heldGapDoubt*e.held.time.Seconds()) / e.choices
	}
	switch {
	case held > 0 && e.hadTimeFor(held) && (held < e.wait || !r.regular) && doubt <= tolerableSeconds:
		return math.Min(held, e.wait) / e.choices
	case r.regular && e.reasoning == 0 && !math.IsNaN(r.head):
		return 0
	}
	return math.NaN()
}

// useOpening takes the event that opened the reply for the engine's first token,
// if that is borne out, and notes whether it was. Many servers send it at once.
func (e *evidence) useOpening(r *reading, habits *Habits) {
	if !e.opened {
		return
	}
	step, whole := e.step, 0.0
	if inside := float64(e.tokens) + e.reasoning - e.choices; e.tokens != wire.Unknown && inside > 0 {
		whole = (e.silence + e.span + r.tail) / inside
	}
	if step == 0 || whole > 0 && whole < step {
		step = whole
	}
	silentSteps := e.silence / e.choices / math.Max(step, releaseGap.Seconds())
	switch {
	case !e.leavesTimeForAToken(e.greeting, step):
		habits.noteOpening(false)
		return
	case silentSteps < 0.5:
		if step > 0 && r.head < fewTokens {
			habits.noteOpening(true)
		}
		return
	case e.matches() && e.reasoning == 0 && !e.opensWithATick():
		if silentSteps > 2 {
			habits.noteOpening(false)
		}
		return
	case whole == 0:
		if habits.opensWithFirstToken() && e.tokens == wire.Unknown {
			r.held = e.silence / e.choices
		}
		return
	}
	if e.explainsSilence(r, whole, habits) {
		r.held, r.regular = e.silence/e.choices, false
		// The whole span holds every token, but a slow client may have held up the server inside it.
		r.pace, r.exact = whole, r.exact && e.lost.events == 0
	}
}

// opensWithATick says whether the one token that no event stands for is likelier the opening event than an end token.
func (e *evidence) opensWithATick() bool { return e.ticking > 0 && e.unshown() > 0 && e.tail == 0 }

// explainsSilence says whether the tokens that usage counts fill the time from the opening event to the next.
func (e *evidence) explainsSilence(r *reading, whole float64, habits *Habits) bool {
	if math.IsNaN(r.leftOver) {
		inEvents := float64(e.tokens) + e.reasoning - e.silence/whole
		somethingHeld := math.IsNaN(r.head) || e.reasoning > 0 || habits.opensWithFirstToken()
		return somethingHeld && inEvents >= 0.75*float64(e.events())
	}
	pace := r.pace
	if pace == 0 {
		pace = e.step
	}
	const slack = 1.25
	expected := r.leftOver * pace
	switch {
	case e.silence < (expected-e.spare.Seconds())/slack-2*pace*e.choices && e.silence < r.leftOver*e.step/2:
		return false
	case e.silence <= slack*expected+pace/2*e.choices && (e.startsHeld() || expected > e.spare.Seconds()+pace/2):
		habits.noteOpening(true)
		return true
	}
	// Another's prefill can stretch the silence, as a queue would, and can pass for tokens in a later gap.
	most := (e.unshown()+e.reasoning)*pace - r.tail
	return habits.opensWithFirstToken() || e.startsHeld() && e.silence <= slack*most
}
