package status

import (
	"cmp"
	"html/template"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/ui"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// wish is what a reader asks of the page.
type wish struct {
	// chosen narrows everything to one model. Without it, lists hold all models and charts the
	// kept one, which the page's script names so that they do not jump, or else the worst.
	chosen, kept *key
	zone         *time.Location
	// open names the models whose replicas are all listed, and filter is a text that a listed one must have.
	open   []string
	filter string
}

// view is what the page's template is given.
type view struct {
	Snapshot
	wish wish
	zone *time.Location

	// Rows has every model and replica, worst first.
	Rows []row
	// Shown is the one that the verdict and the charts describe, or nil.
	Shown *row
	// Chosen is the only one that the lists hold, or nil. It may no longer be listed, and so not Shown.
	Chosen *key

	// Lead comes before the episodes, and Panels after them.
	Lead, Panels []ui.Panel
	Lists        requestView
}

func (b *Board) view(w wish) *view {
	v := &view{Snapshot: b.Snapshot(), wish: w, zone: w.zone, Chosen: w.chosen}
	v.Rows = v.rows()
	v.show(cmp.Or(w.chosen, w.kept))
	if v.Chosen != nil {
		v.Episodes = v.episodesOf(*v.Chosen)
		v.Changes = slices.DeleteFunc(v.Changes, func(c verdict.Change) bool { return (key{c.Finding.Instance, c.Model}) != *v.Chosen })
	}
	listed := b.pastOf(v.Chosen)
	v.Lists = v.requestView(&listed.requests)
	t := timeline{history: listed.history, now: v.Time.In(w.zone)}
	if v.Shown == nil {
		if v.Chosen == nil && (v.Requests > 0 || v.InFlight != (Activity{})) {
			v.Lead = []ui.Panel{t.inFlight(v.Source()), t.outcomes()}
		}
		return v
	}
	status := &v.Shown.Model.Status
	t.history, t.episodes = b.pastOf(&v.Shown.key).history, v.episodesOf(v.Shown.key)
	switch {
	case v.Source() == episode.Engine:
		v.Lead = []ui.Panel{t.pace(), t.inFlight(v.Source())}
	case v.Problem != nil || status.State == verdict.Failing:
		v.Lead = []ui.Panel{t.inFlight(v.Source()), t.outcomes()}
		v.Panels = []ui.Panel{t.pace(), t.ttft()}
	default:
		v.Lead = []ui.Panel{t.pace(), t.ttft()}
		v.Panels = []ui.Panel{t.inFlight(v.Source()), t.outcomes()}
	}
	v.Panels = append(v.Panels, t.account(), t.curve(status), t.hours(status))
	return v
}

// show picks the wanted model or, unless that was the reader's choice, the worst.
func (v *view) show(wanted *key) {
	i := slices.IndexFunc(v.Rows, func(r row) bool { return r.Model != nil && wanted != nil && r.key == *wanted })
	if i < 0 && v.Chosen == nil {
		i = slices.IndexFunc(v.Rows, func(r row) bool { return r.Model != nil })
	}
	if i >= 0 {
		v.Shown = &v.Rows[i]
		v.Shown.IsShown, v.Shown.IsChosen = true, v.Chosen != nil
	}
}

func (v *view) episodesOf(k key) (own []episode.Episode) {
	for i := range v.Episodes {
		if v.keyOfEpisode(&v.Episodes[i]) == k {
			own = append(own, v.Episodes[i])
		}
	}
	return own
}

func (v *view) keyOfEpisode(e *episode.Episode) key {
	if v.Source() == episode.Engine {
		return key{e.Instance, e.Model}
	}
	return key{model: e.Model}
}

func (k key) String() string {
	if k.instance == "" {
		return ui.Name(k.model)
	}
	return ui.Name(k.model) + " on " + k.instance
}

// query names a model in the page's address.
func (k key) query() string {
	values := url.Values{"model": {k.model}}
	if k.instance != "" {
		values.Set("instance", k.instance)
	}
	return values.Encode()
}

// Title is the tab's: the worst that the page knows.
func (v *view) Title() string {
	switch {
	case v.Problem != nil:
		return v.Problem.label() + " · tokenpace"
	case len(v.Rows) > 0:
		return v.Rows[0].Label + " · tokenpace"
	}
	return "tokenpace"
}

func (p *Problem) label() string {
	if p.Kind == Unreachable {
		return "unreachable"
	}
	return "no answer"
}

// IsFleet says whether there is more than one model or replica to list.
func (v *view) IsFleet() bool {
	return len(v.Rows) > 1 || len(v.Rows) == 1 && (v.Watching != "" || v.Shown == nil)
}

// ListsMany says whether the episodes and requests are those of several models.
func (v *view) ListsMany() bool { return v.Chosen == nil && (len(v.Rows) > 1 || v.Shown == nil) }

// ListsIncidents says whether the episodes of a fleet are shown as its incidents.
func (v *view) ListsIncidents() bool { return v.Watching != "" && v.ListsMany() }

// Clock writes an instant in the reader's zone.
func (v *view) Clock(t time.Time) string {
	if v.Time.Sub(t) > 12*time.Hour {
		return t.In(v.zone).Format("Jan 2 15:04")
	}
	return t.In(v.zone).Format(time.TimeOnly)
}

// Zone names the zone of the page's clock times.
func (v *view) Zone() string { return zoneName(v.Time.In(v.zone)) }

// Age writes the time since t.
func (v *view) Age(t time.Time) string { return ui.Span(v.Time.Sub(t)) }

// Evidence words a finding in the reader's zone.
func (v *view) Evidence(f verdict.Finding) string {
	return ui.Sentence(episode.Evidence(&f, v.Source(), v.zone))
}

// Unanswered counts the requests that the upstream keeps waiting or has failed, as a sentence.
func (v *view) Unanswered() string {
	var parts []string
	if waiting := int64(v.InFlight.Waiting + v.InFlight.Unstreamed); waiting > 0 {
		parts = append(parts, ui.Plural(waiting, "request")+" in flight with no output")
	}
	if p := v.Problem; p != nil && p.Failed > 0 && p.Kind == Silent {
		parts = append(parts, ui.Plural(p.Failed, "request")+" given up by the client")
	} else if p != nil && p.Failed > 0 {
		parts = append(parts, ui.Plural(p.Failed, "request")+" failed")
	}
	return ui.Sentence(strings.Join(parts, "; "))
}

// ProxyURL is where clients send their requests.
func (v *view) ProxyURL() string {
	if v.ProxyTLS {
		return strings.Replace(LocalURL(v.ProxyAddress), "http:", "https:", 1)
	}
	return LocalURL(v.ProxyAddress)
}

// LocalURL is how the same machine reaches a listening address.
func LocalURL(address string) string {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return address
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "localhost"
	}
	return "http://" + net.JoinHostPort(host, port)
}

