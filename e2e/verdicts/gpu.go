package main

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/requestlog"
	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// gpuScenario selects all the recorded logs; a log's own name selects that one.
const gpuScenario = "gpu"

// gpuLog is an entry of gpu-logs/index.json: a request log of a real GPU server or provider.
type gpuLog struct {
	Name     string    `json:"name"`
	File     string    `json:"file"`
	Scenario string    `json:"scenario"`
	Expected string    `json:"expected_verdict"`
	Onset    time.Time `json:"onset_time"`
	End      time.Time `json:"end_time"`
	Slowdown float64   `json:"true_slowdown"`
	Seconds  float64   `json:"seconds"`

	timeline timeline
}

func openGPULogs(dataDir string) (logs []*gpuLog, err error) {
	path := filepath.Join(dataDir, "gpu-logs", "index.json")
	index, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(index, &logs); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, log := range logs {
		log.File = filepath.Join(filepath.Dir(path), log.File)
	}
	return logs, nil
}

func (l *gpuLog) replay(panel panel) error {
	records, err := readLog(l.File)
	if err != nil {
		return fmt.Errorf("%s: %w", l.File, err)
	}
	var h history
	h.replay(records, panel.pipeline(&world{}))
	l.timeline = h.timelines[replayed]
	return nil
}

func readLog(path string) (records []*request.Record, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	lines := bufio.NewScanner(text)
	for lines.Scan() {
		rec, err := requestlog.Decode(lines.Text())
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", len(records)+1, err)
		}
		records = append(records, rec)
	}
	slices.SortStableFunc(records, func(a, b *request.Record) int { return a.Start.Compare(b.Start.Time) })
	return records, lines.Err()
}

// score wants the expected state during the trouble, and contended at no other time.
func (l *gpuLog) score() outcome {
	contended := l.timeline.spans(verdict.Contended)
	saturated := l.timeline.spans(verdict.Saturated)
	if l.Scenario == "provider-monitor" {
		// Nothing is known of the provider but that a lone probe cannot saturate it.
		return outcome{passed: len(saturated) == 0, falseAlarms: len(saturated)}
	}
	const tick = 5 * time.Second // for a verdict that comes as the trouble ends
	var o outcome
	onset, end := l.Onset.Sub(sim.Epoch()), l.End.Sub(sim.Epoch())+tick
	for _, s := range contended {
		if l.Onset.IsZero() || l.Expected == string(verdict.Saturated) || s.from < onset || s.from > end {
			o.falseAlarms++
		}
	}
	switch verdict.State(l.Expected) {
	case verdict.Contended:
		o.delay = delay(contended, onset)
	case verdict.Saturated:
		o.delay = delay(saturated, onset)
	default:
		o.passed = o.falseAlarms == 0
		return o
	}
	o.passed = o.falseAlarms == 0 && onset+o.delay <= end
	return o
}

// row names the log's row of the table, and what that must give.
func (l *gpuLog) row() [2]string {
	switch {
	case l.Scenario == "provider-monitor":
		return [2]string{"A lone probe of a provider", "no `saturated`"}
	case l.Scenario == "overload-second-model":
		return [2]string{"Our second model floods the same GPU", "`saturated`, never `contended`"}
	case l.Expected == string(verdict.Saturated):
		return [2]string{"Own overload", "`saturated`, never `contended`"}
	case l.Expected == string(verdict.Contended):
		return [2]string{"A tenant slows decode by over 20%, or takes slots", "`contended`, and only then"}
	case l.Expected == "either":
		return [2]string{"A tenant slows decode by under 20%", "no `contended` before or after"}
	}
	return [2]string{"Clean changes of load", "no `contended`"}
}

func printGPULogs(out io.Writer, logs []*gpuLog, explain bool) {
	fmt.Fprintln(out, "\n| Recorded logs | Hours | Must give | Replayed |\n|---|--:|---|---|")
	rows := map[[2]string][]*gpuLog{}
	for _, l := range logs {
		rows[l.row()] = append(rows[l.row()], l)
	}
	for _, row := range slices.SortedFunc(maps.Keys(rows), func(a, b [2]string) int { return cmp.Compare(a[0], b[0]) }) {
		var hours float64
		var outcomes []outcome
		var failed strings.Builder
		for _, l := range rows[row] {
			hours, outcomes = hours+l.Seconds/3600, append(outcomes, l.score())
			if explain && !l.score().passed {
				fmt.Fprintf(&failed, "  %s: trouble from %v to %v\n", l.Name, l.Onset.Format(time.TimeOnly), l.End.Format(time.TimeOnly))
				printTimeline(&failed, l.timeline)
			}
		}
		fmt.Fprintf(out, "| %s | %.1f | %s | %s |\n%s", row[0], hours, row[1], summarize(outcomes), &failed)
	}
}
