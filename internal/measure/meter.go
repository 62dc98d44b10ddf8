// Package measure turns the events of one reply, and their arrival times, into
// a record. It does no I/O and never reads a clock.
package measure

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/traffic"
	"github.com/tokenpace/tokenpace/internal/wire"
)

// Options set up a Meter.
type Options struct {
	// Objective sets the deadlines of the fluidity index.
	Objective record.Objective
	// StallThreshold is the shortest gap that counts as a stall.
	StallThreshold time.Duration
	// KeepGaps fills the record's GapsMS.
	KeepGaps bool
	// MaxEvent is the size of the largest event that is measured.
	MaxEvent int
}

// Listener hears of a stream while it runs.
type Listener interface {
	// Output is each output event of the first choice.
	Output(traffic.Output)
	// Latency is a run of inter-token latencies of equal length, from any choice.
	Latency(each time.Duration, tokens int64)
}

// Meter measures one reply, in constant memory but for GapsMS.
type Meter struct {
	options  Options
	listener Listener
	decoder  *wire.Decoder
	request  wire.Request

	start time.Time // t0
	now   time.Time // arrival of the bytes being read
	lag   lag

	// choices are in order of their first delta. The first with output leads.
	choices []choice
	lead    int
	counts  countScope
	gaps    gapStats

	events  int64
	skipped int
	// firstUnseen says that the first token's true arrival was missed.
	firstUnseen bool
}

// New returns a meter for a successful reply to a request whose t0 is start.
func New(start time.Time, head wire.Head, options Options, listener Listener) *Meter {
	m := &Meter{options: options, listener: listener, request: head.Request, start: start, lead: -1}
	m.decoder = wire.NewDecoder(head, options.MaxEvent, (*sink)(m))
	return m
}

// Reply is what the reply has said so far.
func (m *Meter) Reply() *wire.Reply { return &m.decoder.Reply }

// Arrived says that bytes have come from the upstream. Late says that the
// process was paused just before, so that they may have been waiting.
func (m *Meter) Arrived(size int, at time.Time, late bool) {
	m.now = at
	m.lag.received(at, size, late)
}

// Sent reads those bytes, once the write to the client has ended.
func (m *Meter) Sent(p []byte, at time.Time) {
	m.decoder.Write(p)
	m.lag.sent(at)
}

// Stalled says whether the server owes a token and has been silent for the stall threshold.
func (m *Meter) Stalled(now time.Time) bool {
	reply := m.Reply()
	if m.lag.writing || m.lag.behind() || reply.Opaque || reply.Failed || reply.Terminated || reply.Unreadable {
		return false
	}
	for i := range m.choices {
		c := &m.choices[i]
		if c.all.events > 0 && c.finish == wire.Unfinished && c.lastKind != wire.Summary && now.Sub(c.last) >= m.options.StallThreshold {
			return true
		}
	}
	return false
}

// HeldByClient says whether the stream is blocked in a write to its client.
func (m *Meter) HeldByClient(now time.Time) bool {
	return m.lag.writing && now.Sub(m.lag.lastRead) >= blockedAfter
}

// sink keeps the decoder's callbacks out of the meter's own methods.
type sink Meter

func (s *sink) Skipped() {
	s.skipped++
	s.firstUnseen = s.firstUnseen || s.events == 0
}

func (s *sink) Delta(delta wire.Delta) {
	m := (*Meter)(s)
	position := m.find(delta.Choice)
	c := &m.choices[position]
	m.counts.note(delta)
	if c.isOutput(delta) {
		m.output(position, delta)
	}
	c.finish = max(c.finish, delta.Finish)
	c.counted = max(c.counted, delta.Tokens)
}

func (m *Meter) find(index int) int {
	for i := range m.choices {
		if m.choices[i].index == index {
			return i
		}
	}
	m.choices = append(m.choices, choice{index: index})
	return len(m.choices) - 1
}

func (m *Meter) output(position int, delta wire.Delta) {
	c := &m.choices[position]
	if m.events == 0 {
		m.lead = position
		m.firstUnseen = m.firstUnseen || m.lag.behind()
		m.gaps.first(m.now.Sub(m.start), m.options.Objective)
	}
	m.events++

	hidden := c.lastKind == wire.Summary || delta.Kind == wire.Summary || m.Reply().Opaque
	seen := c.all.events > 0 && !m.lag.behind() && c.skippedBefore == m.skipped
	c.skippedBefore = m.skipped
	step := c.advance(m.now, delta, m.countsPerChoice())

	if seen && step.latencyTokens > 0 {
		m.listener.Latency(step.latency/time.Duration(step.latencyTokens), step.latencyTokens)
	}
	if seen {
		m.gaps.longest = max(m.gaps.longest, step.gap)
		m.gaps.seen = true
	}
	if position != m.lead {
		return
	}
	if seen && m.options.KeepGaps {
		m.gaps.keep(step.gap)
	}
	if seen && !hidden {
		m.gaps.add(step.gap, step.tokens, m.options)
	}
	// An event that adds nothing to the running count belongs to the step before it.
	if step.counted && step.tokens == 0 && !hidden {
		return
	}
	first := m.events == 1
	m.listener.Output(traffic.Output{
		At: m.now, Events: 1, Tokens: float64(step.tokens),
		Disturbed: first && m.firstUnseen || !first && (!seen || hidden),
	})
}

// countsPerChoice says whether a running count belongs to the choice that it comes with.
func (m *Meter) countsPerChoice() bool { return len(m.choices) == 1 || m.counts.perChoice }

// countScope finds out whether running counts are for each choice, as vLLM's
// are, or for all together. A total would rise from one choice to the next.
type countScope struct {
	perChoice bool
	last      wire.Delta
}

func (s *countScope) note(delta wire.Delta) {
	if delta.Tokens == 0 || delta.Kind == wire.NoText && delta.Finish != wire.Unfinished {
		return
	}
	s.perChoice = s.perChoice || delta.Choice != s.last.Choice && delta.Tokens <= s.last.Tokens
	s.last = delta
}
