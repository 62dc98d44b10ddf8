package drift

import (
	"fmt"
	"strconv"

	"github.com/tokenpace/tokenpace/internal/record"
)

// Status describes each admitted model, in order of name.
func (d *Detector) Status() []Status {
	all := make([]Status, 0, len(d.sorted))
	for _, m := range d.sorted {
		s := d.figures(m)
		s.Hours, s.Stability = m.meter.profile()
		s.Headroom = m.curve.headroom(m.limits.Objective.TPOT.Seconds())
		if m.curve.ready() {
			for _, k := range m.curve.fit.paces {
				s.Curve = append(s.Curve, CurvePoint{Streams: k.x, Pace: k.y})
			}
		}
		all = append(all, s)
	}
	return all
}

// figures gives the part of a model's status that describes the present.
func (d *Detector) figures(m *model) Status {
	s := Status{Model: m.name, State: m.state, Since: m.since, DecodeSeconds: m.meter.total.Seconds, DecodeTokens: m.meter.total.Tokens}
	if s.Since.IsZero() {
		s.Since = d.wall
	}
	w := &m.meter.window
	if w.ticks > 0 {
		s.Streams = new(w.streams / w.ticks)
		if m.queue.visible() {
			s.QueuePressure = new(w.overdue / w.ticks)
		}
	}
	if baseline, ok := m.baseline(); ok {
		s.Baseline = &baseline
	}
	if w.Seconds > 0 && !m.idle(d) {
		s.Pace = new(w.pace())
		if s.Baseline != nil {
			s.DriftRatio = new(w.pace() / *s.Baseline)
		}
		if ratio, ok := m.evidence().ratio(m.limits.UnexplainedRatio); m.cause == Stalled {
			s.ExpectedPace, s.UnexplainedRatio = s.Baseline, s.DriftRatio
		} else if ok && ratio > 0 {
			s.ExpectedPace, s.UnexplainedRatio = new(w.pace()/ratio), &ratio
		}
	}
	s.Cause, s.Finding = m.cause, d.facts(m, &s)
	s.Evidence = d.finding(m, &s) + d.attribution(m)
	return s
}

func (d *Detector) finding(m *model, s *Status) string {
	since := ", since " + s.Since.In(d.wall.Location()).Format("15:04 MST")
	w := &m.meter.window
	switch m.cause {
	case SlowDecode, BelowPromise:
		return slowFinding(m) + since
	case Stalled:
		return fmt.Sprintf("no token has come for %s on %s, where this server's usual pace is %s%s",
			formatSeconds(m.silence), formatStreams(m.now.stalled), formatSeconds(m.queue.step), since)
	case ForeignQueue:
		q := &m.queue.recent
		return fmt.Sprintf("%.0f%% of requests queue for %s with %s running, where this server has run %s without a queue%s",
			100*q.unexplained/q.requests, formatSeconds(q.seconds/q.unexplained), formatStreams(q.occupied/q.unexplained),
			formatCount(m.queue.room.Streams), since)
	case OwnQueue:
		return fmt.Sprintf("a queue of %s waits behind %s%s",
			formatCount(w.overdue/max(w.ticks, 1)), formatStreams(w.streams/max(w.ticks, 1)), since)
	case OwnPace:
		return fmt.Sprintf("a load of %s has pushed decode to %s a token, against an objective of %s%s",
			formatStreams(w.streams/max(w.ticks, 1)), formatSeconds(w.pace()), formatSeconds(m.limits.Objective.TPOT.Seconds()), since)
	default:
	}
	switch {
	case m.state == Idle:
		return "no streamed reply to judge in the last " + formatSeconds(idleWindows*d.window)
	case m.state == Learning:
		return d.learningFinding(m)
	case s.Pace == nil:
		return "no pace has been measured yet; the baseline is " + formatSeconds(m.baselineOrZero())
	case s.ExpectedPace == nil:
		return fmt.Sprintf("decode takes %s a token, against a baseline of %s", formatSeconds(*s.Pace), formatSeconds(m.baselineOrZero()))
	}
	recent := &m.evidence().recent
	return fmt.Sprintf("decode takes %s a token at %s, where %s is expected",
		formatSeconds(*s.Pace), formatStreams(recent.mean(recent.streams)), formatSeconds(*s.ExpectedPace))
}

func (m *model) baselineOrZero() float64 {
	baseline, _ := m.baseline()
	return baseline
}

