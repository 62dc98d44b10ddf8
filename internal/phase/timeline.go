package phase

import "github.com/tokenpace/tokenpace/internal/stat"

// All times in this package's inference are seconds since the first arrival.

const (
	timelineSteps = 256
	// historySteps is the most steps before its first token that a request keeps.
	historySteps = 64
	// sameRead is the gap below which two events came in one read.
	sameRead = 100e-6
)

// step is the time between two bursts of output. Where streams are watched
// token by token that is one step of the engine; elsewhere it may hold several,
// or idle time.
type step struct {
	opened, end float64 // its burst's first and last output; the first is least delayed
	watched     bool    // a stream was decoding all through it
	decoded     bool    // such a stream got a token from it
	spanned     bool    // a stream that had been showing each step was silent for this one, and may have been holding
	freed       bool    // a request ended with it
	crowded     bool    // about as many streams ran in it as ever have

	// Of the requests that got their first token from it:
	firstTokens int
	size        float64 // their prompts' tokens, as far as known on arrival
	oldest      float64 // the earliest t0
}

// whole says that this was one step of the engine. A silence that ends with a first token was that prompt's prefill.
func (s *step) whole() bool { return s.watched || s.spanned && s.firstTokens > 0 }

// timeline groups the outputs of all streams into steps.
type timeline struct {
	steps [timelineSteps]step
	// newest numbers the latest step. Step 0 stands for all time before the first output.
	newest int
	// runStart is the boundary since which no step has given a first token or been much longer than the one before.
	runStart float64
	// pace follows a low quantile of the streams' gaps: a step with no prefill in it.
	pace float64
	// watchers counts the streams that are decoding, and seen token by token.
	watchers int
	// decoding counts all that are, and mostDecoding is its peak.
	decoding, mostDecoding int
	// scratch keeps 1 kB off the stack of each stream's goroutine.
	scratch [2][historySteps]float64
}

func (t *timeline) at(number int) *step { return &t.steps[number%timelineSteps] }

func (t *timeline) holds(number int) bool { return number >= 0 && t.newest-number < timelineSteps }

// noteGap moves pace towards the lowest fifth of the gaps.
func (t *timeline) noteGap(gap float64) {
	const rate, share = 0.02, 0.2
	switch {
	case gap < sameRead:
	case t.pace == 0:
		t.pace = gap
	case gap < t.pace:
		t.pace = max(gap, t.pace*(1-rate*(1-share)))
	default:
		t.pace *= 1 + rate*share
	}
}

// spread is how long after a burst's first output the others may come.
func (t *timeline) spread() float64 {
	const ofPace, ofStep, unknown = 0.25, 0.12, 0.003
	if t.pace == 0 {
		return unknown
	}
	if newest := t.at(t.newest); newest.decoded {
		return max(ofPace*t.pace, ofStep*(newest.opened-t.at(t.newest-1).end))
	}
	return ofPace * t.pace
}

// place finds the step of an output, and opens one if it is apart from the latest burst.
func (t *timeline) place(now float64, apart bool) *step {
	s := t.at(t.newest)
	if t.newest == 0 || apart || now-s.opened > t.spread() && now-s.end > t.spread()/2 {
		now = max(now, s.end)
		if t.newest == 0 || s.firstTokens > 0 || now-s.opened > chunkRatio*(s.opened-t.at(t.newest-1).opened) {
			t.runStart = s.opened
		}
		t.newest++
		s = t.at(t.newest)
		*s = step{opened: now, watched: t.watchers > 0, crowded: t.decoding >= t.mostDecoding*7/8-2}
		t.mostDecoding = max(t.mostDecoding, t.decoding)
	}
	s.end = max(s.end, now)
	return s
}

// free notes that a request gave up its slot at a time that may have passed.
func (t *timeline) free(at float64) {
	const lookBack = 8
	for n := t.newest; n > max(0, t.newest-lookBack); n-- {
		if s := t.at(n); at >= s.opened-t.spread() {
			if n == t.newest && t.watchers == 0 {
				s = t.place(at, false)
			}
			s.freed = true
			return
		}
	}
}

// pastStep is a step as a request remembers it.
type pastStep struct {
	// began is how long before the request's first token it began.
	began      float32
	length     float32
	size       float32
	watched    bool
	firstToken bool // another request's came from it
	freed      bool
	crowded    bool
}

// recall gives the steps that led to a first token, latest first: 0 is the step
// that gave it. They reach a little past the request's arrival, and are a copy,
// so that a request may outlive the timeline.
func (t *timeline) recall(now, t0 float64) []pastStep {
	const beforeArrival = 3
	n, most := 0, min(historySteps, t.newest)
	for n < most && t.at(t.newest-n-1).opened > t0 {
		n++
	}
	history := make([]pastStep, min(n+beforeArrival, most))
	for i := range history {
		s, before := t.at(t.newest-i), t.at(t.newest-i-1)
		history[i] = pastStep{
			began: float32(now - before.opened), length: float32(s.opened - before.opened), size: float32(s.size),
			watched: s.whole(), firstToken: s.firstTokens > 0, freed: s.freed, crowded: s.crowded,
		}
	}
	return history
}

// levels are typical lengths of recent steps that were watched.
type levels struct {
	short       float64 // of all
	usual, long float64 // of those that gave a first token
}

func (t *timeline) levels() levels {
	watched, prefilling := t.scratch[0][:0], t.scratch[1][:0]
	for n := t.newest; n > max(0, t.newest-historySteps); n-- {
		if s := t.at(n); s.whole() {
			length := s.opened - t.at(n-1).opened
			watched = append(watched, length)
			if s.firstTokens > 0 {
				prefilling = append(prefilling, length)
			}
		}
	}
	return levels{stat.Quantile(watched, 0.2), stat.Quantile(prefilling, 0.5), stat.Quantile(prefilling, 0.9)}
}
