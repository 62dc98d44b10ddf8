package fleet

import (
	"cmp"
	"time"

	"github.com/tokenpace/tokenpace/internal/engine"
	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// model is the verdict on one model of one replica: its detector's, unless its peers or a failed scrape say worse.
type model struct {
	replica *Replica
	name    string

	meter    engine.Meter
	detector *verdict.Detector
	seen     time.Time // the last reading
	// lacksPace means that requests have run without the counters for one. Several engines publish a counter only once it has counted.
	lacksPace bool

	on       hardware
	group    *peerGroup
	heaviest heaviest
	peers    peerTest

	own     []verdict.Finding // the detector's one
	finding verdict.Finding
	// status is made when asked for, and stands until the finding changes.
	status *verdict.Status
}

func newModel(r *Replica, name string) *model {
	m := &model{replica: r, name: name}
	m.startAfresh()
	return m
}

func (m *model) startAfresh() {
	r := m.replica
	m.detector, m.peers, m.status = verdict.New(r.fleet.cfg.Detector), peerTest{}, nil
	m.detector.SetLimits(r.limits, r.byModel)
	m.detector.Admit(m.name)
}

// place puts the model among its peers. What it learned on other hardware says nothing of this.
func (m *model) place(h hardware) {
	h.cacheSize = cmp.Or(h.cacheSize, m.on.cacheSize)
	if m.group != nil && h == m.on {
		return
	}
	if m.on.replacedBy(h) {
		m.startAfresh()
	}
	if m.on = h; m.group != nil {
		m.replica.fleet.leave(m)
	}
	m.replica.fleet.join(m, h)
}

// observe gives nil where nothing is known of the time since the last reading.
func (m *model) observe(at time.Time, reading *engine.Reading) *engine.Interval {
	interval := m.meter.Next(at, reading)
	m.lacksPace = !reading.GivesPace() && (m.lacksPace || reading.Value(engine.Running) > 0)
	switch {
	case interval != nil:
		if sample := &interval.Sample; sample.Tokens > 0 {
			m.detector.Sample(sample)
			m.compare(sample)
		}
		m.detector.Census(&interval.Census)
	case m.seen.IsZero():
		// One reading is no verdict, not even that of idle.
		m.detector.Gap(at, at)
		m.seen = at
		return nil
	default:
		m.detector.Gap(m.seen, at)
	}
	m.seen = at
	m.detector.Tick(at)
	m.own = m.detector.AppendFindings(m.own[:0])
	m.peers.judge(at, m.window(), m.replica.limitsOf(m.name).UnexplainedRatio)
	finding := m.own[0]
	if m.peers.found && finding.State != verdict.Contended && finding.State != verdict.Idle {
		m.peers.blame(&finding)
	}
	m.announce(at, finding)
	return interval
}

func (m *model) window() time.Duration { return m.replica.fleet.cfg.Detector.Window }

func (m *model) fail(at, since time.Time, misses int) {
	m.announce(at, verdict.Finding{
		Model: m.name, State: verdict.Failing, Cause: verdict.Unreachable, Since: at, Onset: since, Recovered: since,
		Window: m.finding.Window, Objective: m.finding.Objective, DecodeSeconds: m.finding.DecodeSeconds, DecodeTokens: m.finding.DecodeTokens,
		Ended: float64(misses), Failed: load.Failures{Unreachable: float64(misses)},
	})
}

// announce makes a finding the model's. The detector's times are those of its own
// state, which may have begun while another was shown.
func (m *model) announce(at time.Time, f verdict.Finding) {
	was := &m.finding
	changed := f.State != was.State
	switch {
	case !changed:
		f.Since, f.Onset, f.Recovered = was.Since, was.Onset, was.Recovered
	case was.Cause == verdict.Unreachable:
		f.Since, f.Onset, f.Recovered = at, at, at
	case was.Cause == verdict.SlowerThanPeers && f.Cause != verdict.Unreachable:
		f.Since, f.Recovered = at, m.peers.recovered(at)
	default:
		f.Since = at
	}
	f.Instance, f.NoPace = m.replica.instance, m.lacksPace
	m.finding, m.status = f, nil
	if changed && !m.replica.hushed {
		m.noteChange()
	}
}

func (m *model) noteChange() {
	s := m.describe()
	m.replica.changes = append(m.replica.changes, verdict.Change{
		Time: s.Since, Model: m.name, Instance: s.Instance, State: s.State, Cause: s.Cause,
		DriftRatio: s.DriftRatio, UnexplainedRatio: s.UnexplainedRatio, Finding: s.Finding,
	})
}

func (m *model) describe() *verdict.Status {
	if m.status != nil {
		return m.status
	}
	f := &m.finding
	s := m.detector.Status()[0]
	if f.Cause == verdict.Unreachable {
		// Only what was learned still holds.
		s.Pace, s.ExpectedPace, s.DriftRatio, s.UnexplainedRatio, s.Streams, s.QueuePressure, s.Utilization = nil, nil, nil, nil, nil, nil, nil
	} else if ratio, known := m.peers.ratio(m.replica.limitsOf(m.name).UnexplainedRatio); known {
		s.PeerRatio = &ratio
	}
	s.Instance, s.State, s.Cause, s.Since, s.Finding = f.Instance, f.State, f.Cause, f.Since, *f
	m.status = &s
	return m.status
}
