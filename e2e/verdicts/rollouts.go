package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"time"

	"github.com/tokenpace/tokenpace/internal/engine"
	"github.com/tokenpace/tokenpace/internal/fleet"
	"github.com/tokenpace/tokenpace/internal/profile"
	"github.com/tokenpace/tokenpace/internal/report"
	"github.com/tokenpace/tokenpace/internal/requestlog"
	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

const (
	rolloutGroup = "rollouts"
	// Each version runs for versionTime.
	versionTime = 40 * time.Minute
	// A ratio is right within nearTruth, and an unchanged version must not fail a gate.
	nearTruth, gate = 0.05, 1.1
)

var rolloutSources = [...]string{"a request log", "metrics each 15 s", "metrics each 30 s"}

// rollout is one run: a new version of a known speed, under other traffic.
type rollout struct {
	about string
	speed float64
	// found is by the place in rolloutSources.
	found [len(rolloutSources)]profile.Comparison
}

func runRollout(r *rig, cfg verdict.Config) rollout {
	speed := pick(r, 0.85, 1, 1, 1.15, 1.35)
	load, prompts, replies := pick(r, 0.6, 1, 1.5), pick(r, 0.5, 1, 2), pick(r, 0.5, 1, 2)
	r.rate = min(0.15*r.capacity(), 2)
	r.engine.Slowdown = sim.During(0, versionTime, 1, speed)
	traffic := r.load(func(at time.Duration) float64 {
		swing := 1 + 0.5*math.Sin(2*math.Pi*at.Minutes()/20)
		return r.rate * swing * sim.During(0, versionTime, 1, load)(at)
	}, 2*versionTime)
	traffic.Edit = func(q *sim.Request, _ *rand.Rand) {
		if q.At >= versionTime {
			q.Input, q.Output = max(int(prompts*float64(q.Input)), 1), max(int(replies*float64(q.Output)), 2)
		}
	}
	w := r.world(traffic.Requests, 2*versionTime)
	var jobs sim.Collector
	cluster := w.cluster(&jobs)
	fleets, page := [2]*fleet.Fleet{fleet.New(fleet.Config{Detector: cfg}), fleet.New(fleet.Config{Detector: cfg})}, newPage()
	often, seldom := fleets[0].Replica("0", sim.Epoch()), fleets[1].Replica("0", sim.Epoch())
	version := sim.During(0, versionTime, "old", "new")
	for at, counters := range cluster.Scrapes(w.workload, 15*time.Second) {
		scrape := engine.Scrape{At: sim.Epoch().Add(at), Version: engine.Version{Label: version(at)}, Readings: page.read(counters[0])}
		often.Observe(&scrape)
		if at%(30*time.Second) == 0 {
			seldom.Observe(&scrape)
		}
	}
	var log bytes.Buffer
	for _, job := range jobs {
		rec := job.Record()
		rec.BaselineID = version(job.At)
		_ = json.NewEncoder(&log).Encode(rec) // a record always encodes
	}
	run := rollout{about: fmt.Sprintf("seed %d, %v; load ×%g, prompts ×%g, replies ×%g", r.seed, r, load, prompts, replies), speed: speed}
	source := requestlog.Source{Paths: []string{"-"}, Stdin: &log}
	if logged, err := report.Build(context.Background(), source, report.Options{Detector: cfg, Zone: time.UTC}); err == nil {
		run.found[0] = onlyComparison(logged.Rollouts)
	}
	run.found[1], run.found[2] = onlyComparison(fleets[0].Outlook().Rollouts), onlyComparison(fleets[1].Outlook().Rollouts)
	return run
}

func onlyComparison(rollouts []fleet.Rollout) profile.Comparison {
	if len(rollouts) != 1 {
		return profile.Comparison{NotCompared: fmt.Sprint(len(rollouts), " rollouts")}
	}
	return rollouts[0].Comparison
}

// rolloutScore counts runs. One with no ratio is neither near nor covered.
type rolloutScore struct{ runs, compared, near, covered, unchanged, falseGates int }

func (s *rolloutScore) add(speed float64, c *profile.Comparison) (right bool) {
	count := func(counter *int, yes bool) bool {
		if yes {
			*counter++
		}
		return yes
	}
	s.runs++
	count(&s.compared, c.Slowdown > 0)
	count(&s.unchanged, speed == 1)
	count(&s.falseGates, speed == 1 && (c.Slowdown > gate || c.TTFTExceeds(gate)))
	near := count(&s.near, math.Abs(c.Slowdown-speed) <= nearTruth)
	return count(&s.covered, c.SlowdownInterval[0] <= speed && speed <= c.SlowdownInterval[1]) && near
}

func runRollouts(t traces, firstSeed uint64, seeds int, cfg verdict.Config) []rollout {
	return inParallel(seeds, func(i int) rollout {
		return runRollout(newRig(t, variants()[i%len(variants())], firstSeed+uint64(i)), cfg)
	})
}

// scoreRollouts prints the table of rollouts, and gives the number of its rows.
func scoreRollouts(out io.Writer, o options, t traces) (rows int) {
	if !chosen(o.scenario, rolloutGroup) {
		return 0
	}
	seeds := 300
	if o.seeds > 0 {
		seeds = o.seeds
	}
	runs := runRollouts(t, o.firstSeed, seeds, o.detector)
	fmt.Fprint(out, "\n| Rollouts, from | Runs | Given a ratio | Within 0.05 | Interval covers | Unchanged that fail a gate of 1.1 |\n")
	fmt.Fprint(out, "|---|--:|--:|--:|--:|--:|\n")
	for source, name := range rolloutSources {
		var s rolloutScore
		for _, run := range runs {
			if c := &run.found[source]; !s.add(run.speed, c) && o.explain {
				fmt.Fprintf(out, "    %g read as %.3f %.3f %s: %s\n", run.speed, c.Slowdown, c.SlowdownInterval, c.NotCompared, run.about)
			}
		}
		percent := func(count int) float64 { return 100 * float64(count) / float64(s.runs) }
		fmt.Fprintf(out, "| %s | %d | %.1f%% | %.1f%% | %.1f%% | %d of %d |\n",
			name, s.runs, percent(s.compared), percent(s.near), percent(s.covered), s.falseGates, s.unchanged)
		rows++
	}
	return rows
}
