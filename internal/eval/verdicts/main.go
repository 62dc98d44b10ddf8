// Command verdicts measures the overbooking verdict on simulated servers, and
// prints the table in docs/verdicts.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/internal/eval/sim"
	"github.com/tokenpace/tokenpace/internal/record"
)

type options struct {
	scenario, variant string
	seeds             int
	firstSeed         uint64
	explain           bool
}

func main() {
	var o options
	flag.StringVar(&o.scenario, "scenario", "", "run only these scenarios, separated by commas")
	flag.StringVar(&o.variant, "variant", "", "run only this kind of server: plain, speculative or timer")
	flag.IntVar(&o.seeds, "seeds", 0, "runs of each scenario, in place of its own number")
	flag.Uint64Var(&o.firstSeed, "first-seed", 9000, "seed of the first run")
	flag.BoolVar(&o.explain, "explain", false, "list the verdicts of each run that the detector fails")
	flag.Parse()
	if err := evaluate(os.Stdout, o, os.Getenv(sim.DataVariable)); err != nil {
		fmt.Fprintln(os.Stderr, "verdicts:", err)
		os.Exit(1)
	}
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
	if dataDir == "" {
		fmt.Fprintf(out, "%s is not set, so the traffic is synthetic and not the Azure traces.\n\n", sim.DataVariable)
	}
	fmt.Fprintln(out, "| Scenario | Must give | Live | Replayed | Fixed threshold | Against the last hour |\n|---|---|---|---|---|---|")
	rows := 0
	for i, v := range variants() {
		selected := slices.DeleteFunc(scenarios(), func(s scenario) bool {
			return o.scenario != "" && !slices.Contains(strings.Split(o.scenario, ","), s.name) || s.plainOnly && i > 0
		})
		if o.variant != "" && o.variant != v.name || len(selected) == 0 {
			continue
		}
		fmt.Fprintf(out, "| **%s** | | | | | |\n", v.title)
		for _, s := range selected {
			if s.long && i > 0 {
				s.seeds = (s.seeds + 2) / 3
			}
			if o.seeds > 0 {
				s.seeds = o.seeds
			}
			printRow(out, s, runAll(t, v, s, o.firstSeed), o.explain)
			rows++
		}
	}
	if rows == 0 {
		return fmt.Errorf("nothing matches -scenario %q and -variant %q", o.scenario, o.variant)
	}
	return nil
}

type run struct {
	rig *rig
	history
}

func runAll(t traces, v variant, s scenario, firstSeed uint64) []run {
	runs := make([]run, s.seeds)
	slots := make(chan struct{}, runtime.GOMAXPROCS(0))
	var all sync.WaitGroup
	for i := range runs {
		slots <- struct{}{}
		all.Go(func() {
			r := newRig(t, v, firstSeed+uint64(i))
			runs[i] = run{r, s.build(r).run()}
			<-slots
		})
	}
	all.Wait()
	return runs
}

func printRow(out io.Writer, s scenario, runs []run, explain bool) {
	fmt.Fprintf(out, "| %s | %s |", s.title, s.must)
	for judge := range judges {
		outcomes := make([]outcome, len(runs))
		for i := range runs {
			outcomes[i] = s.check(&runs[i].history, judge)
		}
		fmt.Fprintf(out, " %s |", summarize(outcomes))
	}
	fmt.Fprintln(out)
	for i := range runs {
		for judge, name := range []string{live: "live", replayed: "replayed"} {
			if explain && !s.check(&runs[i].history, judge).passed {
				fmt.Fprintf(out, "  seed %d, %s: %v\n", runs[i].rig.seed, name, runs[i].rig)
				printTimeline(out, runs[i].timelines[judge])
			}
		}
	}
}

// summarize gives the runs passed, the median delay and the false alarms.
func summarize(outcomes []outcome) string {
	var passed, alarms int
	var delays []time.Duration
	for _, o := range outcomes {
		if o.passed {
			passed++
		}
		alarms += o.falseAlarms
		delays = append(delays, o.delay)
	}
	slices.Sort(delays)
	text := fmt.Sprintf("%d/%d", passed, len(outcomes))
	switch median := delays[len(delays)/2]; {
	case delays[len(delays)-1] == 0 || median == forever:
	case median < 3*time.Minute:
		text += fmt.Sprintf(", %.0f s", median.Seconds())
	case median < 3*time.Hour:
		text += fmt.Sprintf(", %.0f min", median.Minutes())
	default:
		text += fmt.Sprintf(", %.1f h", median.Hours())
	}
	if alarms > 0 {
		text += fmt.Sprintf(", %d false", alarms)
	}
	return text
}

func printTimeline(out io.Writer, t timeline) {
	for _, c := range t {
		fmt.Fprintf(out, "    %10v %s %s, unexplained %.2f: %s\n",
			c.Time.Sub(sim.Epoch()), c.Model, c.State, record.Value(c.UnexplainedRatio), c.Evidence)
	}
}
