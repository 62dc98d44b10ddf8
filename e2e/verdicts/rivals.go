package main

import (
	"math"
	"time"

	"github.com/tokenpace/tokenpace/internal/verdict"
)

const (
	ruleRatio = 1.2
	ruleStep  = 15 * time.Second
)

// rivals are alerts that an operator might write in place of the detector. They
// are given each token when the engine makes it, so neither held output nor slow
// clients mislead them. Firing on pace counts as contended.
type rivals struct {
	timelines *[judges]timeline

	total totals
	// past holds total at each step of the last hour.
	past      []totals
	threshold float64
	table     paceTable
}

// totals only grow.
type totals struct{ seconds, tokens, waits, firstTokens float64 }

func (t totals) pace() float64 {
	if t.tokens == 0 {
		return 0
	}
	return t.seconds / t.tokens
}

func (r *rivals) tokens(gap time.Duration, tokens float64) {
	r.total.seconds += gap.Seconds()
	r.total.tokens += tokens
}

func (r *rivals) firstToken(wait time.Duration) {
	r.total.waits += wait.Seconds()
	r.total.firstTokens++
}

// tick holds the last minute's pace to 1.2 times that of the clean start, and of the last hour.
func (r *rivals) tick(now time.Duration) {
	if now%ruleStep != 0 {
		return
	}
	r.past = append(r.past[max(0, len(r.past)-int(time.Hour/ruleStep)):], r.total)
	r.timelines[paceByLoad].set(now, r.table.judge(now, r.last(ruleStep)))
	if now == cleanStart {
		r.threshold = ruleRatio * r.last(cleanStart).pace()
	}
	if minute := r.last(time.Minute).pace(); now >= cleanStart && minute > 0 {
		r.timelines[fixedThreshold].set(now, contendedIf(minute > r.threshold))
		r.timelines[lastHour].set(now, contendedIf(minute > ruleRatio*r.last(time.Hour).pace()))
	}
}

func (r *rivals) last(span time.Duration) totals {
	t, before := r.total, r.past[max(0, len(r.past)-1-int(span/ruleStep))]
	return totals{t.seconds - before.seconds, t.tokens - before.tokens, t.waits - before.waits, t.firstTokens - before.firstTokens}
}

func contendedIf(firing bool) verdict.State {
	if firing {
		return verdict.Contended
	}
	return verdict.Healthy
}

// paceTable is the rival that knows load. It keeps the mean pace at each number
// of streams, and is contended once the pace has been 1.2 times its entry for
// tableWait. It learns only from steps below that ratio, and says nothing of a
// load that it does not know. It is saturated once the mean TTFT has been over
// the objective for as long.
type paceTable struct {
	rows       [32]tableRow
	slow, late pending
}

const (
	// tableWait is the longest that leaves the table time to give a verdict in two minutes.
	tableWait = 75 * time.Second
	// rowsPerDoubling of the streams.
	rowsPerDoubling = 3
	// fewestSteps make a row.
	fewestSteps = 4
)

type tableRow struct {
	totals
	steps int
}

// pending is a condition with a waiting time, as in an alerting rule's `for`.
type pending struct{ since time.Duration }

func (p *pending) update(now time.Duration, holds bool) {
	if !holds {
		p.since = 0
	} else if p.since == 0 {
		p.since = now
	}
}

func (p *pending) firing(now time.Duration) bool { return p.since > 0 && now-p.since >= tableWait }

func (t *paceTable) judge(now time.Duration, step totals) verdict.State {
	if step.tokens > 0 {
		streams := step.seconds / ruleStep.Seconds()
		row := &t.rows[min(int(rowsPerDoubling*math.Log2(max(streams, 1))), len(t.rows)-1)]
		known := row.steps >= fewestSteps
		slow := known && step.pace() > ruleRatio*row.pace()
		if known {
			t.slow.update(now, slow)
		}
		if !slow && !t.slow.firing(now) {
			row.seconds += step.seconds
			row.tokens += step.tokens
			row.steps++
		}
	}
	if step.firstTokens > 0 {
		t.late.update(now, step.waits/step.firstTokens > verdict.DefaultConfig().Limits.Objective.TTFT.Seconds())
	}
	if !t.slow.firing(now) && t.late.firing(now) {
		return verdict.Saturated
	}
	return contendedIf(t.slow.firing(now))
}
