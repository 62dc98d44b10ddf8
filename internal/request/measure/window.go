package measure

import (
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/wire"
)

const (
	// Events that follow each other within releaseGap left the server together, as one
	// release. One lasts at most longestRelease, so that a very fast engine still has many.
	releaseGap     = time.Millisecond
	longestRelease = 10 * time.Millisecond
	// maxTokenBytes is the mean size above which events cannot be single tokens.
	maxTokenBytes = 16
)

// event is one event that stands for at least one token. Times are since t0.
type event struct {
	at, gap time.Duration
	size    wire.Size
	// tokens is the running count; 0 without one.
	tokens int64
	tick   bool
	call   bool
	// opensRelease is false for an event that came together with the one before.
	opensRelease bool
	// seen says that it arrived when it was sent, and gapSeen that the one before it did too.
	seen, gapSeen bool
	// held says that its gap was spent on tokens that were not shown one by one.
	held bool
	// batched says the same of an event in a filter's batch, where each token has its event all the same.
	batched bool
	// spare is how much longer its gap was than a step, if by much.
	spare time.Duration
}

// isPiece says whether output is surely several tokens.
func isPiece(size wire.Size) bool { return size.Words >= 3 || size.Bytes > 2*maxTokenBytes }

// stretch sums gaps, and the events that ended them.
type stretch struct {
	time   time.Duration
	events int64
	size   wire.Size
}

func (s *stretch) add(other stretch) {
	s.time, s.events = s.time+other.time, s.events+other.events
	s.size.Add(other.size)
}

// tally is what a run of events adds up to. Each event is in one of its four stretches.
type tally struct {
	// opening is the first release, whose tokens were made before the clock could start.
	opening           stretch
	plain, held, lost stretch
	// spare sums what plain gaps had beyond a step, and mostSpare is the most in one.
	spare, mostSpare time.Duration
	// inner sums the gaps inside releases, and longest is the longest plain gap.
	inner, longest  time.Duration
	releases, ticks int64
	// several counts the plain events of more than one word, and extraWords their words past the first.
	several, extraWords int64
	// firstTokens and lastTokens are the running counts at its two ends; 0 without them.
	firstTokens, lastTokens int64
	firstCall, batched      bool
}

func (t *tally) events() int64 {
	return t.opening.events + t.plain.events + t.held.events + t.lost.events
}

func (t *tally) bytes() int64 {
	return t.opening.size.Bytes + t.plain.size.Bytes + t.held.size.Bytes + t.lost.size.Bytes
}

// single says whether the plain events look like one token each.
func (t *tally) single() bool { return 10*t.several <= t.plain.events && t.small() }

func (t *tally) small() bool { return t.plain.size.Bytes <= maxTokenBytes*t.plain.events }

func (t *tally) merge(other *tally) {
	t.opening.add(other.opening)
	t.plain.add(other.plain)
	t.held.add(other.held)
	t.lost.add(other.lost)
	t.spare += other.spare
	t.releases += other.releases
	t.ticks += other.ticks
	t.longest += other.longest
	t.inner, t.mostSpare = t.inner+other.inner, t.mostSpare+other.mostSpare
	t.several += other.several
	t.extraWords += other.extraWords
	t.firstTokens += other.firstTokens
	t.lastTokens += other.lastTokens
	t.firstCall = t.firstCall || other.firstCall
	t.batched = t.batched || other.batched
}

// window is the events of one choice from some event on.
type window struct {
	tally
	first, last         time.Duration
	firstSeen, lastSeen bool
}

func (w *window) add(e *event) {
	step := stretch{e.gap, 1, e.size}
	switch {
	case w.releases == 0:
		w.first = e.at
		w.firstSeen = e.seen
		w.firstCall = e.call
		w.firstTokens = e.tokens
		w.releases = 1
		step.time = 0
	case e.opensRelease:
		w.releases++
	default:
		w.inner += e.gap
	}
	switch {
	case w.releases == 1:
		// The running count at the first instant.
		w.opening.add(step)
		if w.opening.time < waitedAfter {
			w.firstTokens = max(w.firstTokens, e.tokens)
		}
	case !e.gapSeen:
		w.lost.add(step)
	case e.held:
		w.held.add(step)
	default:
		w.plain.add(step)
		w.spare += e.spare
		w.mostSpare = max(w.mostSpare, e.spare)
		w.longest = max(w.longest, e.gap)
		if e.size.Words > 1 {
			w.several, w.extraWords = w.several+1, w.extraWords+e.size.Words-1
		}
	}
	if e.tick {
		w.ticks++
	}
	w.batched = w.batched || e.batched
	w.last = e.at
	w.lastSeen = e.seen
	w.lastTokens = max(w.lastTokens, e.tokens)
}

// cadence follows the usual gap between a stream's releases: the median of the latest few.
type cadence struct {
	gaps  [9]time.Duration
	count int
	step  time.Duration // 0 until there has been a gap
}

// isLong says whether a gap has room for more than one step.
func (c *cadence) isLong(gap time.Duration) bool { return 2*gap > 3*c.step }

func (c *cadence) add(gap time.Duration) {
	c.gaps[c.count%len(c.gaps)] = gap
	c.count++
	// Sorting is needless while gaps stay near the step.
	if c.count%len(c.gaps) == 0 || c.isLong(gap) || 3*gap < 2*c.step {
		sorted := c.gaps
		latest := sorted[:min(c.count, len(sorted))]
		slices.Sort(latest)
		c.step = latest[(len(latest)-1)/2]
	}
}
