package probe

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tokenpace/tokenpace/internal/human"
	"github.com/tokenpace/tokenpace/internal/report"
)

const barWidth = 40

func median(s *report.Spread, format func(float64) string) string {
	if s == nil {
		return human.Missing
	}
	return format(s.P50)
}

func whole(n float64) string { return human.Count(int(math.Round(n))) }

// input is the server's count of the prompt or, failing that, the size asked for.
func (row *Row) input() string {
	if row.InputTokens == nil {
		return "~" + human.Count(row.Shape.InputTokens)
	}
	return whole(row.InputTokens.P50)
}

// String lays the survey out for a terminal.
func (s *Survey) String() string {
	table := human.NewTable("Input", "Output", "At once", "OK", "TTFT", "Queue", "Prefill", "TPOT", "Tokens/s")
	for _, row := range s.Rows {
		table.Add(row.input(), median(row.OutputTokens, whole), strconv.Itoa(row.Concurrency), fmt.Sprintf("%d/%d", row.OK, row.Requests),
			median(row.TTFT, human.Seconds), median(row.Queue, human.Seconds), median(row.Prefill, human.Seconds), median(row.TPOT, human.Seconds),
			median(row.TPOT, func(tpot float64) string { return human.Number(1 / tpot) }))
	}
	text := fmt.Sprintf("%s: medians for each request, from %s\n\n%s", s.Model, human.Plural(s.Tokens, "token"), table.Text("  "))
	first := s.Rows[0].Shape
	text += s.curve("Prefill curve", "Input", "TTFT", func(row *Row) (string, *report.Spread, bool) {
		return row.input(), row.TTFT, row.Concurrency == first.Concurrency
	})
	text += s.curve("Pace curve", "At once", "TPOT", func(row *Row) (string, *report.Spread, bool) {
		return strconv.Itoa(row.Concurrency), row.TPOT, row.Shape.InputTokens == first.InputTokens
	})
	if len(s.Notes) > 0 {
		text += "\n" + strings.Join(s.Notes, "\n") + "\n"
	}
	return text
}

// curve draws one figure as bars, if it has at least two points.
func (s *Survey) curve(title, xName, yName string, point func(*Row) (x string, y *report.Spread, onCurve bool)) string {
	var xs []string
	var ys []float64
	for _, row := range s.Rows {
		if x, y, onCurve := point(row); onCurve && y != nil && y.P50 > 0 {
			xs, ys = append(xs, x), append(ys, y.P50)
		}
	}
	if len(xs) < 2 {
		return ""
	}
	table := human.NewTable(xName, yName, "<")
	for i, y := range ys {
		table.Add(xs[i], human.Seconds(y), strings.Repeat("█", max(1, int(math.Round(barWidth*y/slices.Max(ys))))))
	}
	return "\n" + title + "\n" + table.Text("  ")
}
