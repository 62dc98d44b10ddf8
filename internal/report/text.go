package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/tokenpace/tokenpace/internal/human"
)

// NoEpisodes is said in place of an empty list of episodes.
func (*Report) NoEpisodes() string {
	return "None found. The detector learns the usual pace from the logs, so it cannot see a slowdown that lasts through all of them; --baseline.tpot sets a promised pace."
}

// WriteText writes the report for a terminal.
func (r *Report) WriteText(w io.Writer) error {
	const indent = "  "
	var text strings.Builder
	addTable := func(table human.Table) {
		if len(table.Rows) > 0 {
			text.WriteString("\n" + table.Text(indent))
		}
	}
	text.WriteString(r.Span() + "\n")
	for _, g := range r.Groups {
		_, _ = fmt.Fprintf(&text, "\n%s\n", g)
		for _, fact := range r.Facts(g) {
			_, _ = fmt.Fprintf(&text, "%s%-13s %s\n", indent, fact[0], fact[1])
		}
		addTable(g.Percentiles())
		addTable(g.HourTable())
	}
	if len(r.Groups) > 1 {
		text.WriteString("\nSide by side")
		addTable(r.Overview())
	}
	text.WriteString("\nOverbooking episodes")
	if addTable(r.EpisodeTable()); len(r.Episodes) == 0 {
		text.WriteString("\n" + indent + strings.ReplaceAll(r.NoEpisodes(), ", so ", ",\n"+indent+"so ") + "\n")
	}
	_, err := io.WriteString(w, text.String())
	return err
}
