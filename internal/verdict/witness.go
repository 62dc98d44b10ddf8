package verdict

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/profile"
)

// Witness is told what a detector sees that matters beyond one replica. It must not call the detector, or keep a pointer.
type Witness interface {
	// Measured takes a figure. Troubled says that something has slowed the replica which is none of its version's doing.
	Measured(model string, p *profile.Point, troubled bool)
	Loaded(model string, l *Load)
	// Restarted says that the engine has started anew.
	Restarted(model string, at time.Time)
}

// Load is what one model asked of a replica for the Seconds up to a time.
type Load struct {
	At      time.Time
	Seconds float64
	// Running has the requests of other models too. Waiting leaves out those that more replicas would not have served.
	Running, Waiting float64
	// Served counts those of the Ended requests that were answered.
	Ended, Served float64
	Saturated     bool
}

func (m *model) troubled() bool {
	return m.slowdown.on || m.peers.on && !m.slowerSinceRestart() || m.hang.on || m.hang.paused || m.cause == Stalled
}

func (m *model) witnessPace(o *observation) {
	if m.witness == nil || o.Blurred || o.Uncounted {
		return
	}
	t := o.terms
	// Contexts that are short, or not known, are all alike.
	t[TermContext] = max(t[TermContext], shortestLength*t[TermStreams])
	p := profile.Point{
		At: o.At, Figure: profile.Pace, Seconds: t[TermPace], Weight: o.weight, Requests: o.requests, Queued: t[TermQueued] >= majority,
		Terms: profile.Terms(t[:TermPace]), Instruments: profile.Terms(t[:TermPace]),
	}
	copy(p.Instruments[TermPrompts:], t[TermPromptRate:])
	m.witness.Measured(m.name, &p, m.troubled())
}

// witnessTTFT takes the requests of a step. In a lasting queue, their waits tell only of its length.
func (m *model) witnessTTFT(at time.Time) {
	work, w := &m.expense.open, &m.meter.window
	if m.witness == nil || work.Mean(load.TTFT) <= 0 || m.queueStands || !w.calm() {
		return
	}
	terms := profile.Terms{w.mean(w.streams), work.Computed()}
	if recent := m.expense.recent.now; recent != nil {
		terms[2] = recent.Mean(load.Arrivals) * recent.Computed()
	}
	requests := work[load.TTFT].Weight
	m.witness.Measured(m.name, &profile.Point{
		At: at, Figure: profile.TTFT, Seconds: work.Mean(load.TTFT), Weight: requests, Requests: requests, Terms: terms, Instruments: terms,
	}, m.troubled())
}

// witnessLoad takes the model's part of a census. Others is what other models have in flight.
func (m *model) witnessLoad(all *load.Census, own *load.ModelCensus, others, seconds float64) {
	if m.witness == nil || seconds == 0 || m.hang.paused || m.cause == Stalled {
		return
	}
	l := Load{
		At: all.At, Seconds: seconds, Running: max(own.InFlight-own.Queued, 0) + others*min(own.InFlight, 1), Waiting: own.Queued,
		Ended: own.Answered + own.Cancelled + own.Failed.Throttled, Served: own.Answered, Saturated: m.state == Saturated,
	}
	if m.state == Contended || m.cause == CacheMisses {
		l.Waiting, l.Saturated = 0, false
	}
	m.witness.Loaded(m.name, &l)
}
