// Package measure turns the events of one reply, and their arrival times, into
// a record. It does no I/O and never reads a clock.
package measure

import (
	"time"

	"github.com/tokenpace/tokenpace/exporter/labels"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/wire"
)

const (
	// longestHold is how long a stream that may be holding a tool call is given before it counts as stalled.
	longestHold = 30 * time.Second
	// choiceMemory is about what each choice after the first holds.
	choiceMemory = 1 << 10
)

// Options set up a Meter.
type Options struct {
	// Objective sets the deadlines of the fluidity index.
	Objective request.Objective
	// StallThreshold is the shortest gap that counts as a stall.
	StallThreshold time.Duration
	// KeepGaps fills the record's GapsMS.
	KeepGaps bool
	// MaxEvent is the size of the largest event whose output is measured.
	MaxEvent int
	// Budget grants any memory past a few KiB. If nil, there is no limit.
	Budget wire.Budget
	// Habits is shared by the meters of one upstream. If nil, each reply stands alone.
	Habits *Habits
}

// Listener hears of a stream while it runs.
type Listener interface {
	// Output is each event of the first choice that stands for tokens.
	Output(request.Output)
	// Latency is a run of inter-token latencies of equal length, from any choice.
	Latency(each time.Duration, tokens int64)
	Progress(request.Progress)
	// Named gives the reply's name for a model that the request did not name. It comes at most once, before any Output.
	Named(model string)
}

// Meter measures one reply, in constant memory but for GapsMS.
type Meter struct {
	options  Options
	listener Listener
	request  *wire.Request

	start time.Time     // t0
	now   time.Duration // the arrival of the bytes being read, since t0
	lag   lag

	// choices are in order of their first delta. The first with a token leads.
	choices  []choice
	lead     int
	counts   countScope
	gaps     gapStats
	progress request.Progress

	// events counts the events of all choices, each from its first output on.
	events  int64
	skipped int
	// firstUnseen says that the first output's true arrival was missed.
	firstUnseen bool
	named       bool

	// What each event touches is in one allocation, since cache misses are most of its cost.
	firstChoice [1]choice
	decoder     wire.Decoder
}

// New returns a meter for a successful reply to a request whose t0 is start.
func New(start time.Time, head wire.Head, options Options, listener Listener) *Meter {
	if options.Budget == nil {
		options.Budget = wire.Unlimited{}
	}
	if options.Habits == nil {
		options.Habits = &Habits{}
	}
	m := &Meter{options: options, listener: listener, start: start, lead: -1, named: head.Request.Model != ""}
	m.choices = m.firstChoice[:0]
	m.decoder.Open(head, options.MaxEvent, options.Budget, (*sink)(m))
	m.request = m.decoder.Request()
	return m
}

// Reply is what the reply has said so far.
func (m *Meter) Reply() *wire.Reply { return &m.decoder.Reply }

// Timing tells how a piece of a reply passed.
type Timing struct {
	// Arrived is when it came from the upstream, and Written when the write to the client ended.
	Arrived, Written time.Time
	// Late says that the process was paused just before, so that it may have been waiting.
	Late bool
}

// Read takes the next piece of the body.
func (m *Meter) Read(p []byte, timing Timing) {
	m.now = timing.Arrived.Sub(m.start)
	m.lag.received(m.now, len(p), timing.Late)
	m.decoder.Write(p)
	m.lag.sent(m.now, timing.Written.Sub(m.start))
}

func (m *Meter) arrival() time.Time { return m.start.Add(m.now) }

// Stalled says whether the server owes a token and has been silent for the stall threshold.
func (m *Meter) Stalled(at time.Time) bool {
	reply, now := m.Reply(), at.Sub(m.start)
	if reply.Opaque || reply.Failed || reply.Terminated || reply.Unreadable {
		return false
	}
	for i := range m.choices {
		c := &m.choices[i]
		since := c.all.last
		allowed := max(m.options.StallThreshold, c.nextBatchWithin())
		if m.lag.behind() {
			since = m.lag.lastSent
		}
		if m.holding(c) {
			allowed = max(allowed, longestHold)
		}
		if c.announced && c.finish == wire.Unfinished && c.lastKind != wire.Summary && now-since >= allowed {
			return true
		}
	}
	return false
}

// holding says whether the engine may go on in silence after a choice's latest output.
func (m *Meter) holding(c *choice) bool {
	return m.request.OffersTools || c.inCall || c.lastKind == wire.Summary || m.Reply().Opaque
}

// name passes on the reply's name for the model, if it is needed and there is one.
func (m *Meter) name() {
	if !m.named && m.Reply().Response.Model != "" {
		m.listener.Named(labels.Clean(m.Reply().Response.Model))
	}
	m.named = true
}

// sink keeps the decoder's callbacks out of the meter's own methods.
type sink Meter

func (s *sink) Skipped() {
	s.skipped++
	s.firstUnseen = s.firstUnseen || s.events == 0
}

func (s *sink) Delta(given wire.Delta) {
	m, delta := (*Meter)(s), &given
	position := m.find(delta.Choice)
	if position < 0 {
		s.Skipped()
		return
	}
	c := &m.choices[position]
	if c.anonymous && !delta.Anonymous && m.Reply().Response.ID != "" {
		// That was a gateway's own text, such as llama-swap's while it loads the model.
		*c = choice{index: c.index}
		m.events = 0
		m.gaps = gapStats{}
		m.lead = -1
		m.firstUnseen = false
	}
	m.counts.note(delta)
	c.forgetLoneTick(m.now)
	if c.lastChunk == 0 && delta.Kind == wire.NoText && delta.Finish == wire.Unfinished {
		m.open(c)
	}
	if delta.Kind != wire.NoText || c.isTick(delta, m.now, m.lag.behind()) {
		m.token(position, delta)
	}
	if c.finish == wire.Unfinished && delta.Finish != wire.Unfinished {
		m.end(position)
	}
	c.finish = max(c.finish, delta.Finish)
	c.counted = max(c.counted, delta.Tokens)
	c.lastChunk = max(m.now, 1)
}

