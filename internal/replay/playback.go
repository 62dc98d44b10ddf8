package replay

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/pipeline"
	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/traffic"
)

// playback turns one record back into the outputs that it stands for: one for
// each logged gap, and one a second for the decode time that no gap covers.
type playback struct {
	rec    *record.Record
	flight *pipeline.Flight
	order  int

	due       time.Time
	pending   traffic.Output // played at due; with no events, the request ends at due
	lastToken time.Time
	gaps      []float64
	// gapsLeft counts the gaps still to play, logged or not.
	gapsLeft       float64
	tokensPerEvent float64
}

func newPlayback(rec *record.Record, flight *pipeline.Flight, order int) *playback {
	p := &playback{rec: rec, flight: flight, order: order, due: rec.End()}
	if rec.TTFT == nil {
		return p
	}
	p.due = rec.Start.Add(record.Span(*rec.TTFT))
	p.lastToken = p.due.Add(record.Span(record.Value(rec.Decode)))
	p.gaps = rec.GapsMS
	p.gapsLeft, p.tokensPerEvent = shape(rec)
	p.pending = traffic.Output{At: p.due, Events: 1, Tokens: p.tokensPerEvent}
	return p
}

// shape gives the number of gaps in the first choice and the tokens in each, or 0 tokens if unknown.
func shape(rec *record.Record) (gaps, tokensPerEvent float64) {
	choices := float64(max(rec.Choices, 1))
	tokens := float64(record.Value(rec.OutputTokens))/choices - 1
	switch {
	case len(rec.GapsMS) > 0 && len(rec.GapsMS) < record.MaxGaps:
		gaps = float64(len(rec.GapsMS))
	case rec.OutputEvents > 0:
		gaps = float64(rec.OutputEvents)/choices - 1
	default:
		gaps = tokens
	}
	if gaps <= 0 || rec.TokenSource == record.TokensFromEvents {
		return gaps, 0
	}
	if tpot := record.Value(rec.TPOT); rec.HiddenWork && tpot > 0 {
		tokens = record.Value(rec.Decode) / tpot
	} else if rec.HiddenWork {
		tokens = 0
	}
	return gaps, max(tokens, 0) / gaps
}

// play sends the pending output and prepares the next. It returns false once only the end is left to play.
func (p *playback) play() bool {
	if p.pending.Events == 0 {
		return false
	}
	p.flight.Output(p.pending)

	next := traffic.Output{Disturbed: p.rec.TimingDisturbed}
	switch {
	case len(p.gaps) > 0:
		next.At, next.Events = p.due.Add(record.Span(p.gaps[0]/1000)), 1
		p.gaps = p.gaps[1:]
	case p.gapsLeft > 0 && p.lastToken.After(p.due):
		// Stop just short of each tick, so that the second is whole when it is judged.
		next.At = nextSecond(p.due.Add(time.Nanosecond)).Add(-time.Nanosecond)
		if next.At.After(p.lastToken) {
			next.At = p.lastToken
		}
		next.Events = p.gapsLeft * float64(next.At.Sub(p.due)) / float64(p.lastToken.Sub(p.due))
		next.Coarse = true
	default:
		next.At = p.rec.End()
	}
	p.gapsLeft -= next.Events
	next.Tokens = next.Events * p.tokensPerEvent
	p.pending = next
	if next.At.After(p.due) {
		p.due = next.At
	}
	return true
}

// playbacks is a heap with the next due playback on top.
type playbacks []*playback

func (h playbacks) Len() int { return len(h) }

func (h playbacks) Less(i, j int) bool {
	if byTime := h[i].due.Compare(h[j].due); byTime != 0 {
		return byTime < 0
	}
	return h[i].order < h[j].order
}

func (h playbacks) Swap(i, j int) { h[i], h[j] = h[j], h[i] }

func (h *playbacks) Push(p any) { *h = append(*h, p.(*playback)) }

func (h *playbacks) Pop() any {
	last := len(*h) - 1
	p := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return p
}
