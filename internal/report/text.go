package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/ui"
)

const indent = "  "

// terminal lays out a report's text. Sentences stay on one line, for grep and for pasting.
type terminal struct{ strings.Builder }

func (t *terminal) lines(heading string, lines ...string) {
	if len(lines) > 0 {
		t.WriteString("\n" + heading + "\n" + indent + strings.Join(lines, "\n"+indent) + "\n")
	}
}

func (t *terminal) table(heading string, table ui.Table) {
	if len(table.Rows) > 0 {
		t.WriteString(heading + "\n" + table.Text(indent))
	}
}

// WriteText writes the report for a terminal.
func (r *Report) WriteText(w io.Writer) error {
	t := &terminal{}
	t.WriteString(r.Span() + "\n\n")
	for _, f := range r.Findings {
		t.WriteString(f.Text + "\n")
	}
	t.table("\nSummary", r.Overview())
	t.table("\nCompared by "+r.ComparedBy(), r.ComparisonTable())
	t.table("\nLoad by "+r.ComparedBy(), r.LoadTable())
	if r.IsFleet() {
		t.lines("Incidents", append(r.incidentLines(), r.caveats()...)...)
	} else {
		t.lines("Episodes", append(r.episodeLines(), r.caveats()...)...)
	}
	var moves []string
	for _, move := range r.advice(func(e *episode.Episode) string { return e.Advice }) {
		moves = append(moves, move[0]+": "+move[1])
	}
	t.lines("What to do", moves...)
	t.lines("Rollouts", r.RolloutLines()...)
	t.lines("Replicas", r.SizingLines()...)
	t.table("\nRequests that stalled others most", r.StallTable())
	t.lines("Capacity", r.Capacities()...)
	for _, g := range r.shown() {
		var facts []string
		for _, fact := range r.Facts(g) {
			facts = append(facts, fmt.Sprintf("%-13s %s", fact[0], fact[1]))
		}
		t.lines(g.String(), facts...)
		t.table("", g.Percentiles())
		if g.pooled {
			t.table("", r.ReplicaTable(g))
		} else {
			t.table("", g.HourTable())
		}
	}
	t.lines("How this was measured", r.Method()...)
	_, err := io.WriteString(w, t.String())
	return err
}

func (r *Report) episodeLines() (lines []string) {
	for _, v := range r.episodeViews() {
		lines = append(lines, fmt.Sprintf("%s (%s): %s, %s. %s", v.Times, v.Lasted, v.State, v.Cause, v.Where),
			indent+strings.Join(strings.Fields(v.Summary+" "+v.Account+" "+v.Shares), " "))
		var ids []string
		for _, example := range v.Examples[:len(v.Requests.Rows)] {
			if example.RequestID != "" {
				ids = append(ids, example.RequestID)
			}
		}
		if len(ids) > 0 {
			lines = append(lines, indent+"Request ids: "+strings.Join(ids, " "))
		}
	}
	return lines
}

func (r *Report) incidentLines() (lines []string) {
	for _, v := range r.troubleViews() {
		lines = append(lines, fmt.Sprintf("%s: %s, %s. %s", v.Name, v.State, v.Cause, v.When), indent+v.Summary+" "+v.Replicas)
		if len(v.Times.Rows) > 0 {
			lines = append(lines, strings.Split(strings.TrimSuffix(v.Times.Text(indent), "\n"), "\n")...)
		}
	}
	return lines
}

func (r *Report) caveats() (lines []string) {
	if none := r.NoEpisodes(); none != "" {
		lines = append(lines, none)
	}
	return slices.Concat(lines, r.NotJudged(), r.Notes())
}
