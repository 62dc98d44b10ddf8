package report

import (
	"embed"
	"html/template"
	"io"

	"github.com/tokenpace/tokenpace/internal/ui"
)

//go:embed page.html page.css
var pageFiles embed.FS

type page struct {
	*Report
	Version string
	Style   template.CSS
	// Lead is the chart that the page opens with, and LeadGroup whose it is.
	Lead         ui.Panel
	LeadGroup    *Group
	EpisodeViews []episodeView
	TroubleViews []troubleView
	Sections     []section
}

type section struct {
	*Group
	Charts []ui.Panel
}

// ChartLast says whether several troubles come before the chart, so that all are on the first screen.
func (p page) ChartLast() bool { return len(p.Findings) > 1 && p.Findings[1].trouble != nil }

// styledTable is a table with the class that says how it narrows.
type styledTable struct {
	Class string
	ui.Table
}

// WriteHTML writes one page that needs no script and loads nothing.
func (r *Report) WriteHTML(w io.Writer, version string) error {
	styled := func(class string, table ui.Table) styledTable { return styledTable{class, table} }
	layout, err := template.New("page.html").Funcs(template.FuncMap{"styled": styled}).ParseFS(pageFiles, "page.html")
	if err != nil {
		return err
	}
	style, err := pageFiles.ReadFile("page.css")
	if err != nil {
		return err
	}
	p := page{Report: r, Version: version, Style: template.CSS(ui.Style + string(style))}
	if r.IsFleet() {
		p.TroubleViews = r.troubleViews()
	} else {
		p.EpisodeViews = r.episodeViews()
	}
	if len(r.Groups) > 0 {
		p.LeadGroup, p.Lead = r.leadChart()
	}
	for _, g := range r.shown() {
		p.Sections = append(p.Sections, section{g, r.charts(g)})
	}
	shareScales(p.Sections)
	return layout.Execute(w, p)
}
