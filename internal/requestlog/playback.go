package requestlog

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// playback turns one record back into the outputs that it stands for: one for
// each logged gap, and one each few seconds for the decode time that no gap covers.
type playback struct {
	rec    *request.Record
	flight *verdict.Flight

	// Times are Unix nanoseconds: arithmetic on time.Time would be most of a replay's work.
	due       int64
	pending   request.Output // played at due; with no events, the request ends at due
	lastToken int64
	stretch   int64 // of decode time for one output, where there are no gaps
	gaps      []float64
	// gapsLeft counts the gaps still to play, logged or not.
	gapsLeft       float64
	tokensPerEvent float64
	// shown is t1 while it is still to come, after a first token that was held; else 0.
	shown int64
	// pause is a silence that is still to be played, of which the log has only the length; 0 for none.
	pause int64
	// untimed means that the silence may have been work, so that nothing tells how the tokens divide.
	untimed bool
	started bool
}

func newPlayback(rec *request.Record, flight *verdict.Flight, stretch int64) *playback {
	p := &playback{rec: rec, flight: flight, stretch: stretch, due: rec.End().UnixNano()}
	if rec.TTFT == nil {
		return p
	}
	p.due = rec.Start.UnixNano() + int64(request.Span(*rec.TTFT))
	p.lastToken = p.due + int64(request.Span(request.Value(rec.Decode)))
	p.findPause()
	p.shape()
	_, known := rec.FirstToken()
	p.pending = request.Output{Events: 1, Tokens: p.tokensPerEvent, Held: !known}
	if held := request.Value(rec.Held); held > 0 {
		p.shown, p.pending.Textless = p.due, true
		p.due = max(p.due-int64(request.Span(held)), rec.Start.UnixNano())
	}
	p.pending.At = instant(p.due)
	p.pending.Holding = p.shown > 0 || rec.HiddenWork
	return p
}

// findPause keeps a long gap whole. Spread over the reply, a hang would be a slow pace. The log does
// not say when it came, so it comes first: no stream then stands still after a hang has ended.
func (p *playback) findPause() {
	const leastStretches = 2
	gap, decode := int64(request.Span(request.Value(p.rec.MaxGap))), p.lastToken-p.due
	if gap > leastStretches*p.stretch && gap <= decode && !p.rec.TimingDisturbed {
		p.pause, p.untimed = gap, p.rec.HiddenWork
	}
}

// shape finds the gaps of the first choice from t1 on, and the tokens in each, or 0 tokens if unknown.
func (p *playback) shape() {
	rec, tpot := p.rec, request.Value(p.rec.TPOT)
	choices := float64(max(rec.Choices, 1))
	tokens := float64(request.Value(rec.OutputTokens))/choices - 1
	// Usage counts every choice, and tokens that were not shown as they came.
	if uneven := rec.HiddenWork || rec.TimingDisturbed || choices > 1 || rec.Held != nil; uneven && tpot > 0 {
		tokens = request.Value(rec.Decode) / tpot
	} else if rec.HiddenWork {
		return
	}
	if !rec.HiddenWork && (!rec.TimingDisturbed || tpot == 0) {
		p.gaps = rec.GapsMS
	}
	switch {
	case len(p.gaps) > 0 && len(p.gaps) < request.MaxGaps:
		p.gapsLeft = float64(len(p.gaps))
	case rec.OutputEvents > 0 && (tpot == 0 || choices == 1 && !rec.HiddenWork):
		p.gapsLeft = float64(rec.OutputEvents)/choices - 1
	default:
		p.gapsLeft = tokens
	}
	if p.gapsLeft > 0 && rec.TokenSource != request.TokensFromEvents {
		p.tokensPerEvent = max(tokens, 0) / p.gapsLeft
	}
}

// play sends the pending output and prepares the next. It returns false once only the end is left to play.
func (p *playback) play() bool {
	if p.pending.Events == 0 {
		return false
	}
	p.flight.Output(p.pending)

	next := request.Output{Disturbed: p.rec.TimingDisturbed && p.rec.TPOT == nil, Holding: p.rec.HiddenWork, Held: p.untimed}
	var at int64
	switch {
	case p.shown > 0:
		at, next.Events, next.Held, p.shown = p.shown, 1, true, 0
		p.gapsLeft++
	case len(p.gaps) > 0:
		at, next.Events = p.due+int64(request.Span(p.gaps[0]/1000)), 1
		p.gaps, p.pause = p.gaps[1:], 0
	case p.pause > 0:
		at, next.Events, next.Coarse = min(p.due+p.pause, p.lastToken), 1, true
		p.pause = 0
	case p.gapsLeft > 0 && p.lastToken > p.due:
		// Stop just short of a tick, so that the stretch is whole when it is judged.
		at = min(nextMultiple(p.due+1, p.stretch)-1, p.lastToken)
		next.Events = p.gapsLeft * float64(at-p.due) / float64(p.lastToken-p.due)
		next.Coarse, next.Stops = true, at == p.lastToken
	default:
		// A reply that has said all is not stalled, however late it ends.
		at = p.rec.End().UnixNano()
		if p.rec.Outcome == request.OK && p.rec.Choices <= 1 && at-p.due >= second/10 {
			p.flight.Held()
		}
	}
	// A log does not say when the other choices ended, so they run until the request does.
	if last := next.Events == 0; p.rec.Choices > 1 && (last || !p.started) {
		progress := request.Progress{At: p.pending.At, Seen: p.rec.Choices, FirstEnded: last}
		if last {
			progress.Ended = 1
		}
		p.flight.Progress(progress)
	}
	p.gapsLeft -= next.Events
	next.At, next.Tokens = instant(at), next.Events*p.tokensPerEvent
	p.pending, p.due, p.started = next, max(p.due, at), true
	return true
}

const second = int64(time.Second)

func nextMultiple(t, of int64) int64 { return t - t%of + of }

func instant(t int64) time.Time { return time.Unix(0, t).UTC() }

// turn is a playback's place in the schedule.
type turn struct {
	due   int64
	order int
	*playback
}

func (t turn) before(other turn) bool {
	return t.due < other.due || (t.due == other.due && t.order < other.order)
}

// schedule is a heap with the next turn on top.
type schedule []turn

func (s *schedule) push(t turn) {
	*s = append(*s, t)
	heap := *s
	for i := len(heap) - 1; i > 0 && t.before(heap[(i-1)/2]); i = (i - 1) / 2 {
		heap[i], heap[(i-1)/2] = heap[(i-1)/2], t
	}
}

func (s schedule) replaceTop(t turn) {
	i := 0
	for child := 1; child < len(s); i, child = child, 2*child+1 {
		if child+1 < len(s) && s[child+1].before(s[child]) {
			child++
		}
		if !s[child].before(t) {
			break
		}
		s[i] = s[child]
	}
	s[i] = t
}

func (s *schedule) pop() {
	heap, last := *s, len(*s)-1
	if last > 0 {
		heap[:last].replaceTop(heap[last])
	}
	heap[last], *s = turn{}, heap[:last]
}
