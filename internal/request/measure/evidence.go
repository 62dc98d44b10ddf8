package measure

import (
	"math"
	"time"

	"github.com/tokenpace/tokenpace/internal/wire"
)

// evidence is all that a finished stream shows of when its tokens were made:
//
//	t0 ── greeting ── opened ── silence ── first event ── span ── last event ── tail ── finish
//
// Times are in seconds. They and the counts are sums over the choices.
type evidence struct {
	tally
	choices, naturalEnds float64
	// tokens is the server's count of those in these events and around them, or wire.Unknown.
	tokens int64
	// reasoning is a further count, of tokens that came before them all.
	reasoning float64

	// wait runs from t0 to the first event. Ticks before the first output are events, and took ticking.
	wait, ticking, span, tail float64
	// lingering runs from the last event to the last byte, which may come well after the finish.
	lingering float64
	// greeting and silence are known only if opened.
	greeting, silence float64
	opened            bool
	// step is the first choice's usual gap between releases; 0 if unknown.
	step float64
	// scatter is the relative standard error of the mean gap.
	scatter float64

	counted bool // each event has a running count
	// timed says that both ends were seen, and paused that no more than the sidecar stood still between them.
	timed, paused bool
	// ticksUnseen says that there were ticks before the first output, at unknown times.
	ticksUnseen    bool
	calls, skipped bool
	hidesReasoning bool
}

// gather sums the choices' windows: those of the answer alone, or else all.
func (m *Meter) gather(answerOnly bool, tokens int64) evidence {
	e := evidence{
		tokens: tokens, step: m.choices[m.lead].cadence.step.Seconds(), scatter: m.gaps.scatter(), hidesReasoning: m.request.HidesReasoning,
		opened: true, counted: m.countsPerChoice(), timed: !m.firstUnseen, paused: !m.lag.blocked,
	}
	var ticks prelude
	var ticking, tickWait, afterShown time.Duration
	for i := range m.choices {
		c := &m.choices[i]
		w := &c.all
		if answerOnly {
			w = c.answerWindow()
		}
		if w.releases == 0 {
			continue
		}
		e.merge(&w.tally)
		e.choices++
		e.wait, e.span = e.wait+w.first.Seconds(), e.span+(w.last-w.first).Seconds()
		e.greeting += c.opened.at.Seconds()
		e.opened = e.opened && c.opened.seen && w.first == c.all.first
		e.counted = e.counted && w.firstTokens > 0
		e.timed = e.timed && w.firstSeen && w.lastSeen
		e.calls = e.calls || c.inCall
		e.skipped = e.skipped || c.skippedBefore < m.skipped
		if c.ended.seen && c.ended.at-w.last >= releaseGap {
			e.tail += (c.ended.at - w.last).Seconds()
		}
		e.lingering += (m.now - w.last).Seconds()
		if c.finish == wire.Natural {
			e.naturalEnds++
		}
		if c.shown {
			afterShown += w.last - max(c.lastShown, w.first)
		}
		if p := c.prelude; p.ticks > 0 && w.first == c.all.first {
			ticks.ticks += p.ticks
			ticks.firstTokens += p.firstTokens
			ticking = ticking + w.first - p.first.at
			tickWait += p.first.at
			e.ticksUnseen = e.ticksUnseen || !p.first.seen
		}
	}
	e.unbatch()
	if e.tokens != wire.Unknown && e.tokens < e.events()+ticks.ticks && e.ticks <= e.plain.events {
		// Usage says that the empty events after the first output were no tokens.
		e.plain.events -= e.ticks
		e.plain.time -= afterShown
		e.span, e.ticks = e.span-afterShown.Seconds(), 0
	}
	if e.bearsOut(ticks, ticking.Seconds(), tickWait.Seconds()) {
		e.addPrelude(ticks, ticking)
	} else {
		e.ticksUnseen = false
	}
	e.silence = e.wait - e.greeting
	return e
}

// unbatch takes releases apart where their events came one by one, from a very fast engine.
func (e *evidence) unbatch() {
	inside := e.events() - e.releases
	if inside == 0 || e.inner < time.Duration(inside)*waitedAfter {
		return
	}
	if inside > e.releases {
		e.step = e.inner.Seconds() / float64(inside)
	}
	firsts, all := int64(e.choices), e.opening
	share := func(n int64) int64 { return n * firsts / all.events }
	first := wire.Size{Bytes: share(all.size.Bytes), Words: share(all.size.Words), Dense: share(all.size.Dense)}
	rest := wire.Size{Bytes: all.size.Bytes - first.Bytes, Words: all.size.Words - first.Words, Dense: all.size.Dense - first.Dense}
	e.plain.add(stretch{all.time, all.events - firsts, rest})
	e.opening, e.releases = stretch{0, firsts, first}, e.releases+inside
}

// bearsOut says whether the empty events before the first output were tokens:
// by their running count, or by usage, or by coming at the stream's own pace.
func (e *evidence) bearsOut(p prelude, ticking, wait float64) bool {
	if p.ticks == 0 || p.firstTokens > 0 {
		return p.ticks > 0
	}
	if e.tokens != wire.Unknown && e.tokens < e.events()+p.ticks || !e.leavesTimeForAToken(wait, e.step) {
		return false
	}
	if e.tokens != wire.Unknown && float64(p.ticks) > e.naturalEnds && float64(e.tokens-e.events()-p.ticks) <= e.naturalEnds {
		return true
	}
	const nearFactor = 3
	each := ticking / float64(p.ticks)
	return each > 0 && math.Abs(math.Log(each/e.step)) <= math.Log(nearFactor)
}

// leavesTimeForAToken says whether an event at this time since t0 can have come
// with the first token, which takes at least about one step.
func (e *evidence) leavesTimeForAToken(sinceStart, step float64) bool {
	return sinceStart/e.choices >= 0.75*step
}

// addPrelude starts the window at the first tick.
func (e *evidence) addPrelude(p prelude, ticking time.Duration) {
	firsts := int64(e.choices)
	e.ticking = ticking.Seconds()
	e.wait, e.span = e.wait-e.ticking, e.span+e.ticking
	// The first output releases what the ticks held, so its size says nothing.
	steps := stretch{time: ticking, events: p.ticks + e.opening.events - firsts}
	if e.ticksUnseen {
		e.lost.add(steps)
	} else {
		e.plain.add(steps)
	}
	e.opening = stretch{events: firsts}
	e.releases += p.ticks
	e.ticks += p.ticks
	e.firstTokens, e.counted = p.firstTokens, e.counted && p.firstTokens > 0
}

// unshown is the tokens that usage counts beyond one for each event.
func (e *evidence) unshown() float64 { return float64(e.tokens - e.events()) }

// matches says whether there is one token for each event, give or take end tokens that were not streamed.
func (e *evidence) matches() bool {
	return e.tokens != wire.Unknown && e.unshown() >= 0 && e.unshown() <= e.naturalEnds
}

// startsWithPiece says whether the first release is surely more than one token.
func (e *evidence) startsWithPiece() bool {
	n := max(e.opening.events, 1)
	return isPiece(wire.Size{Bytes: e.opening.size.Bytes / n, Words: e.opening.size.Words / n})
}

// startsHeld says whether there is a sign, other than counts and times, that tokens came before the first event.
func (e *evidence) startsHeld() bool { return e.firstCall || e.startsWithPiece() || e.hidesReasoning }

// overfull says whether usage counts more tokens than the text is likely to be. Text has about four bytes for each.
func (e *evidence) overfull() bool { return e.bytes() < 2*e.tokens }
