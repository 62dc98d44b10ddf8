package measure

import (
	"cmp"
	"time"

	"github.com/tokenpace/tokenpace/exporter/labels"
	"github.com/tokenpace/tokenpace/internal/request"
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
func OutcomeOfStatus(status int) request.Outcome {
	const tooManyRequests = 429
	switch {
	case status >= 500:
		return request.Error
	case status == tooManyRequests:
		return request.Throttled
	case status >= 300:
		return request.Rejected
	}
	return ""
}

// Finish ends the reply and writes what was measured into rec.
func (m *Meter) Finish(ending Ending, rec *request.Record) {
	m.decoder.Close(ending == Complete)
	m.name()
	reply := m.Reply()
	if reply.Streamed || reply.Terminated {
		rec.Stream = reply.Streamed
	}
	rec.Outcome = m.outcome(ending)
	rec.TimingDisturbed = m.lag.disturbed
	if seen := max(len(m.choices), reply.Choices); seen > 0 {
		rec.Choices = seen
	}
	rec.Response = request.Response{ID: labels.Clean(reply.Response.ID), Model: labels.Clean(reply.Response.Model)}
	for _, reason := range reply.Response.FinishReasons {
		rec.Response.FinishReasons = append(rec.Response.FinishReasons, labels.Clean(reason))
	}
	m.fillTimes(rec)
	m.fillTokens(rec, m.fillPace(rec))
	m.gaps.fill(rec, !m.lag.behind())
}

func (m *Meter) outcome(ending Ending) request.Outcome {
	reply := m.Reply()
	finished := len(m.choices) >= max(m.request.Choices, 1)
	for i := range m.choices {
		finished = finished && m.choices[i].finish != wire.Unfinished
	}
	hasOutput := m.events > 0 || m.skipped > 0 || m.progress.Seen > 0
	switch {
	case reply.Failed && !hasOutput:
		return cmp.Or(OutcomeOfStatus(reply.FailureStatus), request.Error)
	case reply.Failed:
		return request.Error
	case reply.Aborted:
		return request.Interrupted
	case finished, reply.Terminated && !reply.NeedsFinish && (hasOutput || !reply.Streamed):
		return request.OK
	case ending == ClientLeft:
		return request.Cancelled
	case ending == Complete && (reply.EndsSilently || reply.Unreadable):
		return request.OK
	}
	return request.Interrupted
}

// fillTokens takes the server's counts, or else the events that stood for tokens.
func (m *Meter) fillTokens(rec *request.Record, events int64) {
	reply := m.Reply()
	rec.InputTokens, rec.CachedTokens = optional(reply.Usage.Input), optional(reply.Usage.Cached)
	if tokens := m.outputTokens(); tokens != wire.Unknown && request.Generates(m.request.Operation) {
		rec.OutputTokens = new(tokens)
		rec.ReasoningTokens = optional(reply.Usage.Reasoning)
		rec.TokenSource = request.TokensFromUsage
	} else if m.events+int64(m.progress.Seen) > 0 && !reply.Unreadable {
		rec.OutputTokens = new(events)
		rec.TokenSource = request.TokensFromEvents
	} else if rec.InputTokens != nil {
		rec.TokenSource = request.TokensFromUsage
	}
}

// fillTimes writes the times as the client saw them. In a reply with no text at all, tokens that the server counts one by one stand for it.
func (m *Meter) fillTimes(rec *request.Record) {
	var first, answer mark
	var last time.Duration
	earliest := func(m *mark, w *window) {
		if w.releases > 0 && (*m == mark{} || w.first < m.at) {
			*m = mark{w.first, w.firstSeen}
		}
	}
	for i := range m.choices {
		if c := &m.choices[i]; c.shown || m.events == 0 && c.all.firstTokens > 0 {
			earliest(&first, &c.all)
			earliest(&answer, c.answerWindow())
			rec.OutputEvents += c.all.events()
			last = max(last, c.all.last)
		}
	}
	if !first.seen || m.firstUnseen {
		return
	}
	rec.TTFT = request.Seconds(first.at)
	if !m.Reply().Unreadable {
		rec.Decode = request.Seconds(last - first.at)
	}
	if answer.seen {
		rec.FirstAnswer = request.Seconds(answer.at)
	}
}

func optional(count int64) *int64 {
	if count == wire.Unknown {
		return nil
	}
	return &count
}
