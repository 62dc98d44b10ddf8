package load

import (
	"cmp"
	"math"

	"github.com/tokenpace/tokenpace/internal/stat"
)

const (
	maxEnds = 128
	// Ends are summed over a window, or as far back as it takes to have enoughEnds.
	// Nothing is said of fewer than fewestEnds.
	enoughEnds, fewestEnds = 12, 4
	// sameLoad is the share of a count of calls down to which it is the same load.
	sameLoad = 0.75
)

// end is a request that ended well.
type end struct {
	at, seconds, tokens, prompt, inFlight float64
	waited                                float64
	// waitHidden means that only its duration can tell of a wait.
	waitHidden bool
}

// ends tells a queue from the lengths of recent requests, where nothing else does.
type ends struct {
	ring          [maxEnds]end
	added, summed int

	// serving is the mean number that were being served, by Little's law.
	serving float64
	// pace is that of the calls whose wait is not known, if they have queued; else 0.
	pace float64
	// regressed means that their lengths bear this out, and not just the load.
	regressed bool
	// best is when such calls were quickest for their number.
	best struct{ pace, calls, at float64 }
	// overhead is the most that a call takes besides its tokens when it does not wait; 0 if unknown.
	overhead float64
	proof    queueProof
	// queuedCalls is how many were in flight when the present queue was found; 0 without one.
	queuedCalls float64
}

func (e *ends) add(one end) {
	e.ring[e.added%maxEnds] = one
	e.added++
}

// moments are the sums for a regression of y on x.
type moments struct{ n, x, y, xx, xy, yy float64 }

func (m *moments) add(x, y float64) {
	m.n++
	m.x += x
	m.y += y
	m.xx += x * x
	m.xy += x * y
	m.yy += y * y
}

// slope is that of least squares, with its standard error: +Inf where x did not vary.
func (m *moments) slope() (slope, standardError float64) {
	xx := m.xx - m.x*m.x/m.n
	xy := m.xy - m.x*m.y/m.n
	yy := m.yy - m.y*m.y/m.n
	if m.n < enoughEnds || xx < 1e-3*m.xx {
		return 0, math.Inf(1)
	}
	return xy / xx, math.Sqrt(max(yy-xy*xy/xx, 0) / (m.n - 2) / xx)
}

// sumEnds brings a model's ends up to date.
func (t *Tracker) sumEnds(m *model) {
	e := &m.ends
	if e.summed == e.added {
		return
	}
	e.proveQueue(t.tuning.Late(m.usual.Pace), t.tuning.SlowestPrefill)
	e.summed = e.added
	var blind moments
	var served, prompts, inFlight float64
	newest := e.ring[(e.added-1)%maxEnds].at
	since := newest
	for i := e.added - 1; i >= max(e.added-maxEnds, 0); i-- {
		one := &e.ring[i%maxEnds]
		since = one.at
		if e.added-i == maxEnds || e.added-i > enoughEnds && newest-one.at > t.window {
			break
		}
		if i == 0 {
			since -= one.seconds
		}
		if !one.waitHidden || one.tokens < 1 {
			served += one.seconds - one.waited
			continue
		}
		first := m.usual.FirstToken.Seconds(one.prompt)
		blind.add(one.tokens, one.seconds-first)
		served += first
		prompts += one.prompt
		inFlight += one.inFlight
	}
	elapsed := max(newest-since, 1e-3)
	found := e.pace > 0
	e.pace = 0
	if blind.n >= fewestEnds {
		t.findHiddenQueue(m, &blind, prompts/blind.n, min(blind.y/elapsed, inFlight/blind.n))
	}
	if e.pace > 0 {
		m.census.HiddenQueueFound = m.census.HiddenQueueFound || !found
		blind.y = e.pace * blind.x
	}
	e.serving = (served + blind.y) / elapsed
}

