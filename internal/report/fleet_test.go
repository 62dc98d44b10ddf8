package report

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// pod is one sidecar's log.
type pod struct {
	name, model, id, upstream string
	from, to                  time.Duration
	perSecond                 float64
	slowdown                  func(time.Duration) float64
}

func times(factor float64) func(time.Duration) float64 {
	return func(time.Duration) float64 { return factor }
}

func logsOf(pods ...pod) (records []*request.Record) {
	for i, p := range pods {
		load := sim.Load{Trace: sim.Synthetic(sim.Conversation), Rate: sim.Steady(p.perSecond), From: p.from, To: p.to, Poisson: true, Seed: uint64(i)}
		for _, job := range sim.Run(load.Requests, sim.Config{Steps: sim.H100(), Noise: 0.02, Coarse: true, Slowdown: p.slowdown}) {
			rec := job.Record()
			rec.Instance, rec.Model, rec.BaselineID, rec.Upstream = p.name, p.model, p.id, p.upstream
			records = append(records, rec)
		}
	}
	return records
}

func TestManySidecarsLogsAreToldByModel(t *testing.T) {
	for id, wantCauses := range map[string]string{"h100": "[since_restart slow_decode]", "": "[slow_decode]"} {
		var pods []pod
		for i := range 3 {
			swap := time.Hour + time.Duration(i)*2*time.Minute
			pods = append(pods,
				pod{fmt.Sprint("big-7d9f8c6b5-x2k4", i), "big", id, "127.0.0.1:8000", 0, swap, 0.5, nil},
				pod{fmt.Sprint("big-5c4b7f9d8-x2k4", i), "big", id, "127.0.0.1:8000", swap, 2 * time.Hour, 0.3, times(1.35)},
				pod{fmt.Sprint("small-", i), "small", id, "127.0.0.1:8000", 0, 2 * time.Hour, 0.3, sim.During(90*time.Minute, 100*time.Minute, 1+0.5*float64(i%2), 1)})
		}
		r := build(t, defaults(), logsOf(pods...)...)
		var causes []verdict.Cause
		for _, in := range r.Incidents {
			causes = append(causes, in.Cause)
		}
		if fmt.Sprint(causes) != wantCauses || len(r.Rollouts) != 1 || len(r.Sizings) != 2 || len(r.Groups) != 9 {
			t.Fatalf("with the id %q: %v, %+v, %+v", id, causes, r.Rollouts, r.Sizings)
		}
		if math.Abs(r.Rollouts[0].Slowdown-1.35) > 0.03 || r.Sizings[0].Replicas != 3 || math.Abs(r.Incidents[len(causes)-1].SlowdownRatio-1.5) > 0.03 {
			t.Errorf("got %+v, %+v and %+v", r.Rollouts, r.Sizings, r.Incidents)
		}
		for _, output := range []string{textOf(t, r), htmlOf(t, r)} {
			wantAll(t, output, "small on 127.0.0.1:8000, small-1", "big went from 7d9f8c6b5 to 5c4b7f9d8", "3 replicas run")
			wantNone(t, output, "Figures by hour", "Compared by")
		}
		if id != "" {
			wantAll(t, r.Findings[0].Text, "big on 3 replicas slowed down")
		}
	}
}

func TestTheGateGoesByEqualLoad(t *testing.T) {
	old := pod{"a", "m", "v1", "blue:8000", 7 * time.Second, 30 * time.Minute, 1, nil}
	for name, c := range map[string]struct {
		next         pod
		ratio        float64
		slower, fail bool
	}{
		"faster under more traffic":         {pod{"a", "m", "v2", "blue:8000", 31 * time.Minute, time.Hour, 2, times(0.85)}, 0.85, false, false},
		"slower at another address":         {pod{"b", "m", "v2", "green:8000", 31 * time.Minute, time.Hour, 0.5, times(1.3)}, 1.3, true, true},
		"slower beside the old one":         {pod{"b", "m", "v2", "green:8000", time.Minute, 30 * time.Minute, 1, times(1.3)}, 1.3, true, true},
		"slower, and begun a moment sooner": {pod{"b", "m", "v2", "green:8000", 0, 30 * time.Minute, 2, times(1.3)}, 1.3, true, true},
		"never at a load that both met":     {pod{"a", "m", "v2", "blue:8000", 31 * time.Minute, 31*time.Minute + time.Second, 100, nil}, 0, false, true},
	} {
		ways := []string{ByBaselineID}
		if c.next.upstream != old.upstream {
			ways = append(ways, ByUpstream, ByInstance)
		}
		for _, by := range ways {
			r := build(t, splitBy(by), logsOf(old, c.next)...)
			_, err := r.Gate(1.1)
			if len(r.Comparisons) != 1 || math.Abs(r.Comparisons[0].Slowdown-c.ratio) > 0.03 || (err != nil) != c.fail || errors.As(err, &SlowerError{}) != c.slower {
				t.Errorf("%s, by %s: %v, and %+v", name, by, err, r.Comparisons)
			}
		}
	}
	if _, err := build(t, defaults(), logsOf(old)...).Gate(1.1); err == nil || errors.As(err, &SlowerError{}) {
		t.Errorf("with one version: %v", err)
	}
}

