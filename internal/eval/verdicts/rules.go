package main

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/eval/sim"
)

const (
	ruleRatio = 1.2
	ruleStep  = 15 * time.Second
)

// plainRules are two alerts that an operator might write on the last minute's
// pace: above a threshold fixed at 1.2 times the pace of the clean start, and
// above 1.2 times the pace of the last hour. They are given the true token
// counts and are not misled by slow clients. Firing counts as contended.
type plainRules struct {
	total drift.Decoding
	// totals holds total at each step of the last hour.
	totals          []drift.Decoding
	threshold       float64
	fixed, relative timeline
}

func (r *plainRules) add(seconds, tokens float64) {
	r.total.Seconds += seconds
	r.total.Tokens += tokens
}

func (r *plainRules) tick(now time.Duration) {
	if now%ruleStep != 0 {
		return
	}
	r.totals = append(r.totals[max(0, len(r.totals)-int(time.Hour/ruleStep)):], r.total)
	if now == cleanStart {
		r.threshold = ruleRatio * r.pace(cleanStart)
	}
	if minute := r.pace(time.Minute); now >= cleanStart && minute > 0 {
		r.fixed.set(now, minute > r.threshold)
		r.relative.set(now, minute > ruleRatio*r.pace(time.Hour))
	}
}

// pace is that of the last span of time, or 0 if it had no tokens.
func (r *plainRules) pace(span time.Duration) float64 {
	before := r.totals[max(0, len(r.totals)-1-int(span/ruleStep))]
	if r.total.Tokens == before.Tokens {
		return 0
	}
	return (r.total.Seconds - before.Seconds) / (r.total.Tokens - before.Tokens)
}

func (t *timeline) set(now time.Duration, firing bool) {
	state := drift.Healthy
	if firing {
		state = drift.Contended
	}
	if len(*t) == 0 || (*t)[len(*t)-1].State != state {
		t.add(drift.Change{Time: sim.Epoch().Add(now), State: state})
	}
}
