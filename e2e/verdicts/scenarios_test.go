// These runs share nothing, and take twenty times as long under the race detector.

//go:build !race

package main

import (
	"os"
	"slices"
	"testing"

	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// knownMiss is a run that some judges miss, as in docs/evaluation.md.
type knownMiss struct {
	judges []int
	why    string
}

func knownMisses() map[string]knownMiss {
	return map[string]knownMiss{
		"slowed speculative":  {[]int{watched, audited}, "it is found, a minute or two late"},
		"dearer-slowed plain": {[]int{live, replayed, watched, audited}, "the lost cache is named, and the slower steps beside it are not"},
	}
}

// One seed of each scenario but the longest, for all four judges. It uses the Azure traces where they are at hand.
func TestDetectorPassesEachScenario(t *testing.T) {
	traces, err := openTraces(os.Getenv(sim.DataVariable))
	if err != nil {
		t.Fatal(err)
	}
	for i, s := range scenarios() {
		v := variants()[0]
		if s.group == short {
			v = variants()[i%len(variants())]
		} else if s.name == "week" || s.name == "afternoons" {
			continue
		}
		t.Run(s.name+" "+v.name, func(t *testing.T) {
			t.Parallel()
			sitting := []int{live, replayed, watched, audited}
			h := s.build(newRig(traces, v, 2)).run(panel{verdict.DefaultConfig(), sitting})
			for _, judge := range sitting {
				check, _ := s.checkFor(judge)
				if check == nil {
					continue // an engine's metrics cannot show it
				}
				o := check(h, judge)
				miss := knownMisses()[s.name+" "+v.name]
				switch {
				case slices.Contains(miss.judges, judge):
					if o.passed {
						t.Errorf("%s passes now, so take it off the known misses: %s", judgeNames[judge], miss.why)
					}
				case !o.passed:
					printTimeline(t.Output(), h.timelines[judge])
					t.Errorf("%s: %+v", judgeNames[judge], o)
				}
			}
		})
	}
}

func TestDetectorPassesTheRecordedLogs(t *testing.T) {
	dir := os.Getenv(sim.DataVariable)
	if dir == "" {
		t.Skip(sim.DataVariable + " is not set")
	}
	logs, err := openGPULogs(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, log := range logs {
		t.Run(log.Name, func(t *testing.T) {
			t.Parallel()
			if err := log.replay(panel{detector: verdict.DefaultConfig()}); err != nil {
				t.Fatal(err)
			}
			if o := log.score(); !o.passed {
				printTimeline(t.Output(), log.timeline)
				t.Errorf("%+v", o)
			}
		})
	}
}

func TestRolloutsAreMeasuredAtEqualLoad(t *testing.T) {
	traces, err := openTraces(os.Getenv(sim.DataVariable))
	if err != nil {
		t.Fatal(err)
	}
	runs := runRollouts(traces, 1, 60, verdict.DefaultConfig())
	for source, name := range rolloutSources {
		var s rolloutScore
		for _, run := range runs {
			s.add(run.speed, &run.found[source])
		}
		// Of so few runs, 85% is what chance may leave of 95%.
		if enough := 0.85 * float64(s.runs); float64(s.near) < enough || float64(s.covered) < enough || s.falseGates > 0 {
			t.Errorf("from %s: %+v", name, s)
		}
	}
}
