package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"text/tabwriter"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

// report prints tables as the parts end, and the bars last.
type report struct {
	to     io.Writer
	bars   []string
	missed bool
}

func (r *report) heading(format string, args ...any) {
	_, _ = fmt.Fprintf(r.to, "\n"+format+"\n\n", args...)
}

func (r *report) machine(o options) {
	info, _ := os.ReadFile("/proc/cpuinfo")
	model := runtime.GOARCH
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); match != nil {
		model = string(match[1])
	}
	_, _ = fmt.Fprintf(r.to, "%d CPUs (%s), %s; medians of %d rounds of %v\n",
		runtime.NumCPU(), model, runtime.Version(), o.rounds, o.duration)
}

// number keeps three digits, and all of a whole part.
func number(value float64) string {
	if math.IsNaN(value) {
		return "-"
	}
	if math.Abs(value) >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

// withRange are the columns whose rounds differ most, and so also show the least and the greatest.
var withRange = []column{cpuPerEvent, cpuPerRequest, delayP99, firstP99}

func (r *report) table(all results, rows []string, columns ...column) {
	table := tabwriter.NewWriter(r.to, 0, 0, 2, ' ', tabwriter.AlignRight)
	text := "\t"
	for _, c := range columns {
		text += string(c) + "\t"
	}
	for _, row := range rows {
		text += "\n" + row + "\t"
		for _, c := range columns {
			text += number(all.figure(row, c))
			if samples := all.samples(row, c); slices.Contains(withRange, c) && len(samples) > 1 {
				text += fmt.Sprintf(" (%s–%s)", number(slices.Min(samples)), number(slices.Max(samples)))
			}
			text += "\t"
		}
	}
	_, _ = fmt.Fprintln(table, text)
	_ = table.Flush()
}

// bar judges a figure that must not pass limit.
func (r *report) bar(what string, value, limit float64) { r.judge(what, value, limit, "") }

// ratioBar judges the median of the rounds' ratios, and shows how far they agree.
func (r *report) ratioBar(what string, ratios []float64, limit float64) {
	spread := ""
	if len(ratios) > 2 {
		spread = fmt.Sprintf("; the middle half of the rounds gave %s–%s",
			number(harness.Quantile(ratios, .25)), number(harness.Quantile(ratios, .75)))
	}
	r.judge(what, median(ratios), limit, spread)
}

// delayBar judges a target's added delay at p99. It may be 2 ms, or a quarter more than the stock proxy's.
func (r *report) delayBar(what string, all results, target string) {
	const microseconds, overStock = 2000, 1.25
	delay, ratio := all.figure(target, delayP99), median(all.ratios(delayP99, target, stock))
	if delay > microseconds && ratio <= overStock {
		r.judge(what+", over the stock proxy's", ratio, overStock, "")
		return
	}
	r.judge(what, delay, microseconds, "; "+number(ratio)+" times the stock proxy's")
}

func (r *report) judge(what string, value, limit float64, note string) {
	verdict := "met"
	switch {
	case math.IsNaN(value):
		verdict = "not run"
	case value > limit:
		verdict, r.missed = "MISSED", true
	}
	r.bars = append(r.bars, fmt.Sprintf("%-8s %s: %s (at most %s)%s", verdict, what, number(value), number(limit), note))
}

// summary prints the bars and says whether none was missed.
func (r *report) summary() bool {
	r.heading("Bars for tokenpace")
	for _, line := range r.bars {
		_, _ = fmt.Fprintln(r.to, line)
	}
	return !r.missed
}
