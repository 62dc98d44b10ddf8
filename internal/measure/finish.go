package measure

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/wire"
)

// Ending says how the transfer of a reply ended.
type Ending uint8

// The endings.
const (
	Complete Ending = iota
	ClientLeft
	UpstreamBroke
)

// OutcomeOfStatus gives the outcome that an HTTP status settles by itself, or "" for a success.
func OutcomeOfStatus(status int) record.Outcome {
	const tooManyRequests = 429
	switch {
	case status >= 500:
		return record.Error
	case status == tooManyRequests:
		return record.Throttled
	case status >= 300:
		return record.Rejected
	}
	return ""
}

// Finish ends the reply and writes what was measured into rec.
func (m *Meter) Finish(ending Ending, rec *record.Record) {
	m.decoder.Close(ending == Complete)
	reply := m.Reply()
	if reply.Streamed || reply.Terminated {
		rec.Stream = reply.Streamed
	}
	rec.Outcome = m.outcome(ending)
	rec.TimingDisturbed = m.lag.disturbed
	if seen := max(len(m.choices), reply.Choices); seen > 0 && rec.Outcome == record.OK {
		rec.Choices = seen
	}
	m.fillTokens(rec)
	hidden := reply.Streamed && m.reasoningIsHidden()
	rec.HiddenWork = hidden || reply.Opaque
	if m.events > 0 {
		m.fillTimes(rec)
		rec.TPOT = m.tpot(hidden)
		m.gaps.fill(rec)
	}
}

func (m *Meter) outcome(ending Ending) record.Outcome {
	reply := m.Reply()
	finished, aborted := len(m.choices) >= max(m.request.Choices, 1), false
	for i := range m.choices {
		finished = finished && m.choices[i].finish != wire.Unfinished
		aborted = aborted || m.choices[i].finish == wire.Aborted
	}
	hasOutput := m.events > 0 || m.skipped > 0 || !reply.Streamed
	switch {
	case reply.Failed:
		return record.Error
	case aborted:
		return record.Interrupted
	case finished, reply.Terminated && hasOutput:
		return record.OK
	case ending == ClientLeft:
		return record.Cancelled
	case ending == Complete && (reply.EndsSilently || reply.Unreadable):
		return record.OK
	}
	return record.Interrupted
}

func (m *Meter) fillTokens(rec *record.Record) {
	reply := m.Reply()
	rec.InputTokens, rec.CachedTokens = optional(reply.Usage.Input), optional(reply.Usage.Cached)
	rec.OutputEvents = m.events
	if tokens := m.outputTokens(); tokens != wire.Unknown && rec.Operation != record.Embeddings {
		rec.OutputTokens, rec.ReasoningTokens, rec.TokenSource = new(tokens), optional(reply.Usage.Reasoning), record.TokensFromUsage
	} else if m.events > 0 && !reply.Unreadable {
		rec.OutputTokens, rec.TokenSource = new(m.events), record.TokensFromEvents
	} else if rec.InputTokens != nil {
		rec.TokenSource = record.TokensFromUsage
	}
}

func (m *Meter) fillTimes(rec *record.Record) {
	if m.firstUnseen {
		return
	}
	first := m.choices[m.lead].all.first
	var answer, last time.Time
	for i := range m.choices {
		c := &m.choices[i]
		if c.answer.events > 0 && (answer.IsZero() || c.answer.first.Before(answer)) {
			answer = c.answer.first
		}
		if c.all.events > 0 && (last.IsZero() || c.last.After(last)) {
			last = c.last
		}
	}
	rec.TTFT = record.Seconds(first.Sub(m.start))
	if !m.Reply().Unreadable {
		rec.Decode = record.Seconds(last.Sub(first))
	}
	if !answer.IsZero() && (answer.Equal(first) || !m.lag.disturbed) {
		rec.FirstAnswer = record.Seconds(answer.Sub(m.start))
	}
}

func optional(count int64) *int64 {
	if count == wire.Unknown {
		return nil
	}
	return &count
}
