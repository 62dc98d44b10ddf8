package status

import (
	"cmp"
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/ui"
)

const (
	// firstEpisodes are shown at once; the rest, up to mostEpisodes, are folded away.
	firstEpisodes, mostEpisodes = 5, 100
	// slowestRows is the length of each list of slow requests.
	slowestRows = 5
)

type requestView struct {
	Count   int64
	Recent  []requestRow
	Slowest []requestTable
}

type requestTable struct {
	Title string
	Rows  []requestRow
}

type requestRow struct {
	*request.Record
	Ending episode.Ending
	// Key lets the page's script tell the row from others.
	Key, Clock string
	// Waited is set where the wait for output has no split to show.
	Waited    *float64
	Bar       template.HTML
	ShowModel bool
}

func (v *view) requestView(l *requestLists) requestView {
	lists := requestView{Count: l.count, Recent: v.requestRows(l.recent)}
	for ranking, title := range [rankingCount]string{
		byPace: "By time per token", byWait: "By the wait for output", byLength: "Unstreamed calls, by their length",
	} {
		if worst := l.worst(slowestRows, ranking); len(worst) > 0 {
			lists.Slowest = append(lists.Slowest, requestTable{title, v.requestRows(worst)})
		}
	}
	return lists
}

// requestRows draws requests as bars on one scale.
func (v *view) requestRows(records []*request.Record) (rows []requestRow) {
	longest := 0.0
	for _, rec := range records {
		longest = max(longest, rec.Duration)
	}
	for _, rec := range records {
		row := requestRow{
			Record: rec, Ending: episode.EndingOf(rec), Key: strconv.FormatInt(rec.Start.UnixNano(), 36) + rec.RequestID,
			Clock: v.Clock(rec.Start.Time), Bar: ui.Strip(stripParts(rec), longest),
			ShowModel: v.ListsMany() || v.Shown != nil && rec.Model != v.Shown.key.model,
		}
		if rec.Queue == nil || rec.PhasesRough {
			row.Waited = rec.TTFT
		}
		rows = append(rows, row)
	}
	return rows
}

func stripParts(rec *request.Record) (parts []ui.Part) {
	add := func(l look, seconds float64) {
		parts = append(parts, ui.Part{Colour: l.colour, Seconds: seconds, Tip: l.name + " " + ui.Seconds(seconds)})
	}
	looks := partLooks()
	if ranUnstreamed(rec) {
		looks[partUnsplit] = look{"unstreamed", "unstreamed"}
	}
	for i, seconds := range splitWait(rec) {
		add(looks[i], seconds)
	}
	if rec.TTFT != nil {
		add(look{"decode", "decode"}, request.Value(rec.Decode))
	}
	return parts
}

type episodeRow struct {
	episode.Episode
	view *view
	// Open says that its requests are unfolded at first.
	Open bool
}

// EpisodeRows gives the newest episodes, and the rest.
func (v *view) EpisodeRows() (parts struct{ First, Rest []episodeRow }) {
	episodes := v.Episodes
	if v.ListsIncidents() {
		episodes = nil
		for i := range v.Incidents {
			episodes = append(episodes, v.Incidents[i].Whole())
		}
	}
	rows := make([]episodeRow, min(len(episodes), mostEpisodes))
	for i := range rows {
		rows[i] = episodeRow{episodes[i], v, i == 0}
	}
	parts.First = rows[:min(len(rows), firstEpisodes)]
	parts.Rest = rows[min(len(rows), firstEpisodes):]
	return parts
}

// Key lets the page's script tell the episode from others.
func (e episodeRow) Key() string {
	if e.view.ListsIncidents() {
		return fmt.Sprint(e.From.UnixNano(), e.State, e.Cause, e.Model)
	}
	return fmt.Sprint(e.From.UnixNano(), e.State, e.view.keyOfEpisode(&e.Episode))
}

// Name names the model where the list holds several.
func (e episodeRow) Name() string {
	if !e.view.ListsMany() {
		return ""
	}
	if e.Replicas > 1 {
		return ui.Name(e.Model) + " on " + ui.Plural(e.Replicas, "replica")
	}
	return e.view.keyOfEpisode(&e.Episode).String()
}

// Query names the episode's model in the page's address.
func (e episodeRow) Query() template.URL {
	return template.URL(e.view.keyOfEpisode(&e.Episode).query())
}

// Span writes the episode's times in the reader's zone.
func (e episodeRow) Span() string {
	if e.Ongoing {
		return "ongoing since " + e.Clock(e.From)
	}
	return e.Clock(e.From) + " to " + e.Clock(e.To)
}

// Lasted writes the episode's length.
func (e episodeRow) Lasted() string { return ui.Span(e.Length()) }

// Clock writes an instant in the reader's zone.
func (e episodeRow) Clock(t time.Time) string { return e.view.Clock(t) }

// Quote is the episode as text for a ticket, whose reader needs the zone's name.
func (e episodeRow) Quote() string {
	zone := e.view.zone
	if name, east := e.From.In(zone).Zone(); name == "" {
		zone = time.FixedZone(e.view.Zone(), east)
	}
	lines := []string{e.Headline() + ", " + e.When(zone) + ". " + e.Summary}
	for _, x := range e.Examples {
		lines = append(lines, fmt.Sprintf("%s  %s  %s", x.Start.In(zone).Format(time.RFC3339), cmp.Or(x.RequestID, "(no id)"), x.Figures()))
	}
	return strings.Join(lines, "\n")
}
