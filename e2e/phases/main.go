// Command phases prints how far the estimated prefill is from the engine's own
// figure, as a Markdown table. It exits with 1 if a bar is missed.
//
// The vLLM rows need the recorded data. Without it, the simulator is given
// synthetic traffic. e2e/accuracy/table does the same for running engines.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"regexp"
	"syscall"

	"github.com/tokenpace/tokenpace/internal/sim"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "phases:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	flags := flag.NewFlagSet("phases", flag.ContinueOnError)
	flags.SetOutput(stderr)
	dataDir := flags.String("data", os.Getenv(sim.DataVariable),
		"directory that holds traces/ and vllm-logs/; the default is $"+sim.DataVariable)
	only := flags.String("only", "", "regular expression that chooses rows by name")
	others := flags.Bool("variants", false, "print the table of other simulated servers instead")
	firstSeed := flags.Uint64("seed", 101, "first seed")
	seeds := flags.Uint64("seeds", 5, "simulated runs, of 1,000 requests, in each row")
	if err := flags.Parse(args); err != nil {
		return err
	}
	chosen, err := regexp.Compile(*only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	s := simulation{dataDir: *dataDir, requests: 1000}
	for i := range *seeds {
		s.seeds = append(s.seeds, *firstSeed+i)
	}
	if *dataDir == "" {
		fmt.Fprintln(stderr, "No -data: the vLLM rows are left out, and simulated traffic is synthetic.")
	}
	if *others {
		return s.printVariants(ctx, stdout, chosen)
	}

	var rows []row
	if *dataDir != "" {
		rows = vllmRows(*dataDir)
	}
	return printRows(ctx, stdout, append(rows, s.chunkedRows()...), chosen)
}

func printRows(ctx context.Context, w io.Writer, rows []row, chosen *regexp.Regexp) error {
	fmt.Fprintln(w,
		"| Data | Requests | Unsplit | Rough | Median queue | Median error | p90 error | Off by over 20% | Bar | "+
			"All of TTFT, median error |")
	fmt.Fprintln(w, "|---|--:|--:|--:|--:|--:|--:|--:|---|--:|")
	var missed []error
	printed := 0
	for _, r := range rows {
		if !chosen.MatchString(r.name) {
			continue
		}
		s, err := r.score(ctx)
		if err != nil {
			return err
		}
		limits := fmt.Sprintf("%.0f%%", r.bar.median*100)
		if r.bar.p90 > 0 {
			limits += ", " + percent(r.bar.p90)
		}
		if r.bar.met(s) {
			limits += ": met"
		} else {
			limits += ": missed"
			missed = append(missed, fmt.Errorf("%s misses its bar", r.name))
		}
		fmt.Fprintf(w, "| %s | %d | %d | %d | %.3g s | %s | %s | %s | %s | %s |\n",
			r.name, s.requests, s.unsplit, s.rough, math.Round(s.medianQueue*1000)/1000, percent(s.median),
			percent(s.p90), percent(s.farOff), limits, percent(s.medianOfTTFT))
		printed++
	}
	if printed == 0 {
		return errors.New("-only matches no row that can be run")
	}
	return errors.Join(missed...)
}

func (s simulation) printVariants(ctx context.Context, w io.Writer, chosen *regexp.Regexp) error {
	fmt.Fprintln(w, "| Server | Light: median | p90 | Off by over 20% | Rough | Overloaded: median | p90 | Off by over 20% | Rough |")
	fmt.Fprintln(w, "|---|--:|--:|--:|--:|--:|--:|--:|--:|")
	for _, v := range variants() {
		if !chosen.MatchString(v.name) {
			continue
		}
		line := "| " + v.name
		for _, r := range s.atBothLoads(v.name, bar{}, v.scenario()) {
			score, err := r.score(ctx)
			if err != nil {
				return err
			}
			line += " | " + percent(score.median) + " | " + percent(score.p90) + " | " + percent(score.farOff) + " | " +
				percent(float64(score.rough)/float64(score.rough+score.requests))
		}
		fmt.Fprintln(w, line+" |")
	}
	return nil
}

func percent(share float64) string {
	switch {
	case math.IsInf(share, 0):
		return "unsplit"
	case share >= 2:
		return fmt.Sprintf("%.0f×", share)
	case share >= 0.0995:
		return fmt.Sprintf("%.0f%%", share*100)
	default:
		return fmt.Sprintf("%.1f%%", share*100)
	}
}
