package measure

import (
	"math"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/wire"
)

// fillPace writes TPOT, held time and whether work was hidden. It gives the events that stood for tokens.
func (m *Meter) fillPace(rec *request.Record) (events int64) {
	reply, tokens := m.Reply(), m.outputTokens()
	serverPace := m.serverPace(tokens)
	rec.HiddenWork = reply.Opaque
	if m.lead < 0 {
		rec.HiddenWork = reply.Opaque || reply.Streamed && m.reasoningIsHidden()
		setPace(rec, serverPace, request.TPOTFromServer)
		return 0
	}
	e := m.gather(false, tokens)
	events = e.events()
	for i := range m.choices {
		if e.ticks > 0 && m.choices[i].endsOnATick() {
			events++
		}
	}
	if reply.Opaque || reply.Unreadable || events == 0 {
		return events
	}
	hidden := !e.matches() && m.reasoningIsHidden()
	r := m.readWire(&e, hidden)
	if serverPace > 0 && (!r.exact || r.pace == 0) {
		m.useServerTimes(&r, &e, serverPace)
		setPace(rec, serverPace, request.TPOTFromServer)
	} else {
		setPace(rec, r.pace, request.TPOTFromWire)
	}

	unknown := math.IsNaN(r.held)
	silentFirst := !r.regular && r.held > fewTokens*math.Max(r.pace, 0) || e.firstCall && !e.matches()
	rec.HiddenWork = hidden || unknown || silentFirst || r.silentLater || e.batched
	if held := r.held + e.ticking/math.Max(e.choices, 1); rec.TTFT != nil && !unknown && (held > 0 || rec.HiddenWork) {
		rec.Held = request.Seconds(request.Span(math.Min(held, *rec.TTFT)))
	}
	return events
}

// readWire reads the evidence, which it narrows to the answer if reasoning was not streamed whole.
func (m *Meter) readWire(e *evidence, reasoningHidden bool) reading {
	if !reasoningHidden {
		return e.read(m.options.Habits)
	}
	reasoning := max(m.Reply().Usage.Reasoning, 0)
	tokens := e.tokens
	wait := e.wait
	if tokens != wire.Unknown {
		tokens = max(tokens-reasoning, 0)
	}
	*e = m.gather(true, tokens)
	if e.choices == 0 || reasoning == 0 && tokens != wire.Unknown && !e.counted {
		return reading{held: math.NaN()}
	}
	e.reasoning = float64(reasoning)
	r := e.read(m.options.Habits)
	// A summary came before the answer, at no known point of the reasoning.
	if reasoning == 0 || e.wait != wait {
		r.held = math.NaN()
	}
	return r
}

// serverPace is TPOT by the server's own decode time, or 0.
func (m *Meter) serverPace(tokens int64) float64 {
	reply := m.Reply()
	possible := reply.Decode <= m.now+m.now/50+5*releaseGap
	if tokens < 2 || m.request.Choices > 1 || len(m.choices) > 1 || reply.Choices > 1 ||
		reply.Opaque || !possible || !request.Generates(m.request.Operation) {
		return 0
	}
	return reply.Decode.Seconds() / float64(tokens-1)
}

// useServerTimes finds the engine's first token by going back from the finish.
func (m *Meter) useServerTimes(r *reading, e *evidence, pace float64) {
	r.pace = pace
	c := &m.choices[m.lead]
	if !c.ended.seen {
		return
	}
	held := (c.all.first - (c.ended.at - m.Reply().Decode)).Seconds() - e.ticking
	// A queue that is only the rest of the server's total also holds its work between steps.
	const overheadShare = 0.15
	if t := &m.Reply().Timing; t.QueueIsBound && held > fewTokens*pace && request.Value(t.Queue) <= overheadShare*held {
		held, t.Queue = held+math.Max(request.Value(t.Queue), 0), new(0.0)
	}
	switch {
	case math.Abs(held-r.held) < pace: // the wire's own figure is the finer
	case held < pace/2, held < fewTokens*pace && !e.firstCall: // within the difference of the two clocks
		r.held = 0
	default:
		r.held = held
	}
}

func setPace(rec *request.Record, seconds float64, source string) {
	if pace := request.Span(seconds); pace > 0 {
		rec.TPOT, rec.TPOTSource = request.Seconds(pace), source
	}
}

// reasoningIsHidden says whether the output tokens include reasoning that was not streamed token by token.
func (m *Meter) reasoningIsHidden() bool {
	reply := m.Reply()
	if reply.HiddenReasoning || reply.MaybeSummarised {
		return true
	}
	for i := range m.choices {
		if m.choices[i].reasoned {
			return false
		}
	}
	return reply.Usage.Reasoning > 0 && !reply.ReasoningInText
}

// outputTokens is the server's count for all choices, or wire.Unknown.
func (m *Meter) outputTokens() int64 {
	tokens := m.Reply().Usage.Output
	if tokens == 0 && m.events > 0 {
		return wire.Unknown // a count from before the output began
	}
	if tokens != wire.Unknown && m.counts.perChoice {
		var total int64
		for i := range m.choices {
			total += m.choices[i].counted
		}
		// The last usage is one choice's own, unless a closing chunk gave the sum.
		for i := range m.choices {
			if m.choices[i].counted == tokens && m.choices[i].all.lastTokens+1 >= tokens {
				return total
			}
		}
	}
	return tokens
}