// find gives the position of a choice, or -1 if there is no memory for another.
func (m *Meter) find(index int) int {
	for i := range m.choices {
		if m.choices[i].index == index {
			return i
		}
	}
	if len(m.choices) > 0 && !m.options.Budget.Take(choiceMemory) {
		return -1
	}
	m.choices = append(m.choices, choice{index: index})
	return len(m.choices) - 1
}

func (m *Meter) open(c *choice) {
	c.opened = mark{m.now, !m.lag.behind()}
	if c.opened.seen && m.lead < 0 && m.progress.Opened.IsZero() {
		m.progress.Opened = m.arrival()
		m.tellProgress()
	}
}

func (m *Meter) end(position int) {
	c := &m.choices[position]
	c.ended = (mark{m.now, !m.lag.behind()})
	if c.announced {
		m.progress.Ended++
		m.progress.FirstEnded = m.progress.FirstEnded || position == m.lead
		m.tellChoices()
	}
}

func (m *Meter) tellChoices() {
	if m.request.Choices > 1 || len(m.choices) > 1 {
		m.tellProgress()
	}
}

func (m *Meter) tellProgress() {
	m.progress.At = m.arrival()
	m.listener.Progress(m.progress)
}

// token takes an event that stands for at least one token.
func (m *Meter) token(position int, delta *wire.Delta) {
	c := &m.choices[position]
	e := event{at: m.now, size: delta.Size, tokens: delta.Tokens, tick: delta.Kind == wire.NoText, call: delta.Call, seen: !m.lag.behind()}
	e.gapSeen = c.started() && e.seen && c.skippedBefore == m.skipped
	c.skippedBefore = m.skipped
	c.time(&e)

	// added is how many tokens the running count gives this event, or 0.
	added, counted, sinceRise := int64(0), false, e.at-c.rose
	if e.tokens > 0 && m.countsPerChoice() && (c.all.lastTokens > 0 || !c.started()) {
		added, counted = max(e.tokens-c.all.lastTokens, 0), true
	}
	unstreamed := c.lastKind == wire.Summary || delta.Kind == wire.Summary || m.Reply().Opaque
	started, shown, announced := c.started(), c.shown, c.announced
	c.anonymous = delta.Anonymous && delta.Kind == wire.Reasoning && (c.anonymous || !started)
	c.add(&e, c.classify(delta))
	if m.lead < 0 {
		m.lead = position
	}
	if c.shown {
		m.noteGap(position, &e, shown, added, unstreamed)
	}
	if !announced && !m.announce(c, &e) {
		return
	}

	switch {
	case !announced || !e.gapSeen:
	case counted && added > 0:
		m.listener.Latency(sinceRise/time.Duration(added), added)
	case !counted && !e.held && !e.batched:
		m.listener.Latency(e.gap, 1)
	}
	// An event that adds nothing to the running count belongs to the step before it.
	if position != m.lead || announced && counted && added == 0 && !unstreamed {
		return
	}
	output := request.Output{
		At: m.arrival(), Events: 1, Tokens: float64(added), Textless: e.tick, Holding: m.holding(c) || c.nextBatchWithin() > 0,
	}
	if announced {
		output.Held = e.held || e.batched || unstreamed
		output.Disturbed = !e.gapSeen
	} else {
		output.Held = unstreamed || e.call || isPiece(e.size) || added > 2 || m.request.HidesReasoning || started && (e.tick || shown)
		output.Disturbed = !e.seen || m.skipped > 0
	}
	m.listener.Output(output)
}

// announce says whether a choice has now surely begun. One empty event may be
// only a greeting, unless the server is known to send none before the first token.
func (m *Meter) announce(c *choice, e *event) bool {
	if c.anonymous || e.tick && e.tokens == 0 && c.all.events() == 1 && !m.options.Habits.opensWithFirstToken() {
		return false
	}
	m.name()
	c.announced = true
	m.progress.Seen++
	m.tellChoices()
	return true
}

// noteGap counts an event as the client sees it, which is from a choice's first output on.
func (m *Meter) noteGap(position int, e *event, follows bool, tokens int64, unstreamed bool) {
	m.events++
	if m.events == 1 {
		m.firstUnseen = m.firstUnseen || !e.seen
		m.gaps.first(e.at, m.options.Objective)
	}
	if !follows || !e.gapSeen {
		return
	}
	m.gaps.longest, m.gaps.seen = max(m.gaps.longest, e.gap), true
	if position != m.lead {
		return
	}
	if m.options.KeepGaps {
		m.gaps.keep(e.gap, m.options.Budget)
	}
	if !unstreamed && !e.held && !e.batched {
		m.gaps.add(e.gap, tokens, &m.options)
	}
}

// countsPerChoice says whether a running count belongs to the choice that it comes with.
func (m *Meter) countsPerChoice() bool { return len(m.choices) == 1 || m.counts.perChoice }

// countScope finds out whether running counts are for each choice, as vLLM's
// are, or for all together. A total would rise from one choice to the next.
type countScope struct {
	perChoice  bool
	lastChoice int
	lastTokens int64
}

func (s *countScope) note(delta *wire.Delta) {
	if delta.Tokens == 0 || delta.Kind == wire.NoText && delta.Finish != wire.Unfinished {
		return
	}
	s.perChoice = s.perChoice || delta.Choice != s.lastChoice && delta.Tokens <= s.lastTokens
	s.lastChoice, s.lastTokens = delta.Choice, delta.Tokens
}
