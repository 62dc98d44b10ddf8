// Command verdicts scores the overbooking verdict on simulated servers and on
// recorded logs of real ones, and prints the tables in docs/evaluation.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

type options struct {
	scenario, variant, judges string
	seeds                     int
	firstSeed                 uint64
	explain                   bool
	detector                  verdict.Config
}

func main() {
	o := options{detector: verdict.DefaultConfig()}
	flag.StringVar(&o.scenario, "scenario", "", "run only these, separated by commas: a scenario, an incident, a recorded log, or "+
		"the groups short, long, production, causes, rollouts and "+gpuScenario)
	flag.StringVar(&o.variant, "variant", "", "run only this kind of server: plain, speculative or timer")
	flag.StringVar(&o.judges, "judges", "", "score only these, separated by commas: "+strings.Join(judgeNames[:], ", "))
	flag.IntVar(&o.seeds, "seeds", 0, "runs of each scenario, in place of its own number")
	flag.Uint64Var(&o.firstSeed, "first-seed", 9000, "seed of the first run")
	flag.BoolVar(&o.explain, "explain", false, "list the verdicts of each run that the detector fails")
	flag.Func("set", "change a field of the detector's configuration, as PATH=VALUE; may be repeated", func(text string) error {
		return set(&o.detector, text)
	})
	flag.Parse()
	// Little outlives a run, so collecting less often saves time for little memory.
	debug.SetGCPercent(400)
	if err := evaluate(os.Stdout, o, os.Getenv(sim.DataVariable)); err != nil {
		fmt.Fprintln(os.Stderr, "verdicts:", err)
		os.Exit(1)
	}
}

// chosen says whether a flag's list is empty or has one of the names.
func chosen(list string, names ...string) bool {
	return list == "" || slices.ContainsFunc(strings.Split(list, ","), func(item string) bool { return slices.Contains(names, item) })
}

func openTraces(dir string) (traces, error) {
	conversation, conversationErr := sim.OpenTrace(dir, sim.Conversation)
	code, codeErr := sim.OpenTrace(dir, sim.Code)
	return traces{conversation, code}, errors.Join(conversationErr, codeErr)
}

func evaluate(out io.Writer, o options, dataDir string) error {
	t, err := openTraces(dataDir)
	if err != nil {
		return err
	}
	panel := panel{detector: o.detector}
	for judge, name := range judgeNames {
		if chosen(o.judges, name) {
			panel.sitting = append(panel.sitting, judge)
		}
	}
	if len(panel.sitting) == 0 {
		return fmt.Errorf("-judges %q names none of %s", o.judges, strings.Join(judgeNames[:], ", "))
	}
	var logs []*gpuLog
	if dataDir == "" {
		fmt.Fprintf(out, "%s is not set, so the traffic is synthetic and there are no recorded logs.\n\n", sim.DataVariable)
	} else {
		logs, err = openGPULogs(dataDir)
	}
	if err != nil {
		return err
	}
	logs = slices.DeleteFunc(logs, func(l *gpuLog) bool { return !chosen(o.scenario, gpuScenario, l.Name) })

	if simulate(out, o, t, panel)+scoreCauses(out, o, t, panel)+scoreRollouts(out, o, t)+len(logs) == 0 {
		return fmt.Errorf("nothing matches -scenario %q and -variant %q", o.scenario, o.variant)
	}
	if len(logs) == 0 {
		return nil
	}
	if err := errors.Join(inParallel(len(logs), func(i int) error { return logs[i].replay(panel) })...); err != nil {
		return err
	}
	printGPULogs(out, logs, o.explain)
	return nil
}

// simulate prints the table of scenarios, and gives the number of its rows.
func simulate(out io.Writer, o options, t traces, panel panel) (rows int) {
	for i, v := range variants() {
		selected := slices.DeleteFunc(scenarios(), func(s scenario) bool {
			return !chosen(o.scenario, s.name, s.group) || s.plainOnly && i > 0
		})
		if !chosen(o.variant, v.name) || len(selected) == 0 {
			continue
		}
		if rows == 0 {
			printHead(out, panel.sitting)
		}
		fmt.Fprintf(out, "| **%s** |%s\n", v.title, strings.Repeat(" |", 1+len(panel.sitting)))
		for _, s := range selected {
			if s.group == long && i > 0 {
				s.seeds = (s.seeds + 2) / 3
			}
			if o.seeds > 0 {
				s.seeds = o.seeds
			}
			runs := inParallel(s.seeds, func(i int) run {
				r := newRig(t, v, o.firstSeed+uint64(i))
				return run{r, s.build(r).run(panel)}
			})
			printRow(out, s, runs, panel.sitting, o.explain)
			rows++
		}
	}
	return rows
}

type run struct {
	rig *rig
	*history
}

func inParallel[T any](n int, work func(i int) T) []T {
	results := make([]T, n)
	slots := make(chan struct{}, runtime.GOMAXPROCS(0))
	var all sync.WaitGroup
	for i := range results {
		slots <- struct{}{}
		all.Go(func() {
			results[i] = work(i)
			<-slots
		})
	}
	all.Wait()
	return results
}
