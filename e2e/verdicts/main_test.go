package main

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// said is a history in which the live judge gave a state for the spans, and healthy after each.
func said(state verdict.State, cause verdict.Cause, spans ...span) *history {
	var h history
	for _, s := range spans {
		h.timelines[live].add(verdict.Change{Time: sim.Epoch().Add(s.from), State: state, Cause: cause})
		h.timelines[live].add(verdict.Change{Time: sim.Epoch().Add(s.to), State: verdict.Healthy})
	}
	return &h
}

func TestChecksCanFail(t *testing.T) {
	contended := func(spans ...span) *history { return said(verdict.Contended, "", spans...) }
	counted := func(running, waiting float64) *history {
		h := said(verdict.Saturated, "", span{cleanStart + time.Minute, tenantEnd})
		h.queuedAt = cleanStart
		h.engine = []load{{0, 4, 32}}
		h.figures[live] = []load{{0, running, waiting}}
		return h
	}
	throttled := findsFailures(verdict.Throttled)
	const minute = time.Minute
	tenant := findsTenant(tenantEnd, 2*minute, 5*minute)
	lasting := keepsReporting(cleanStart, span{cleanStart, day})
	for name, c := range map[string]struct {
		check check
		*history
		want bool
	}{
		"quiet":           {staysQuiet, contended(), true},
		"an alarm":        {staysQuiet, contended(span{minute, 2 * minute}), false},
		"never saturated": {findsOverload, &history{queuedAt: cleanStart}, false},
		"in time":         {tenant, contended(span{31 * minute, 44 * minute}), true},
		"early":           {tenant, contended(span{29 * minute, 44 * minute}), false},
		"late":            {tenant, contended(span{33 * minute, 44 * minute}), false},
		"not cleared":     {tenant, contended(span{31 * minute, 46 * minute}), false},
		"missed":          {tenant, contended(), false},
		"kept":            {lasting, contended(span{31 * minute, day}), true},
		"learned":         {lasting, contended(span{31 * minute, day / 2}), false},
		"healthy":         {staysHealthy, said(verdict.Learning, "", span{0, 5 * minute}), true},
		"left idle":       {staysHealthy, said(verdict.Idle, "", span{0, day}), false},
		"a false queue":   {staysHealthy, said(verdict.Saturated, "", span{0, minute}), false},
		"failing":         {throttled, said(verdict.Failing, verdict.Throttled, span{cleanStart + minute/2, tenantEnd + minute}), true},
		"another cause":   {throttled, said(verdict.Failing, verdict.ServerError, span{cleanStart + minute/2, tenantEnd + minute}), false},
		"failing on":      {throttled, said(verdict.Failing, verdict.Throttled, span{cleanStart + minute/2, day}), false},
		"counted":         {countsTheQueue, counted(4.5, 30), true},
		"miscounted":      {countsTheQueue, counted(24, 10), false},
		"one episode":     {oneEpisode, contended(span{31 * minute, 44 * minute}), true},
		"flapping":        {oneEpisode, contended(span{31 * minute, 35 * minute}, span{36 * minute, 44 * minute}), false},
		"blamed briefly":  {blamesTenant, contended(span{31 * minute, 33 * minute}), false},
	} {
		c.tenantGone, c.end = tenantEnd, day
		if got := c.check(c.history, live).passed; got != c.want {
			t.Errorf("%s: passed is %v", name, got)
		}
	}
}

func TestTable(t *testing.T) {
	var out strings.Builder
	if err := evaluate(&out, options{scenario: "sparse", variant: "plain", seeds: 3, detector: verdict.DefaultConfig()}, ""); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(out.String(), "synthetic") || strings.Count(out.String(), "/3") != judges {
		t.Error(out.String())
	}
	if evaluate(&out, options{scenario: "none such"}, "") == nil {
		t.Error("an unknown scenario is no error")
	}
}

func TestScoreOfARecordedLog(t *testing.T) {
	const onset, end = 10 * time.Minute, 15 * time.Minute
	for name, c := range map[string]struct {
		expected string
		said     *history
		want     bool
	}{
		"found":            {"contended", said(verdict.Contended, "", span{onset + time.Minute, end + time.Minute}), true},
		"missed":           {"contended", said(verdict.Saturated, "", span{onset, end}), false},
		"too early":        {"contended", said(verdict.Contended, "", span{onset - time.Minute, end}), false},
		"too late":         {"contended", said(verdict.Contended, "", span{end + time.Minute, day}), false},
		"overload":         {"saturated", said(verdict.Saturated, "", span{onset, end}), true},
		"wrongly blamed":   {"saturated", said(verdict.Contended, "", span{onset, end}), false},
		"too small to see": {"either", said(verdict.Contended, ""), true},
	} {
		log := gpuLog{Expected: c.expected, Onset: sim.Epoch().Add(onset), End: sim.Epoch().Add(end), timeline: c.said.timelines[live]}
		if got := log.score().passed; got != c.want {
			t.Errorf("%s: passed is %v", name, got)
		}
	}
}

func TestSet(t *testing.T) {
	cfg := verdict.DefaultConfig()
	if err := errors.Join(set(&cfg, "Window=30s"), set(&cfg, "Limits.UnexplainedRatio=1.5")); err != nil {
		t.Fatal(err)
	}
	if cfg.Window != 30*time.Second || cfg.Limits.UnexplainedRatio != 1.5 || cfg.Limits.Objective != verdict.DefaultConfig().Limits.Objective {
		t.Errorf("got %+v", cfg)
	}
	if set(&cfg, "Limits.NoSuchField=1") == nil || set(&cfg, "Window") == nil {
		t.Error("a bad assignment is no error")
	}
}
