package status

import (
	"html/template"
	"net"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/chart"
	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/human"
	"github.com/tokenpace/tokenpace/internal/record"
)

// view is what the page's template is given.
type view struct {
	Snapshot
	zone *time.Location
	// Shown is the model that the charts describe, or nil.
	Shown                    *drift.Status
	Pace, TTFT, Curve, Hours chart.Chart
}

// view charts the named model or, failing that, the one in the worst state.
func (b *Board) view(model string, named bool, zone *time.Location) view {
	v := view{Snapshot: b.Snapshot(), zone: zone}
	if len(v.Models) == 0 {
		return v
	}
	urgency := []drift.State{drift.Contended, drift.Saturated, drift.Healthy, drift.Learning, drift.Idle}
	slices.SortStableFunc(v.Models, func(a, b drift.Status) int { return slices.Index(urgency, a.State) - slices.Index(urgency, b.State) })
	v.Shown = &v.Models[max(0, slices.IndexFunc(v.Models, func(s drift.Status) bool { return named && s.Model == model }))]
	t := timeline{b.historyOf(v.Shown.Model), v.Time.In(zone)}
	v.Pace, v.TTFT, v.Curve, v.Hours = t.pace(), t.ttft(), t.curve(v.Shown), hoursChart(v.Shown)
	return v
}

// Clock writes an instant in the reader's zone.
func (v view) Clock(t time.Time) string {
	if v.Time.Sub(t) > 12*time.Hour {
		return t.In(v.zone).Format("Jan 2 15:04")
	}
	return t.In(v.zone).Format(time.TimeOnly)
}

// Age writes the time since t.
func (v view) Age(t time.Time) string { return human.Span(v.Time.Sub(t)) }

// ProxyURL is where clients send their requests.
func (v view) ProxyURL() string { return LocalURL(v.ProxyAddress) }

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

// Advice gives the operator's move in a state.
func (view) Advice(state drift.State) string {
	switch state {
	case drift.Contended:
		return "Call the provider, or check the GPU."
	case drift.Saturated:
		return "Overbooked by the load seen here. Add replicas, or admit less."
	case drift.Idle:
		return "Too little traffic to judge. With --probe.every the sidecar keeps measuring."
	case drift.Learning:
		return "There is no baseline yet. Keep the traffic coming."
	}
	return ""
}

type requestRow struct {
	*record.Record
	Clock string
	// Wait is nil where a slow client or a starved sidecar hid it.
	Wait *float64
	Bar  template.HTML
}

// Rows draws requests as bars on one scale.
func (v view) Rows(records []*record.Record) []requestRow {
	longest := 0.0
	for _, rec := range records {
		longest = max(longest, rec.Duration)
	}
	var rows []requestRow
	for _, rec := range records {
		var parts []chart.Part
		add := func(look partLook, seconds float64) {
			parts = append(parts, chart.Part{Colour: look.colour, Seconds: seconds, Tip: look.name + " " + human.Seconds(seconds)})
		}
		for i, seconds := range splitWait(rec) {
			add(partLooks()[i], seconds)
		}
		if rec.TTFT != nil {
			add(partLook{"decode", "decode"}, record.Value(rec.Decode))
		}
		row := requestRow{Record: rec, Clock: v.Clock(rec.Start.Time), Bar: chart.Strip(parts, longest)}
		if waitIsKnown(rec) {
			row.Wait = new(wait(rec))
		}
		rows = append(rows, row)
	}
	return rows
}

func templateFuncs() template.FuncMap {
	maybe := func(format func(float64) string) func(*float64) string {
		return func(figure *float64) string { return human.Maybe(figure, format) }
	}
	return template.FuncMap{
		"seconds": maybe(human.Seconds), "ratio": maybe(human.Ratio), "number": maybe(human.Number),
		"latency": human.Seconds, "name": human.Name, "plural": human.Plural[int64],
		"speed": maybe(func(pace float64) string { return human.Number(1 / pace) }),
	}
}

// Zone names the zone of the page's clock times.
func (v view) Zone() string {
	if v.zone == time.UTC {
		return "UTC"
	}
	return v.Time.In(v.zone).Format("UTC-07:00")
}
