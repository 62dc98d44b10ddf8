package measure

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/wire"
)

const (
	// minUnmatchedEvents is the fewest events that give a TPOT when it is not known
	// how tokens are spread over them: the first event's unknown share is then small.
	minUnmatchedEvents = 8
	// maxTokenBytes is the mean size above which events cannot be single tokens.
	maxTokenBytes = 16
)

// timed sums the timed windows of all choices.
type timed struct {
	decode          time.Duration
	choices, events int64
	naturalEnds     int64
	bytes           int64
	// counted is the rise of running usage inside the windows; 0 unless every choice has it.
	counted int64
}

func (m *Meter) sumWindows(answerOnly bool) timed {
	var t timed
	allCounted := m.countsPerChoice()
	for i := range m.choices {
		c := &m.choices[i]
		w := c.all
		if answerOnly {
			w = c.answer
		}
		if w.events == 0 {
			continue
		}
		t.decode += c.last.Sub(w.first)
		t.choices++
		t.events += w.events
		t.bytes += c.bytes
		t.counted += c.tokens - w.firstTokens
		allCounted = allCounted && w.firstTokens > 0
		if c.finish == wire.Natural {
			t.naturalEnds++
		}
	}
	if !allCounted {
		t.counted = 0
	}
	return t
}

// matches says whether tokens is one for each event, give or take end tokens that were not streamed.
func (t timed) matches(tokens int64) bool {
	return tokens >= t.events && tokens <= t.events+t.naturalEnds
}

// reasoningIsHidden says whether the output tokens include reasoning that was not streamed token by token.
func (m *Meter) reasoningIsHidden() bool {
	reply := m.Reply()
	if m.events > 0 && m.sumWindows(false).matches(m.outputTokens()) {
		return false
	}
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

// tpot gives decode time over the tokens that fall inside it, where that can be known.
func (m *Meter) tpot(hidden bool) *float64 {
	reply := m.Reply()
	t := m.sumWindows(hidden)
	if m.lag.disturbed || m.firstUnseen || reply.Opaque || reply.Unreadable || t.decode <= 0 {
		return nil
	}
	tokens := m.outputTokens()
	if hidden && tokens != wire.Unknown && t.counted == 0 {
		if reply.Usage.Reasoning <= 0 {
			return nil
		}
		tokens = max(tokens-reply.Usage.Reasoning, 0)
	}

	var inside int64
	switch {
	case t.counted > 0:
		inside = t.counted
	case tokens == wire.Unknown:
		if m.skipped > 0 || t.events < minUnmatchedEvents && t.bytes > maxTokenBytes*t.events {
			return nil
		}
		inside = t.events - t.choices
	case t.matches(tokens) && m.skipped == 0:
		inside = t.events - t.choices
	case t.events >= minUnmatchedEvents:
		inside = tokens - t.choices
	}
	if inside <= 0 {
		return nil
	}
	return record.Seconds(t.decode / time.Duration(inside))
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
			if m.choices[i].counted == tokens && m.choices[i].tokens+1 >= tokens {
				return total
			}
		}
	}
	return tokens
}
