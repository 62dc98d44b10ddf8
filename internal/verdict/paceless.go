package verdict

import (
	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/stat"
)

// paceless judges replies that are too short to have a pace, such as embeddings, by the time that they take.
type paceless struct {
	// The latch is on while our own load makes them late.
	latch
	// share is that of such replies among the recent ones.
	share stat.EWMA
	// quickest is their least mean time in a window, and inFlight the load in that window.
	quickest, inFlight float64
	// late is on while they miss the objective and take clearly longer than that, for any reason.
	late latch
}

func (p *paceless) note(c *load.ModelCensus) {
	const recentReplies = 100
	if c.Answered > 0 {
		p.share.Fade(recentReplies / (recentReplies + c.Answered))
		p.share.Add(c.Paceless/c.Answered, c.Answered)
	}
}

// isPaceless says whether nearly all of the model's replies are such, and enough have come to judge by.
func (m *model) isPaceless() bool {
	const nearlyAll = 0.9
	return m.paceless.share.Or(0) >= nearlyAll && m.paceless.share.Weight >= m.ReadyRequests
}

// Paceless says that of an admitted model.
func (d *Detector) Paceless(name string) bool { return d.model(name).isPaceless() }

// replyTime is their mean in the last window, or 0.
func (w *window) replyTime() float64 { return w.pacelessSeconds / max(w.paceless, 1) }

// judgePaceless ends a step. MoreDemand says that our clients may ask for more than they did.
func (m *model) judgePaceless(now float64, moreDemand bool) {
	const clearly = 2
	p, w := &m.paceless, &m.meter.window
	seconds, inFlight := w.replyTime(), w.mean(w.inFlight)
	switch {
	case !m.isPaceless() || seconds == 0:
		p.late.lose(now)
		p.lose(now)
	case p.quickest > 0 && seconds > max(m.limits.Objective.TTFT.Seconds(), clearly*p.quickest):
		p.late.raise(now, now)
		// The mean of a window outlasts a burst by that window.
		lasts := m.backlog.latest >= inFlight/2 && p.late.lasted(now, m.window/2)
		if lasts && moreDemand && inFlight >= max(severalStreams, clearly*p.inFlight) {
			p.raise(now, p.late.began)
		}
	default:
		p.late.release(now)
		p.release(now)
		if w.paceless >= m.EnoughRequests && (p.quickest == 0 || seconds < p.quickest) {
			p.quickest, p.inFlight = seconds, inFlight
		}
	}
}
