package phase

import "github.com/tokenpace/tokenpace/internal/stat"

const windowSize = 64

// window keeps the latest values of a series.
type window struct {
	values [windowSize]float64
	added  int
}

func (w *window) add(value float64) {
	w.values[w.added%windowSize] = value
	w.added++
}

func (w *window) len() int { return min(w.added, windowSize) }

// quantile is 0 for an empty window.
func (w *window) quantile(q float64) float64 {
	return stat.Quantile(w.values[:w.len()], q)
}

// poll counts votes, of which each weighs a little more than the one before.
type poll struct{ votes stat.EWMA }

func (p *poll) vote(yes bool) { p.votes.Vote(yes, windowSize) }

// doubt is the votes against any answer that a poll starts with, so that one accident decides nothing.
const doubt = 2

// above says whether more than a share of the votes were yes.
func (p *poll) above(share float64) bool { return p.votes.Sum > share*(p.votes.Weight+doubt) }

// below says whether fewer than a share were.
func (p *poll) below(share float64) bool { return p.votes.Sum+doubt < share*(p.votes.Weight+doubt) }
