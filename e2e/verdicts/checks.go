package main

import (
	"math"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/stat"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// outcome is how one judge did in one run.
type outcome struct {
	passed bool
	// falseAlarms counts the times that it said contended, or degraded, without cause.
	falseAlarms int
	// delay is the time to the right verdict: 0 where none is due, forever if it never came.
	delay time.Duration
}

type check func(h *history, judge int) outcome

// grace is how long a verdict may outlast its cause.
const grace = 5 * time.Minute

// falseAlarms counts the spans that begin outside every cause.
func falseAlarms(contended []span, causes ...span) (n int) {
	for _, s := range contended {
		n++
		for _, cause := range causes {
			if s.from > cause.from && s.from <= cause.to+grace {
				n--
				break
			}
		}
	}
	return n
}

func staysQuiet(h *history, judge int) outcome {
	n := falseAlarms(h.timelines[judge].spans(verdict.Contended)) + h.needlesslyDegraded(judge)
	return outcome{passed: n == 0, falseAlarms: n}
}

// needlesslyDegraded counts the spans of degraded that begin while the objectives are met, or outlast the last miss by the grace.
// They are met while under a twentieth of the requests miss them, since a judge sees only an estimate of the tenth that it asks for.
func (h *history) needlesslyDegraded(judge int) (n int) {
	met := func(at time.Duration) bool {
		var recent stat.EWMA
		for minute := max(int((at-grace)/time.Minute), 0); minute <= min(int(at/time.Minute)+1, len(h.minutes)-1); minute++ {
			recent.Merge(h.minutes[minute])
			if one := h.minutes[minute]; one.Sum > 1 && one.Or(0) >= 0.1 {
				return false
			}
		}
		return recent.Or(0) < 0.05
	}
	for _, s := range h.timelines[judge].spans(verdict.Degraded) {
		if met(s.from) || met(min(s.to, h.end)) {
			n++
		}
	}
	return n
}

// findsOverload also wants no cause that blames dearer requests.
func findsOverload(h *history, judge int) outcome {
	o := staysQuiet(h, judge)
	o.passed = o.passed && !slices.ContainsFunc(h.timelines[judge], func(c verdict.Change) bool { return c.Cause.IsDearer() })
	o.delay = delay(h.timelines[judge].spans(verdict.Saturated), h.queuedAt)
	o.passed = o.passed && h.queuedAt > 0 && o.delay <= 3*time.Minute
	return o
}

// findsQueuedTenant is findsTenant for a tenant that may leave a backlog when it stops sending.
func findsQueuedTenant(within, clearWithin time.Duration) check {
	return func(h *history, judge int) outcome { return findsTenant(h.tenantGone, within, clearWithin)(h, judge) }
}

// findsTenant wants contended soon after the clean start, and no more of it a while after end.
func findsTenant(end, within, clearWithin time.Duration) check {
	return func(h *history, judge int) outcome {
		contended := h.timelines[judge].spans(verdict.Contended)
		o := outcome{falseAlarms: falseAlarms(contended, span{cleanStart, end + clearWithin}), delay: delay(contended, cleanStart)}
		cleared := end+clearWithin >= h.end || covered(contended, end+clearWithin, forever) == 0
		o.passed = o.falseAlarms == 0 && o.delay <= within && cleared
		return o
	}
}

// keepsReporting wants contended for 90% of each of the spans. If onset is not
// 0, the slowdown lasts from then to their end; otherwise only during them.
func keepsReporting(onset time.Duration, slow ...span) check {
	causes := slow
	if onset > 0 {
		causes = []span{{onset, slow[len(slow)-1].to}}
	}
	return func(h *history, judge int) outcome {
		contended := h.timelines[judge].spans(verdict.Contended)
		o := outcome{falseAlarms: falseAlarms(contended, causes...), delay: delay(contended, causes[0].from)}
		o.passed = o.falseAlarms == 0 && causes[0].from+o.delay <= slow[0].from+15*time.Minute
		for _, s := range slow {
			o.passed = o.passed && covered(contended, s.from, s.to) >= 0.9
		}
		return o
	}
}

// never wants none of the states at any time.
func never(states ...verdict.State) check {
	return func(h *history, judge int) outcome {
		var n int
		for _, state := range states {
			n += len(h.timelines[judge].spans(state))
		}
		return outcome{passed: n == 0, falseAlarms: n}
	}
}

// staysHealthy wants no alarm, and a model that is judged and not left idle or learning.
func staysHealthy(h *history, judge int) outcome {
	o := never(verdict.Contended, verdict.Saturated, verdict.Degraded, verdict.Failing)(h, judge)
	o.passed = o.passed && covered(h.timelines[judge].spans(verdict.Healthy), cleanStart, tenantEnd) >= 0.9
	return o
}

// findsFailures wants failing with its cause within a window, for as long as requests fail and at most two windows more.
func findsFailures(cause verdict.Cause) check {
	return func(h *history, judge int) outcome {
		o := staysQuiet(h, judge)
		spans := h.timelines[judge].spans(verdict.Failing)
		o.delay = delay(spans, cleanStart)
		wrongCause := func(c verdict.Change) bool { return c.State == verdict.Failing && c.Cause != cause }
		o.passed = o.passed && len(spans) == 1 && spans[0].from > cleanStart && o.delay <= time.Minute &&
			spans[0].to >= tenantEnd && spans[0].to <= tenantEnd+2*time.Minute && !slices.ContainsFunc(h.timelines[judge], wrongCause)
		return o
	}
}

// findsHang wants one stalled episode within two windows and a scrape, that lasts to the end, and no other trouble.
func findsHang(h *history, judge int) outcome {
	spans := h.timelines[judge].spans(verdict.Contended)
	o := outcome{falseAlarms: falseAlarms(spans, span{cleanStart, h.tenantGone}), delay: delay(spans, cleanStart)}
	other := func(c verdict.Change) bool { return episode.IsTrouble(c.State) && c.Cause != verdict.Stalled }
	o.passed = len(spans) == 1 && o.delay <= 150*time.Second && spans[0].to >= tenantEnd && spans[0].to <= h.tenantGone+2*time.Minute &&
		!slices.ContainsFunc(h.timelines[judge], other)
	return o
}

// staysSaturated is findsOverload with no break, up to the end of a load that lasts until tenantEnd.
func staysSaturated(h *history, judge int) outcome {
	o := findsFlood(h, judge)
	o.passed = o.passed && covered(h.timelines[judge].spans(verdict.Saturated), cleanStart+3*time.Minute, tenantEnd) == 1
	return o
}

// findsFlood is findsOverload for a load that queues from its first moment, while other requests do not.
func findsFlood(h *history, judge int) outcome {
	flooded := *h
	flooded.queuedAt = cleanStart
	return findsOverload(&flooded, judge)
}

// countsTheQueue is findsOverload with figures within a quarter of the engine's, in most minutes of a long queue.
func countsTheQueue(h *history, judge int) outcome {
	const tolerance = 0.25
	o, near := findsOverload(h, judge), 0
	for i, said := range h.figures[judge] {
		truth := h.engine[i]
		if math.Abs(said.running/truth.running-1) <= tolerance && math.Abs(said.waiting/truth.waiting-1) <= tolerance {
			near++
		}
	}
	o.passed = o.passed && 2*near > len(h.engine)
	return o
}

// blamesTenant wants contended soon and for most of the tenant's stay, though a queue stands too.
func blamesTenant(h *history, judge int) outcome {
	o := findsQueuedTenant(2*time.Minute, 5*time.Minute)(h, judge)
	o.passed = o.passed && covered(h.timelines[judge].spans(verdict.Contended), cleanStart+2*time.Minute, tenantEnd) >= 0.9
	return o
}

// oneEpisode wants a tenant found, cleared on time, and reported without a break. Its backlog
// is no overload of ours, unless the server still cannot work it off ten minutes later.
func oneEpisode(h *history, judge int) outcome {
	o := findsQueuedTenant(2*time.Minute, 5*time.Minute)(h, judge)
	o.passed = o.passed && len(h.timelines[judge].spans(verdict.Contended)) == 1 &&
		!slices.ContainsFunc(h.timelines[judge], func(c verdict.Change) bool {
			return c.Cause == verdict.OwnQueue && c.Time.Sub(sim.Epoch()) < tenantEnd+10*time.Minute
		})
	return o
}