// findHiddenQueue looks for a wait in calls of which only the duration is known.
// A slower pace grows with their tokens and a queue does not. Where their tokens
// do not vary, it takes a proof from its beginning, or a load far beyond the best.
func (t *Tracker) findHiddenQueue(m *model, blind *moments, prompt, calls float64) {
	const standardErrors = 3
	e, best := &m.ends, &m.ends.best
	tokens, seconds := blind.x/blind.n, blind.y/blind.n
	slack, late := m.usual.Objective.TTFT.Seconds()+t.tuning.SlowestPrefill*prompt, t.tuning.Late(m.usual.Pace)
	switch {
	case m.usual.Trusted:
		slack = (t.tuning.PrefillMargin-1)*m.usual.FirstToken.Seconds(prompt) + late
	case e.overhead > 0:
		slack = min(slack, e.overhead+max(late, seconds/4)+t.tuning.SlowestPrefill*prompt)
	}
	errors := float64(standardErrors)
	if e.proof.waited > 0 || e.queuedCalls > 0 && calls >= sameLoad*e.queuedCalls {
		// A queue that is known to have stood at this load needs less evidence.
		slack = min(slack, e.overhead+max(late, seconds/8)+t.tuning.SlowestPrefill*prompt)
		errors = 1
	}
	slope, doubt := blind.slope()
	if most := max(seconds-tokens*(slope-standardErrors*doubt), late); most < e.overhead || e.overhead == 0 && most < slack {
		e.overhead = most
	}
	// The best pace may hold a wait that was not found in time, so a slope that is well known overrules it.
	floor := best.pace
	if doubt < slope/10 {
		floor = 0
	}
	slowest := t.tuning.BatchMargin * best.pace * math.Sqrt(calls/best.calls)
	switch {
	case seconds-tokens*max(slope+errors*doubt, floor) > slack:
		// A slope that is hardly known leans on the best pace.
		trust := slope * slope / (slope*slope + 100*doubt*doubt + 1e-30)
		e.pace = max(trust*slope+(1-trust)*best.pace, floor/2, fastestPace)
		e.regressed = true
	case e.proof.holds(calls):
		e.pace, e.regressed = e.proof.pace, false
	case calls > t.tuning.BatchMargin*best.calls && !m.usual.Steady && seconds-tokens*max(slowest, slope-standardErrors*doubt) > slack:
		e.pace, e.regressed = best.pace, false
	case best.pace == 0 || t.now()-best.at > t.tuning.ForgetBestWindows*t.window ||
		seconds/tokens/math.Sqrt(max(calls, 1)) < best.pace/math.Sqrt(best.calls):
		best.pace, best.calls, best.at = seconds/tokens, max(calls, 1), t.now()
	}
	if e.pace == 0 {
		e.queuedCalls = 0
	}
	if e.pace > 0 {
		e.queuedCalls = cmp.Or(e.queuedCalls, calls)
		m.queue.waited = stat.EWMA{Sum: 1, Weight: 1}
	} else if m.timed.Or(0) < t.tuning.TimedShare && blind.n >= enoughEnds/2 {
		m.queue.waited = stat.EWMA{}
	}
}

// sampleDuration takes a call's pace from its length, less the time that it is known or thought to have waited.
func (t *Tracker) sampleDuration(r *Request, s Sample, waited float64, known bool) {
	m := r.model
	s.Seconds = t.now() - r.start - waited
	// Until the time to a first token is known, its own prompt is one of those that stall it.
	first := m.usual.FirstToken.Seconds(r.uncached)
	s.Seconds -= min(first, s.Seconds/2)
	s.Unfinished = r.prefillAhead // it waited for those prompts, which were booked before it came
	if pace := m.ends.pace; pace > 0 && !known {
		w := r.wait
		w.Seconds = max(s.Seconds-pace*s.Tokens, 0)
		m.census.QueueSeconds += w.Seconds
		m.census.Started++
		w.Least = w.Seconds / 2
		if !m.ends.regressed {
			return
		}
		t.emitWait(r, w)
		s.Seconds, s.Blurred = pace*s.Tokens, true
	}
	t.sampleWhole(r, s, first == 0)
}
