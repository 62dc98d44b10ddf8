package status

import (
	"cmp"
	"html/template"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/engine"
	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/request"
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
	IsShown         bool
	urgency         int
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
			Running: m.Streams, Queued: m.QueuePressure, urgency: urgencyOf(m.State),
		}
		if v.Problem != nil && !episode.IsTrouble(m.State) {
			r.Label = v.Problem.label()
			r.Class = classUnknown
			r.Stale = true
			r.Text = "The server gives no answers, so nothing can be judged."
		}
		r.takeHealth(health[m.Instance])
		rows = append(rows, r)
	}
	for instance, h := range health {
		if !hasModel[instance] {
			r := row{
				key: key{instance: instance}, Label: "no verdict", Class: classPending,
				Running: h.Running, Queued: h.Waiting, urgency: urgencyOf(verdict.Idle),
			}
			r.takeHealth(h)
			r.Text = cmp.Or(r.Text, r.Note, "It has shown no model yet.")
			r.Note = ""
			rows = append(rows, r)
		}
	}
	slices.SortFunc(rows, func(a, b row) int {
		return cmp.Or(b.urgency-a.urgency, cmp.Compare(b.severity(), a.severity()),
			cmp.Compare(a.key.instance, b.key.instance), cmp.Compare(a.key.model, b.key.model))
	})
	return rows
}

func urgencyOf(state verdict.State) int {
	return slices.Index([]verdict.State{
		verdict.Idle, verdict.Learning, verdict.Healthy, verdict.Degraded, verdict.Saturated, verdict.Contended, verdict.Failing,
	}, state)
}

func (r *row) takeHealth(h *engine.Health) {
	switch {
	case h == nil:
	case h.Condition == engine.Up:
		r.Note = h.Detail
	case h.Condition == engine.Pending:
		r.Label = string(h.Condition)
		r.Class = classPending
		r.Text = "Its metrics have not been read yet."
	default:
		r.Label = string(h.Condition)
		r.Class = string(verdict.Failing)
		r.Text = h.Detail
		r.Stale = true
		r.Running, r.Queued, r.urgency = nil, nil, urgencyOf(verdict.Failing)+1
	}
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
}

// Tallies sums up the rows, worst first.
func (v *view) Tallies() (all []tally) {
	for i := range v.Rows {
		r := &v.Rows[i]
		place := slices.IndexFunc(all, func(t tally) bool { return t.Label == r.Label })
		if place < 0 {
			place = len(all)
			all = append(all, tally{Label: r.Label, Class: r.Class})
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