func slowFinding(m *model) string {
	t := &m.evidence().recent
	if t.ratio <= 0 || m.cause == BelowPromise && !m.pinned() {
		return "decode has been slower than expected"
	}
	pace := t.mean(t.pace)
	usual, reference := pace/t.mean(t.ratio), "this server's usual"
	if m.cause == BelowPromise {
		usual, reference = m.limits.PinnedTPOT.Seconds(), "the promised"
	} else if t.extrapolated() {
		reference = "the extrapolated"
	}
	ratio, expected, streams := pace/usual, formatSeconds(usual), formatStreams(t.mean(t.streams))
	if ratio < 1.05 {
		return fmt.Sprintf("decode is back near %s %s at %s, after being slower", reference, expected, streams)
	}
	return fmt.Sprintf("decode is %.0f%% slower than %s %s at %s", 100*(ratio-1), reference, expected, streams)
}

func (d *Detector) learningFinding(m *model) string {
	if m.curve.ready() {
		return "learning the usual pace, which takes some time without a queue"
	}
	requests := 0.0
	if m.curve.fit != nil {
		requests = m.curve.fit.requests
	}
	return fmt.Sprintf("learning the usual pace: %.0f of %d replies and %s of %s seen", min(requests, readyRequests), readyRequests,
		formatSeconds(min(m.curve.windows, readyWindows)*d.paceWindow()), formatSeconds(readyWindows*d.paceWindow()))
}

// attribution says what is known of the cause, and no more.
func (d *Detector) attribution(m *model) string {
	extra := d.bypassing()
	switch {
	case d.partial && (m.state == Contended || m.state == Saturated):
		return "; only part of the traffic passes here, so the cause is not known"
	case extra > 0 && !d.partial:
		return "; the engine runs " + formatCount(extra) + " more than the requests in flight here, so traffic is going around the proxy"
	case m.cause == ForeignQueue:
		return "; the load seen here does not explain it: other traffic, or less capacity than before"
	case m.state == Contended:
		return "; the load seen here does not explain it: other traffic, or slower hardware"
	}
	return ""
}

func formatSeconds(seconds float64) string {
	switch {
	case seconds == 0:
		return "0 s"
	case seconds < 0.9995:
		return formatCount(seconds*1000) + " ms"
	case seconds < 120:
		return formatCount(seconds) + " s"
	}
	return formatCount(seconds/60) + " min"
}

// formatCount gives one decimal below ten, unless it is 0.
func formatCount(value float64) string {
	if value >= 9.95 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(float64(int(value*10+0.5))/10, 'f', -1, 64)
}

func formatStreams(streams float64) string {
	if text := formatCount(streams); text != "1" {
		return text + " streams"
	}
	return "1 stream"
}

func (d *Detector) facts(m *model, s *Status) Finding {
	w := &m.meter.window
	f := Finding{
		Model: m.name, DecodeSeconds: s.DecodeSeconds, DecodeTokens: s.DecodeTokens,
		State: m.state, Cause: m.cause, Since: s.Since, Onset: s.Since, Window: d.window, Objective: m.limits.Objective,
		Pace: record.Value(s.Pace), Baseline: record.Value(s.Baseline), Expected: record.Value(s.ExpectedPace), Ratio: record.Value(s.UnexplainedRatio),
		Streams: record.Value(s.Streams), Queued: record.Value(s.QueuePressure), InFlight: (w.streams + w.waiting) / max(w.ticks, 1),
		Silence: m.silence, StalledStreams: m.now.stalled, Bypassing: d.bypassing(), Partial: d.partial, IdleFor: idleWindows * d.window,
		Reference: Usual, Carried: m.queue.room.Streams,
		Progress: Progress{RepliesNeeded: readyRequests, Seconds: min(m.curve.windows, readyWindows) * d.paceWindow(), SecondsNeeded: readyWindows * d.paceWindow()},
	}
	if m.curve.fit != nil {
		f.Progress.Replies = min(m.curve.fit.requests, readyRequests)
	}
	if t := &m.evidence().recent; t.ratio > 0 && (m.cause == SlowDecode || m.cause == BelowPromise) {
		f.Pace, f.Ratio, f.Streams = t.mean(t.pace), t.mean(t.ratio), t.mean(t.streams)
		f.Expected = f.Pace / f.Ratio
		if m.cause == BelowPromise && m.pinned() {
			f.Reference, f.Expected, f.Ratio = Promised, f.Baseline, f.Pace/f.Baseline
		} else if t.extrapolated() {
			f.Reference = Extrapolated
		}
	}
	if q := &m.queue.recent; m.cause == ForeignQueue {
		f.QueuedShare, f.Wait, f.Streams = q.unexplained/q.requests, q.seconds/q.unexplained, q.occupied/q.unexplained
	}
	return f
}
