package verdict

import "cmp"

// Status describes each admitted model, in order of name.
func (d *Detector) Status() []Status {
	all := make([]Status, 0, len(d.models))
	for _, m := range d.models {
		s := d.figures(m)
		s.Hours, s.Stability = m.meter.profile()
		s.Headroom, s.Carried = known(m.curve.headroom(m.limits.Objective.TPOT.Seconds())), known(m.capacity.carried.level())
		if m.curve.ready() {
			for _, k := range m.curve.fit.paces {
				s.Curve = append(s.Curve, CurvePoint{Streams: k.X, Pace: k.Y})
			}
		}
		all = append(all, s)
	}
	return all
}

// AppendFindings appends each model's finding, in order of name. It costs far less than Status.
func (d *Detector) AppendFindings(findings []Finding) []Finding {
	for _, m := range d.models {
		findings = append(findings, d.finding(m))
	}
	return findings
}

func known(value float64) *float64 {
	if value > 0 {
		return &value
	}
	return nil
}

// figures gives the part of a model's status that describes the present.
func (d *Detector) figures(m *model) Status {
	f, w := d.finding(m), &m.meter.window
	s := Status{
		Model: m.name, State: f.State, Cause: f.Cause, Since: f.Since, Finding: f, DecodeSeconds: f.DecodeSeconds, DecodeTokens: f.DecodeTokens,
		Baseline: known(f.Baseline), Capacity: known(f.Capacity), Limit: f.Limit,
	}
	if w.seconds > 0 {
		if s.Streams = new(w.mean(w.streams)); !m.queueUnknown {
			s.QueuePressure = new(w.mean(w.queued))
		}
		if f.Capacity > 0 {
			s.Utilization = &f.Utilization
		}
	}
	if pace, ratio := m.pace(d.now); pace > 0 {
		s.Pace = &pace
		if f.Baseline > 0 {
			s.DriftRatio = new(pace / f.Baseline)
		}
		if ratio > 0 {
			s.ExpectedPace, s.UnexplainedRatio = new(pace/ratio), &ratio
		}
	}
	return s
}

// pace gives the recent pace and the unexplained ratio, or 0 where one is not known.
func (m *model) pace(now float64) (pace, ratio float64) {
	w := &m.meter.window
	switch {
	case w.Seconds == 0 || m.idle(now) || m.state == Failing && now-m.decodedAt > m.window:
		return 0, 0
	case m.cause == Stalled && m.baseline() > 0:
		return w.pace(), w.pace() / m.baseline()
	}
	return w.pace(), m.evidence().ratio(m.limits.UnexplainedRatio)
}

func (d *Detector) finding(m *model) Finding {
	w, limit, since := &m.meter.window, m.limit(), cmp.Or(m.since, d.wall)
	f := Finding{
		Model: m.name, State: m.state, Cause: m.cause, Since: since, Onset: cmp.Or(m.onset, since), Recovered: cmp.Or(m.recovered, since),
		Window: m.window, Objective: m.limits.Objective, Reference: Usual, Baseline: m.baseline(), FromDurations: m.durations.Or(0) > 0.5,
		Streams: w.mean(w.streams), OtherStreams: max(w.mean(w.streams-w.running), 0),
		InFlight: w.mean(w.inFlight), Queued: w.mean(w.queued), Unstreamed: w.mean(w.unstreamed), Wait: w.waited / max(w.started, 1),
		Carried: m.room.streams.level(), Capacity: limit.Streams, Limit: limit.Limit,
		DecodeSeconds: m.meter.total.Seconds, DecodeTokens: m.meter.total.Tokens, Silence: m.silence, StalledStreams: m.stalled,
		Ended: m.failures.ended, Failed: m.failures.failed, Bypassing: d.bypassing, Partial: m.partial, IdleFor: m.IdleWindows * m.window,
		Progress: Progress{RepliesNeeded: m.ReadyRequests, Seconds: min(m.curve.windows, m.ReadyWindows) * m.paceWindow, SecondsNeeded: m.ReadyWindows * m.paceWindow},
	}
	if m.curve.fit != nil {
		f.Progress.Replies = min(m.curve.fit.requests, m.ReadyRequests)
	}
	if limit.Streams > 0 {
		f.Utilization = w.mean(w.upstream) / limit.Streams
	}
	if m.cause == OwnQueue && w.queuedSeconds > 0 {
		f.Streams, f.Queued = w.behind/w.queuedSeconds, w.queued/w.queuedSeconds
	}
	f.Pace, f.Ratio = m.pace(d.now)
	blamed := m.state == Contended && m.cause != Stalled || m.cause == OwnOtherModel
	if t, q := &m.evidence().recent, &m.queue.recent; blamed && m.evidence().found && t.ratio > 0 {
		f.Pace, f.Ratio, f.Streams = t.mean(t.pace), t.mean(t.ratio), t.mean(t.streams)
		if m.pinned() {
			f.Reference, f.Ratio = Promised, f.Pace/f.Baseline
		} else if t.mean(t.novelty) >= m.Extrapolated {
			f.Reference = Extrapolated
		}
	} else if blamed && q.unexplained > 0 {
		f.Ratio, f.QueuedShare, f.Wait, f.Streams = 0, q.unexplained/q.requests, q.seconds/q.unexplained, q.occupied/q.unexplained
	}
	if f.Ratio > 0 {
		f.Expected = f.Pace / f.Ratio
	}
	most := 0.0
	for _, other := range d.models {
		if running := other.meter.window.running; other != m && running > most {
			f.OtherModel, most = other.name, running
		}
	}
	return f
}