func templateFuncs() template.FuncMap {
	maybe := func(format func(float64) string) func(*float64) string {
		return func(figure *float64) string { return ui.Maybe(figure, format) }
	}
	return template.FuncMap{
		"seconds": maybe(ui.Seconds), "ratio": maybe(ui.Ratio), "mean": maybe(ui.Mean), "share": maybe(wholePercent),
		"speed":   maybe(func(pace float64) string { return ui.Number(1 / pace) }),
		"latency": latency, "name": ui.Name, "plural": ui.Plural[int64], "sentence": ui.Sentence, "cause": episode.CauseName,
		"prose": newProse(), "replicas": func(count int) string { return ui.Plural(count, "replica") },
	}
}

// newProse returns a function that sets a text's flags and quoted commands as code, which is not broken across lines.
func newProse() func(text string) template.HTML {
	code := regexp.MustCompile("`([^`]{1,30})`|\\B(--[a-z][a-z.-]*[a-z])")
	return func(text string) template.HTML {
		return template.HTML(code.ReplaceAllString(template.HTMLEscapeString(text), `<code class="flag">$1$2</code>`))
	}
}

// latency writes a time of which 0 means that it was not observed.
func latency(seconds float64) string {
	if seconds == 0 {
		return ui.Missing
	}
	return ui.Seconds(seconds)
}

func wholePercent(share float64) string { return ui.Count(int64(100*share+0.5)) + "%" }