func TestTheGateHoldsTTFTTooAndSaysWhichVersionItTookForTheNew(t *testing.T) {
	old := pod{"a", "m", "v1", "blue:8000", 0, 30 * time.Minute, 1, nil}
	next := pod{"a", "m", "v2", "blue:8000", 31 * time.Minute, time.Hour, 1, nil}
	for factor, fails := range map[float64]bool{1.3: false, 5: true} {
		records := logsOf(old, next)
		for _, rec := range records {
			if rec.BaselineID == "v2" && rec.TTFT != nil {
				*rec.TTFT *= factor
			}
		}
		if warnings, err := build(t, splitBy(ByBaselineID), records...).Gate(1.1); errors.As(err, &SlowerError{}) != fails || warnings != nil {
			t.Errorf("with %g times the TTFT: %v, %v", factor, warnings, err)
		}
	}
	warnings, _ := build(t, splitBy(ByBaselineID), append(logsOf(next), logsOf(old)...)...).Gate(1.1)
	wantAll(t, fmt.Sprint(warnings), "v2 ran after v1")
}

func TestProbesOfTwoVersionsAreCompared(t *testing.T) {
	version := func(id string) func(*request.Record) {
		return func(rec *request.Record) { rec.Probe, rec.BaselineID = true, id }
	}
	r := build(t, defaults(), append(anHourOf(0, 0.03, version("old"))[:30], anHourOf(time.Hour, 0.039, version("new"))[:30]...)...)
	if _, err := r.Gate(1.1); !errors.As(err, &SlowerError{}) || len(r.Sizings) > 0 {
		t.Errorf("%v, with %+v", err, r.Outlook)
	}
}

func TestAFasterRestartDoesNotMakeTheTimeBeforeItAnEpisode(t *testing.T) {
	records := logsOf(pod{"a", "m", "", "gpu:8000", 0, time.Hour, 0.5, times(1.5)}, pod{"a", "m", "", "gpu:8000", 62 * time.Minute, 5 * time.Hour, 0.5, nil})
	refused := &request.Record{V: 1, Start: request.Time{Time: sim.Epoch().Add(61 * time.Minute)}, Instance: "a", Model: "m", Upstream: "gpu:8000"}
	refused.Outcome, refused.ProxyError = request.Error, request.ProxyUnreachable
	if r := build(t, defaults(), append(records, refused)...); len(r.Episodes) > 0 || len(r.Rollouts) != 1 || math.Abs(r.Rollouts[0].Slowdown-1/1.5) > 0.02 {
		t.Errorf("got %+v and %+v", r.Episodes, r.Rollouts)
	}
}

func TestProbesThatWereAllRefusedAreNoAllClear(t *testing.T) {
	for _, pinned := range []time.Duration{0, 20 * time.Millisecond} {
		options := defaults()
		options.Detector.Limits.PinnedTPOT = pinned
		refuse := func(rec *request.Record, _ bool) { fail(rec, request.Rejected, 402) }
		r := build(t, options, probing{every: time.Hour, slowdown: steady, change: refuse}.records()...)
		if len(r.Findings) != 1 || r.Findings[0].State != verdict.Failing {
			t.Errorf("got %+v", r.Findings)
		}
		wantAll(t, r.Findings[0].Text, "Nothing was measured", "72 × 402 Payment Required", "credit")
		wantNone(t, textOf(t, r), "None found", "0%  ")
	}
}

func TestSlowHoursThatMoveAreNoSteadier(t *testing.T) {
	slowAt := func(shift float64) *Group {
		records := probing{every: 10 * time.Minute, slowdown: steady}.records()
		for _, rec := range records {
			since := rec.Start.Sub(at(0))
			if math.Mod(since.Hours()+shift*float64(since/day), 24) < 3 {
				*rec.TPOT *= 1.6
			}
		}
		return build(t, defaults(), records...).Groups[0]
	}
	fixed, moving := slowAt(0), slowAt(8)
	if !near(*fixed.Steadiness, 1.6) || !near(*moving.Steadiness, 1.6) || !near(*fixed.Stability, 1.6) || !near(*moving.Stability, 1) {
		t.Errorf("steadiness %v and %v, stability %v and %v", *fixed.Steadiness, *moving.Steadiness, *fixed.Stability, *moving.Stability)
	}
}

func TestThePageForAProviderAddressesNobody(t *testing.T) {
	for _, probe := range []bool{true, false} {
		change := func(rec *request.Record, afternoon bool) {
			rec.Probe = probe
			if !afternoon && rec.Start.Hour() == 3 {
				fail(rec, request.Throttled, 429)
			}
		}
		page := htmlOf(t, build(t, defaults(), probing{every: time.Minute, slowdown: slowAfternoon, change: change}.records()...))
		if found := regexp.MustCompile(`(?i).{0,40}\b(your?|ours?|provider)\b.{0,40}`).FindAllString(page, -1); found != nil {
			t.Errorf("it says %q", found)
		}
	}
}
