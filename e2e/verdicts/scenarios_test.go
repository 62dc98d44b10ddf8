// These runs share nothing, and take twenty times as long under the race detector.

//go:build !race

package main

import (
	"os"
	"testing"

	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// One seed of each scenario but the longest. It uses the Azure traces where they are at hand.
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
			h := s.build(newRig(traces, v, 2)).run(panel{verdict.DefaultConfig(), []int{live, replayed}})
			for _, judge := range []int{live, replayed} {
				if o := s.check(h, judge); !o.passed {
					printTimeline(t.Output(), h.timelines[judge])
					t.Errorf("judge %d: %+v", judge, o)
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
			if err := log.replay(panel{drift: verdict.DefaultConfig()}); err != nil {
				t.Fatal(err)
			}
			if o := log.score(); !o.passed {
				printTimeline(t.Output(), log.timeline)
				t.Errorf("%+v", o)
			}
		})
	}
}
