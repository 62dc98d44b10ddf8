package status

import (
	"cmp"
	"html/template"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/engine"
	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/ui"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// The classes of a row that has no verdict to show: one whose server does not answer, and one that is only not judged yet.
const (
	classUnknown = "unknown"
	classPending = "idle"
)

// row is one model on one server, or a target that has shown no model.
type row struct {
	key key
	// Model is nil for a target that has shown none.
	Model *Model
	// Label is the state, or what keeps a calm verdict from being believed. Class is its colour.
	Label, Class string
	// Text is the evidence or the trouble, and Note what else is known of the target.
	Text, Note string
	// Stale says that the model's figures are from before the trouble.
	Stale           bool
	Running, Queued *float64
	// IsChosen says that it is shown because the reader asked for it.
	IsShown, IsChosen bool
	urgency           int
}

// rows lists every model and target, worst first.
func (v *view) rows() []row {
	health := map[string]*engine.Health{}
	if v.Watching != "" {
		for i := range v.Targets {
			health[v.Targets[i].Instance] = &v.Targets[i]
		}
	}
	var rows []row
	hasModel := map[string]bool{}
	for i := range v.Models {
		m := &v.Models[i]
		hasModel[m.Instance] = true
		r := row{
			key: keyOf(&m.Status), Model: m, Label: string(m.State), Class: string(m.State), Text: v.Evidence(m.Finding),
			Queued: m.QueuePressure, urgency: urgencyOf(m.State),
		}
		if m.Streams != nil {
			r.Running = new(max(*m.Streams-m.Finding.OtherStreams, 0))
		}
		if m.Cause == verdict.Unreachable && v.upstreamIsBack {
			r.Text += " It takes connections again, and the next requests will tell."
		}
		if v.Problem != nil && !episode.IsTrouble(m.State) {
			r.Label = v.Problem.label()
			r.Class = classUnknown
			r.Stale = true
			r.Text = "The server gives no answers, so nothing can be judged."
		}
		r.takeHealth(health[m.Instance], v)
		rows = append(rows, r)
	}
	for instance, h := range health {
		if !hasModel[instance] {
			r := row{
				key: key{instance: instance}, Label: "no verdict", Class: classPending,
				Running: h.Running, Queued: h.Waiting, urgency: urgencyOf(verdict.Idle),
			}
			r.takeHealth(h, v)
			r.Text = cmp.Or(r.Text, r.Note, "It has shown no model yet.")
			r.Note = ""
			rows = append(rows, r)
		}
	}
	slices.SortFunc(rows, func(a, b row) int {
		return cmp.Or(b.urgency-a.urgency, cmp.Compare(b.severity(), a.severity()),
			ui.CompareNames(a.key.instance, b.key.instance), ui.CompareNames(a.key.model, b.key.model))
	})
	return rows
}

func urgencyOf(state verdict.State) int {
	return slices.Index([]verdict.State{
		verdict.Idle, verdict.Learning, verdict.Healthy, verdict.Degraded, verdict.Saturated, verdict.Contended, verdict.Failing,
	}, state)
}

func (r *row) takeHealth(h *engine.Health, v *view) {
	switch {
	case h == nil:
	case h.Condition == engine.Up:
		r.Note = h.Detail
	case h.Condition == engine.Pending:
		r.Label = string(h.Condition)
		r.Class = classPending
		r.Text = "Its metrics have not been read yet."
	default:
		r.Label = conditionName(h.Condition)
		r.Class = string(verdict.Failing)
		r.Text = "Since " + v.Clock(h.Since) + ". " + h.Detail
		r.Stale = true
		r.Running, r.Queued, r.urgency = nil, nil, urgencyOf(verdict.Failing)+1
	}
}

// conditionName has words that cannot be taken for a verdict on the engine.
func conditionName(c engine.Condition) string {
	switch c {
	case engine.Slow:
		return "metrics time out"
	case engine.Huge:
		return "metrics too large"
	case engine.Unknown:
		return "no engine's metrics"
	}
	return string(c)
}

// Slowdown is the ratio that the verdict rests on.
func (r *row) Slowdown() *float64 {
	return r.ofVerdict(r.Model.Finding.Ratio, r.Model.UnexplainedRatio)
}

// Expected is the pace that goes with Slowdown.
func (r *row) Expected() *float64 { return r.ofVerdict(r.Model.Finding.Expected, r.Model.ExpectedPace) }

func (r *row) ofVerdict(figure float64, otherwise *float64) *float64 {
	if r.Model.State == verdict.Contended && figure > 0 {
		return &figure
	}
	return otherwise
}

// severity orders the rows of one state. Calm ones go by name, so that they keep their places.
func (r *row) severity() float64 {
	switch {
	case r.Model == nil || r.Stale:
		return 0
	case r.Model.State == verdict.Saturated:
		return request.Value(r.Queued)
	case r.Model.State == verdict.Degraded:
		return request.Value(r.Model.DriftRatio)
	case r.Model.State == verdict.Contended:
		return r.Model.Finding.Ratio
	}
	return request.Value(r.FailedShare())
}

// FailedShare is the share of recent requests that failed, while the model is failing.
func (r *row) FailedShare() *float64 {
	if f := &r.Model.Finding; r.Model.State == verdict.Failing && f.Ended > 0 && r.key.instance == "" {
		return new(min(f.Failed.Total()/f.Ended, 1))
	}
	return nil
}

// Unstreamed counts the calls in flight that show nothing until their end, where there are any.
func (r *row) Unstreamed() *float64 {
	if n := r.Model.Finding.Unstreamed; n >= 0.05 {
		return &n
	}
	return nil
}

// Began is when the model's state began.
func (r *row) Began() time.Time { return cmp.Or(episode.Began(&r.Model.Finding), r.Model.Since) }

// Instance names the replica; it is empty for a sidecar's model.
func (r *row) Instance() string { return r.key.instance }

// Query names the row in the page's address.
func (r *row) Query() template.URL { return template.URL(r.key.query()) }

// tally counts the rows with one label.
type tally struct {
	Label, Class string
	Count        int
	troubled     bool
}

// Tallies sums up the rows, worst first.
func (v *view) Tallies() []tally { return talliesOf(v.Rows) }

func talliesOf(rows []row) (all []tally) {
	for i := range rows {
		r := &rows[i]
		place := slices.IndexFunc(all, func(t tally) bool { return t.Label == r.Label })
		if place < 0 {
			place = len(all)
			all = append(all, tally{Label: r.Label, Class: r.Class, troubled: r.isTroubled()})
		}
		all[place].Count++
	}
	return all
}

// EngineNote is what there is to say of a sidecar's --upstream.metrics-url.
func (v *view) EngineNote() string {
	if v.Watching != "" || len(v.Targets) == 0 || v.Problem != nil {
		return ""
	}
	return v.Targets[0].Detail
}
