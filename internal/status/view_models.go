package status

import (
	"html/template"
	"net/url"
	"slices"
	"strings"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/fleet"
	"github.com/tokenpace/tokenpace/internal/ui"
)

const (
	// A fleet of up to smallFleet rows is shown whole. In a larger one, a model shows its firstTroubled until more are asked for.
	smallFleet, firstTroubled = 12, 3
	// maxRows bounds those of one model, so that a refresh stays quick.
	maxRows = 250
)

// modelView is one model over its replicas, or the targets that have shown no model.
type modelView struct {
	Name string
	// Rows are those that are shown, of Count that match the filter.
	Rows    []row
	Count   int
	Tallies []tally
	// Open says that the reader has asked for all of them.
	Open    bool
	Sizing  *fleet.Sizing
	Rollout string
}

// IsLarge says whether the fleet is too large to show whole.
func (v *view) IsLarge() bool { return len(v.Rows) > smallFleet }

// ModelViews lists the models that match the filter, worst first.
func (v *view) ModelViews() []*modelView {
	var models []*modelView
	byName := map[string]*modelView{}
	filter := strings.ToLower(strings.TrimSpace(v.wish.filter))
	for _, r := range v.Rows {
		if !strings.Contains(strings.ToLower(r.key.model+" "+r.key.instance+" "+r.Label), filter) {
			continue
		}
		if byName[r.key.model] == nil {
			byName[r.key.model] = &modelView{Name: r.key.model, Open: slices.Contains(v.wish.open, r.key.model)}
			models = append(models, byName[r.key.model])
		}
		byName[r.key.model].Rows = append(byName[r.key.model].Rows, r)
	}
	for _, m := range models {
		m.Count, m.Tallies = len(m.Rows), talliesOf(m.Rows)
		if v.IsLarge() && !m.Open && (filter == "" || m.Count > smallFleet) {
			m.fold()
		}
		m.Rows = m.Rows[:min(len(m.Rows), maxRows)]
		v.addOutlook(m)
	}
	slices.SortStableFunc(models, func(a, b *modelView) int {
		if a.isCalm() && b.isCalm() {
			return ui.CompareNames(a.Name, b.Name)
		}
		return 0
	})
	return models
}

func (m *modelView) isCalm() bool { return !m.Tallies[0].troubled }

// fold keeps the first rows that are in trouble, and the one that the reader has chosen.
func (m *modelView) fold() {
	var kept []row
	for i, r := range m.Rows {
		if i < firstTroubled && r.isTroubled() || r.IsChosen {
			kept = append(kept, r)
		}
	}
	m.Rows = kept
}

func (r *row) isTroubled() bool { return r.Stale || r.Model != nil && episode.IsTrouble(r.Model.State) }

func (v *view) addOutlook(m *modelView) {
	if v.Outlook == nil {
		return
	}
	if i := slices.IndexFunc(v.Sizings, func(s fleet.Sizing) bool { return s.Model == m.Name }); i >= 0 {
		m.Sizing = &v.Sizings[i]
	}
	for i := range v.Rollouts {
		if r := &v.Rollouts[i]; r.Model == m.Name && r.Current {
			m.Rollout = r.Headline(v.zone) + ". " + r.Summary
		}
	}
}

// Left counts the rows that are not shown.
func (m *modelView) Left() int { return m.Count - len(m.Rows) }

// Query opens the model in the page's address.
func (m *modelView) Query() template.URL { return template.URL(url.Values{"open": {m.Name}}.Encode()) }
