package measure

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/wire"
)

const (
	// An empty event that comes after slowestTick, and after several steps, keeps a connection alive and is no token.
	slowestTick = 500 * time.Millisecond
	// wrapperTokens bounds the tokens around a tool call that its parser does not pass on.
	wrapperTokens = 48
	// After a batch of at least batchEvents, the next may take slowestStep for each of them.
	batchEvents = 4
	slowestStep = 250 * time.Millisecond
)

// choice is the output of one choice so far. Times are since t0.
type choice struct {
	index int

	// opened is its first event, if that showed nothing, and ended its finish.
	opened, ended mark
	finish        wire.Finish
	lastChunk     time.Duration

	// all starts at its first output, or until then at its first tick. The ticks before that output are the prelude.
	all     window
	prelude prelude
	// answer starts at the first output that is not reasoning. It is kept only if reasoning came first.
	answer    *window
	lastShown time.Duration
	release   time.Duration // when the latest began
	together  int           // the events that are known to have been sent in it
	cadence   cadence
	thinking  thinking

	lastKind              wire.Kind
	shown, reasoned       bool
	inCall, announced     bool
	lastHeld, lastBatched bool
	// anonymous says that all its output is reasoning that names no reply.
	anonymous bool

	// rose is when the running count last grew, and counted the highest count on any chunk.
	rose          time.Duration
	counted       int64
	skippedBefore int
}

// mark is a time that counts only if it was seen: it came, and was not disturbed.
type mark struct {
	at   time.Duration
	seen bool
}

// prelude is the ticks before a choice's first output.
type prelude struct {
	first       mark
	ticks       int64
	firstTokens int64
}

func (c *choice) started() bool { return c.all.releases > 0 }

// answerWindow is the events from the first of the answer on.
func (c *choice) answerWindow() *window {
	if c.answer != nil {
		return c.answer
	}
	return &c.all
}

// isTick says whether an event without output stands for a token all the same.
// Backlogged says that it may have been waiting, so that its time tells nothing.
func (c *choice) isTick(delta *wire.Delta, now time.Duration, backlogged bool) bool {
	switch {
	case c.finish != wire.Unfinished, delta.Finish != wire.Unfinished:
		return false
	case delta.Tokens > 0:
		// A count that first appears after output is the final usage, not a running one.
		return delta.Tokens > c.all.lastTokens && (c.all.lastTokens > 0 || !c.started())
	case !delta.Blank:
		return false
	case !c.started():
		return c.lastChunk != 0 || !delta.Opens
	case c.keptAlive(now):
		return false
	}
	return now-c.all.last >= releaseGap || backlogged && c.ticked()
}

func (c *choice) ticked() bool { return c.all.ticks+c.prelude.ticks > 0 }

// endsOnATick says whether the finish stands for a last token that showed nothing: it came a step later, at a limit.
func (c *choice) endsOnATick() bool {
	return c.finish == wire.Limited && c.ticked() && c.cadence.step > 0 && c.ended.at-c.all.last >= c.cadence.step/2
}

func (c *choice) keptAlive(now time.Duration) bool {
	return now-c.lastChunk >= max(slowestTick, 4*c.cadence.step)
}

// forgetLoneTick drops an empty event that no other followed soon.
func (c *choice) forgetLoneTick(now time.Duration) {
	if !c.announced && c.all.ticks == 1 && c.all.events() == 1 && c.keptAlive(now) {
		c.all = window{}
	}
}

// classify says what kind of output an event is. A tick goes on with what came before it.
func (c *choice) classify(delta *wire.Delta) wire.Kind {
	kind := delta.Kind
	switch kind {
	case wire.NoText:
		return c.lastKind
	case wire.Answer:
		if delta.Call {
			c.thinking.stage = pastTags
		}
		reasoning, soFar := c.thinking.read(delta.Text)
		if soFar {
			c.answer, c.reasoned = &window{}, true
		}
		if reasoning {
			kind = wire.Reasoning
		}
	default:
		c.thinking.stage = pastTags
		if !c.shown {
			c.answer = &window{}
		}
	}
	c.reasoned = c.reasoned || kind == wire.Reasoning
	return kind
}

// nextBatchWithin is how long the next batch may take, or 0 if the latest release was none.
func (c *choice) nextBatchWithin() time.Duration {
	if c.together < batchEvents {
		return 0
	}
	return min(time.Duration(c.together)*slowestStep, longestHold)
}

// time places an event among the choice's releases and steps.
func (c *choice) time(e *event) {
	e.gap = e.at - c.all.last
	e.opensRelease = !c.started() || e.gap >= releaseGap || e.at-c.release >= longestRelease
	if !e.opensRelease {
		e.held, e.batched = c.lastHeld, c.lastBatched
		if e.seen && e.gap < waitedAfter {
			c.together++
		}
		return
	}
	sinceRelease := e.at - c.release
	e.batched = e.gap >= slowestTick && e.gap <= c.nextBatchWithin()
	c.release = e.at
	c.together = 1
	c.lastHeld = false
	c.lastBatched = e.batched
	if !e.gapSeen {
		return
	}
	step, piece := c.cadence.step, isPiece(e.size)
	if c.cadence.isLong(sinceRelease) {
		holds := e.call || c.inCall || piece && step > 0 && c.all.single()
		// No token is shorter than a byte. Past that, the silence was a stall.
		fits := step == 0 || int64(e.gap/step) <= e.size.Bytes+wrapperTokens
		e.held = holds && fits && (e.tokens == 0 || e.tokens > c.all.lastTokens+1)
		if step > 0 {
			e.spare = sinceRelease - step
		}
	}
	c.lastHeld = e.held
	if !e.held || !piece {
		c.cadence.add(sinceRelease)
	}
}

func (c *choice) add(e *event, kind wire.Kind) {
	if !e.tick && !c.shown {
		if c.started() {
			c.prelude = prelude{mark{c.all.first, c.all.firstSeen}, c.all.events(), c.all.firstTokens}
		}
		c.all, c.shown = window{}, true
	}
	if e.tokens > c.all.lastTokens {
		c.rose = e.at
	}
	c.all.add(e)
	if c.answer != nil && kind == wire.Answer {
		c.answer.add(e)
	}
	c.lastKind = kind
	if !e.tick {
		c.lastShown, c.inCall = e.at, e.call
	}
}
