package verdict

import (
	"iter"

	"github.com/tokenpace/tokenpace/internal/load"
)

// PaceChange splits a pace less the usual pace, in seconds a token. A part that has made it quicker is negative.
type PaceChange struct {
	// Batch is the number of streams, Context the tokens that they hold, and Prompts the stalls of prefill.
	Batch   float64 `json:"batch"`
	Context float64 `json:"context"`
	Prompts float64 `json:"prompts"`
	// Drafts is the tokens that a step gives, under speculation.
	Drafts      float64 `json:"drafts"`
	Unexplained float64 `json:"unexplained"`
}

// Parts yields each part with its name.
func (p *PaceChange) Parts() iter.Seq2[string, *float64] {
	return func(yield func(string, *float64) bool) {
		_ = yield("batch", &p.Batch) && yield("context", &p.Context) && yield("prompts", &p.Prompts) &&
			yield("drafts", &p.Drafts) && yield("unexplained", &p.Unexplained)
	}
}

// Add adds another change, times a weight.
func (p *PaceChange) Add(other *PaceChange, weight float64) {
	p.Batch += weight * other.Batch
	p.Context += weight * other.Context
	p.Prompts += weight * other.Prompts
	p.Drafts += weight * other.Drafts
	p.Unexplained += weight * other.Unexplained
}

// Total is the whole change.
func (p *PaceChange) Total() float64 {
	return p.Batch + p.Context + p.Prompts + p.Drafts + p.Unexplained
}

// stallsOf is what the fit expects the prompts of some work to add to the pace.
func (f *fit) stallsOf(w *load.Work) float64 {
	var t terms
	for i := range promptTerms {
		t[TermPrompts+i] = w.Mean(load.MetPrompts + load.Measure(i))
	}
	return f.stalls(&t)
}

// unfittedStalls is the share of the time that dearer prompts have been measured to take, beyond what the fit expects of them.
func (m *model) unfittedStalls() float64 {
	// The margin is for the error of a window's means, which matters the more the nearer the share comes to 1.
	const margin, most = 1.2, 0.95
	c, f := &m.expense.recent, m.curve.fit
	if f == nil || c.now == nil || !c.knows(load.Pace) || !c.hasDearerPrompts() {
		return 0
	}
	fitted := f.stallsOf(c.now)/c.now.Mean(load.Pace) - f.stallsOf(&c.usual.Work)/c.usual.Mean(load.Pace)
	return min(max(margin*c.addedEngineTime()-max(fitted, 0), 0), most)
}

// findExcuse is how many times slower a cause makes the pace, where no sample can show that cause.
func (m *model) findExcuse() float64 {
	c := &m.expense.recent
	excuse := 1.0
	if loss := c.draftLoss(); loss >= halfWay(m.limits.UnexplainedRatio) {
		excuse = loss
	}
	if stalls := m.unfittedStalls(); stalls > 0 {
		excuse /= 1 - stalls*c.unseenPrompts()
	}
	return excuse
}

// excused takes the excuse out of a ratio, as far as that is above 1.
func (m *model) excused(ratio float64) float64 { return max(ratio/m.expense.excuse, min(ratio, 1)) }

// account splits a recent pace less the baseline. It is nil while too little is known.
func (m *model) account(pace float64) *PaceChange {
	c, f, t := &m.expense.recent, m.curve.fit, &m.slowdown.recent
	if pace == 0 || !m.hasUsual() || t.ratio == 0 || m.cause == Stalled || c.now == nil || !c.knows(load.Context) {
		return nil
	}
	// The ratio is that of the steps. Slower steps meet more prompts too, which is none of the prompts' doing.
	ratio, usual := t.mean(t.ratio), m.usualDecoding().pace()
	p := PaceChange{
		Context: f.costs[TermContext] * c.added(load.Context),
		Prompts: f.stallsOf(c.now)/ratio - f.stallsOf(&c.usual.Work),
		Drafts:  pace * (1 - 1/c.draftLoss()),
	}
	p.Batch = pace/ratio - usual - p.Context - p.Prompts
	left := pace - pace/ratio - p.Drafts
	measured := min((pace-p.Drafts)*m.unfittedStalls(), max(left, 0))
	p.Prompts += measured
	// What the usual pace differs by from a pinned one is none of our load's doing.
	p.Unexplained = left - measured + usual - m.baseline()
	return &p
}
