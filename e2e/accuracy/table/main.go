// Command table prints how far the sidecar's figures are from those of running
// engines, as a Markdown table. It takes about six minutes, needs llama-server
// on PATH and e2e/vllm/setup.sh, and exits with 1 if a bar is missed.
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"time"

	"github.com/tokenpace/tokenpace/e2e/accuracy"
	"github.com/tokenpace/tokenpace/e2e/harness"
)

func main() {
	only := regexp.MustCompile("")
	flag.TextVar(only, "only", only, "regular expression that chooses rows by engine and load")
	seed := flag.Uint64("seed", 101, "seed of the arrivals and sizes")
	flag.Parse()

	var servers harness.VLLMs
	var rows, passed int
	row := func(name string, bar accuracy.Bar, kinds []accuracy.Kind, measure func(harness.T) []accuracy.Trial) {
		if !only.MatchString(name) {
			return
		}
		rows++
		if rows == 1 {
			fmt.Println("| Engine and load | Replies | Requests | Unsplit | Median queue | " +
				"Queue, median excess | Prefill, median error | p90 | TPOT, median error |")
			fmt.Println("|---|---|--:|--:|--:|--:|--:|--:|--:|")
		}
		if harness.Standalone(func(t harness.T) { printRows(t, name, bar, kinds, measure(t)) }) {
			passed++
		}
	}

	text := []accuracy.Kind{accuracy.Text}
	for i, name := range []string{"light", "overloaded"} {
		row("llama.cpp, "+name, accuracy.Bar{Prefill: 0.07, PrefillP90: 0.20, TPOT: 0.01}, text, func(t harness.T) []accuracy.Trial {
			return onLlama(t, []float64{0.3, 2}[i], accuracy.Load{Requests: 80, Kinds: text, Seed: *seed})
		})
	}
	for _, scheduler := range []harness.Scheduler{harness.Synchronous, harness.Asynchronous} {
		for _, run := range accuracy.VLLMRuns() {
			run.Load.Seed = *seed
			row(fmt.Sprintf("vLLM, %s, %s", scheduler, run.Name), accuracy.VLLMBar(), run.Load.Kinds, func(t harness.T) []accuracy.Trial {
				trials, _ := run.Measure(t, servers.Take(t, scheduler))
				return trials
			})
		}
	}
	servers.Stop()
	if rows == 0 {
		fmt.Fprintln(os.Stderr, "-only matches no running engine")
	}
	if passed < rows {
		os.Exit(1)
	}
}

// onLlama offers a share of what llama.cpp can serve on this machine.
func onLlama(t harness.T, share float64, load accuracy.Load) []accuracy.Trial {
	llama := harness.LlamaServer(t)
	burst := accuracy.Load{Requests: 12, PerSecond: 1000, Kinds: load.Kinds}
	start := time.Now()
	burst.Offer(t, llama.URL)
	load.PerSecond = share * float64(burst.Requests) / time.Since(start).Seconds()
	return accuracy.Measure(t, harness.Serve(t, llama.URL, "--phases", "estimate"), load, accuracy.OfLlama)
}

func printRows(t harness.T, name string, bar accuracy.Bar, kinds []accuracy.Kind, trials []accuracy.Trial) {
	for _, kind := range kinds {
		s := accuracy.ScoreOf(trials, kind)
		fmt.Printf("| %s | %s | %d | %d | %.3f s | %+.0f ms | %.1f%% | %.0f%% | %.2f%% |\n",
			name, kind, s.Requests, s.Unsplit, s.Queue, 1000*s.QueueExcess, 100*s.Prefill, 100*s.PrefillP90, 100*s.TPOT)
		if !bar.Met(s) {
			t.Errorf("%s, %s: want errors of at most %+v", name, kind, bar)
		}
	}
}
