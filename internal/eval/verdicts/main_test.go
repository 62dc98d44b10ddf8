package main

import (
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/eval/sim"
)

func TestChecksCanFail(t *testing.T) {
	contended := func(spans ...span) *history {
		var h history
		for _, s := range spans {
			h.timelines[live].add(drift.Change{Time: sim.Epoch().Add(s.from), State: drift.Contended})
			h.timelines[live].add(drift.Change{Time: sim.Epoch().Add(s.to), State: drift.Healthy})
		}
		return &h
	}
	const minute = time.Minute
	tenant, lasting := findsTenant(tenantEnd, 2*minute, 5*minute), keepsReporting(cleanStart, span{cleanStart, day})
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
	} {
		if got := c.check(c.history, live).passed; got != c.want {
			t.Errorf("%s: passed is %v", name, got)
		}
	}
}

func TestTable(t *testing.T) {
	var out strings.Builder
	if err := evaluate(&out, options{scenario: "sparse", variant: "plain", seeds: 3, drift: drift.DefaultConfig()}, ""); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(out.String(), "synthetic") || strings.Count(out.String(), "/3") != judges {
		t.Error(out.String())
	}
	if evaluate(&out, options{scenario: "none such"}, "") == nil {
		t.Error("an unknown scenario is no error")
	}
}
