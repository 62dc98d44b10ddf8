package measure

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/wire"
)

// choice is the output of one choice so far.
type choice struct {
	index  int
	finish wire.Finish

	// all and answer are the two windows that TPOT can be taken over.
	all, answer window
	last        time.Time
	lastKind    wire.Kind
	hasText     bool
	reasoned    bool
	bytes       int64

	// tokens is the running count at the last output event, and rose the time it last grew.
	tokens int64
	rose   time.Time
	// counted is the highest count on any chunk, with or without output.
	counted       int64
	skippedBefore int
}

// window runs from an output event to the choice's last.
type window struct {
	first  time.Time
	events int64
	// firstTokens is the running count at its first event; 0 without running usage.
	firstTokens int64
}

func (w *window) add(at time.Time, tokens int64) {
	if w.events == 0 {
		w.first, w.firstTokens = at, tokens
	}
	w.events++
}

// step is what one output event added.
type step struct {
	gap time.Duration
	// counted says that running usage gave tokens, the number in this event.
	counted bool
	tokens  int64
	// latency is to be spread over latencyTokens; 0 of them if the count did not rise.
	latency       time.Duration
	latencyTokens int64
}

func (c *choice) isOutput(delta wire.Delta) bool {
	if delta.Kind != wire.NoText {
		return true
	}
	// A count that first appears after output is the final usage, not a running one.
	running := c.all.events == 0 || c.tokens > 0
	return delta.CountShowsOutput && running && delta.Tokens > c.tokens &&
		delta.Finish == wire.Unfinished && c.finish == wire.Unfinished
}

func (c *choice) advance(at time.Time, delta wire.Delta, countIsOwn bool) step {
	s := step{gap: at.Sub(c.last), latency: at.Sub(c.last), latencyTokens: 1}
	switch {
	case delta.Tokens == 0 || !countIsOwn:
	case c.all.events == 0:
		s.counted, s.tokens = true, delta.Tokens
	case c.tokens > 0:
		s.counted, s.tokens = true, max(delta.Tokens-c.tokens, 0)
		s.latency, s.latencyTokens = at.Sub(c.rose), s.tokens
	}
	if delta.Tokens > c.tokens {
		c.tokens, c.rose = delta.Tokens, at
	}

	// An event without text goes on with what came before it, or else belongs to what follows.
	kind := delta.Kind
	if kind == wire.NoText {
		kind = c.lastKind
	} else if !c.hasText && kind != wire.Answer {
		c.answer = window{}
	}
	c.all.add(at, delta.Tokens)
	if kind == wire.Answer || kind == wire.NoText {
		c.answer.add(at, delta.Tokens)
	}
	c.last, c.lastKind = at, kind
	c.hasText = c.hasText || delta.Kind != wire.NoText
	c.reasoned = c.reasoned || kind == wire.Reasoning
	c.bytes += int64(delta.Bytes)
	return s
}
