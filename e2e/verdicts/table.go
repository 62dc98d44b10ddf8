package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func printHead(out io.Writer, sitting []int) {
	fmt.Fprint(out, "| Scenario | Must give |")
	for _, judge := range sitting {
		fmt.Fprintf(out, " %s |", judgeTitles[judge])
	}
	fmt.Fprintf(out, "\n%s|\n", strings.Repeat("|---", 2+len(sitting)))
}

func printRow(out io.Writer, s scenario, runs []run, sitting []int, explain bool) {
	var failed strings.Builder
	fmt.Fprintf(out, "| %s | %s |", s.title, s.must)
	for _, judge := range sitting {
		check, note := s.checkFor(judge)
		if check == nil {
			fmt.Fprintf(out, " %s |", note)
			continue
		}
		outcomes := make([]outcome, len(runs))
		for i, r := range runs {
			outcomes[i] = check(r.history, judge)
			if explain && judge < paceByLoad && !outcomes[i].passed {
				fmt.Fprintf(&failed, "  seed %d, %s: %v; queued from %v\n", r.rig.seed, judgeNames[judge], r.rig, r.queuedAt)
				printTimeline(&failed, r.timelines[judge])
				for i, said := range r.figures[judge][:min(len(r.figures[judge]), 4)] {
					fmt.Fprintf(&failed, "    at %v, %.1f ran and %.1f waited; it said %.1f and %.1f\n",
						said.at, r.engine[i].running, r.engine[i].waiting, said.running, said.waiting)
				}
			}
		}
		fmt.Fprintf(out, " %s%s |", note, summarize(outcomes))
	}
	fmt.Fprintf(out, "\n%s", &failed)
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

// printTimeline lists the changes of state. Of many it lists those to and from contended or degraded.
func printTimeline(out io.Writer, t timeline) {
	const most = 20
	printed := 0
	for i, c := range t {
		contended := isAlarm(c) || i > 0 && isAlarm(t[i-1])
		if printed < most && (len(t) <= most || contended) {
			printed++
			fmt.Fprintf(out, "    %s %s %s %s, unexplained %.2f: %s\n",
				c.Time.Format("Jan 2 15:04:05"), c.Model, c.State, c.Cause, request.Value(c.UnexplainedRatio),
				episode.Evidence(&c.Finding, episode.Traffic, time.UTC))
		}
	}
	if printed < len(t) {
		fmt.Fprintf(out, "    and %d more changes\n", len(t)-printed)
	}
}

func isAlarm(c verdict.Change) bool {
	return c.State == verdict.Contended || c.State == verdict.Degraded
}
