package episode

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/stat"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// ratioResolution is the width of a bin of the histogram of ratios, in their logarithm.
const ratioResolution = 0.002

// readings are an open episode's findings. The recent ones stay apart, as they may turn out to lie after its end.
type readings struct {
	settled sums
	// engine and hardware are the latest that were given.
	engine, hardware string
	recent           []reading // oldest first
}

// reading is the part of a finding that an episode sums up, and the seconds that it stands for.
type reading struct {
	at                                                time.Time
	seconds                                           float64
	cause                                             verdict.Cause
	reference                                         verdict.Reference
	otherModel                                        string
	partial, pooled                                   bool
	ratio, expected, streams, queued, wait, bypassing float64

	overload   verdict.Cause
	work       *verdict.WorkChange
	paceChange *verdict.PaceChange
	baseline   float64
	drivers    []verdict.Driver
	// summed is the recent work of all the readings of a cause. It never changes once it is set.
	summed *load.Work
}

// standing ranks the causes of an episode by their time. A name that came late is worth more than none, but a brief one is not.
func (r *reading) standing() float64 {
	const unknownShare = 0.25
	if r.cause == verdict.Unknown {
		return unknownShare * r.seconds
	}
	return r.seconds
}

// add keeps one reading for each step of time, and the peaks of all.
func (r *readings) add(now time.Time, seconds float64, step time.Duration, f *verdict.Finding) {
	r.settled.peakRatio = max(r.settled.peakRatio, f.Ratio)
	r.settled.peakQueued = max(r.settled.peakQueued, f.Queued)
	r.settled.silence = max(r.settled.silence, f.Silence)
	r.engine, r.hardware = cmp.Or(f.Engine, r.engine), cmp.Or(f.Hardware, r.hardware)
	if last := len(r.recent) - 1; last >= 0 && now.Sub(r.recent[last].at) < step && r.recent[last].cause == f.Cause {
		r.recent[last].seconds += seconds
		return
	}
	if len(r.recent) == maxSlices {
		r.settled.add(&r.recent[0])
		r.recent = r.recent[1:]
	}
	expected := f.Expected
	if f.Ratio > 0 && f.Pace > 0 {
		expected = f.Pace / f.Ratio // so that the episode's pace is the one that was felt
	}
	r.recent = append(r.recent, reading{
		at: now, seconds: seconds, cause: f.Cause, reference: f.Reference, otherModel: f.OtherModel, partial: f.Partial, pooled: f.Pooled,
		ratio: f.Ratio, expected: expected, streams: f.Streams, queued: f.Queued, wait: f.Wait, bypassing: f.Bypassing,
		overload: f.Overload, paceChange: f.PaceChange, baseline: f.Baseline, drivers: f.DrivenBy,
	})
	if isDear(f.Cause) && (!f.Backlog || len(r.recent) == 1) {
		r.recent[len(r.recent)-1].work = f.Work
	}
}

// fill sets an episode's cause and figures. The first reading always counts:
// a short episode may be over by the time of its verdict.
func (r *readings) fill(e *Episode) {
	all := r.settled
	all.causes = slices.Clone(all.causes)
	all.ratios = maps.Clone(all.ratios)
	for i := range r.recent {
		if len(all.causes) == 0 || !r.recent[i].at.After(e.To) {
			all.add(&r.recent[i])
		}
	}
	main := slices.MaxFunc(all.causes, func(a, b reading) int { return cmp.Compare(a.standing(), b.standing()) })
	e.Cause = main.cause
	e.OtherModel = main.otherModel
	e.Partial, e.Pooled = main.partial, main.pooled
	e.Streams = all.streams.Or(0)
	e.Queued = all.queued.Or(0)
	e.Wait = all.wait.Or(0)
	e.Bypassing = all.bypassing.Or(0)
	e.PeakQueued, e.Silence = all.peakQueued, all.silence
	if len(all.ratios) > 0 {
		e.PeakRatio, e.SlowdownRatio = all.peakRatio, min(all.medianRatio(), all.peakRatio)
		e.Reference, e.UsualPace = main.reference, all.expected.Or(0)
		e.Pace = e.UsualPace * e.SlowdownRatio
	}
	e.Overload, e.Engine, e.Hardware = main.overload, r.engine, r.hardware
	e.PaceChange, e.Baseline = all.paceChange.Mean(), all.baseline.Or(0)
	e.setDrivers(main.drivers)
	if main.work != nil {
		e.setWork(&verdict.WorkChange{Usual: main.work.Usual, Recent: *main.summed})
	}
}

func (e *Episode) setDrivers(drivers []verdict.Driver) {
	e.Drivers = drivers
	for _, d := range drivers {
		if e.DrivenBy == nil {
			e.DrivenBy = map[string]string{}
		}
		e.DrivenBy[d.Name] = d.Value
	}
}

// setWork gives the pace as it was felt. At the same load it was as expected, which would read as no harm.
func (e *Episode) setWork(w *verdict.WorkChange) {
	e.Work, e.TTFT, e.UsualTTFT = w, w.Recent.Mean(load.TTFT), w.Usual.Mean(load.TTFT)
	e.Pace, e.UsualPace, e.SlowdownRatio, e.PeakRatio, e.Reference = 0, 0, 0, 0, ""
	if e.PaceChange != nil {
		e.Pace, e.UsualPace, e.Reference = e.Baseline+e.PaceChange.Total(), e.Baseline, verdict.Usual
		e.SlowdownRatio = e.Pace / e.UsualPace
	}
}

// sums adds up readings, each by the time that it stands for.
type sums struct {
	// causes has the latest reading of each cause, with the seconds of all of them.
	causes                                     []reading
	ratios                                     map[int]float64
	expected, streams, queued, wait, bypassing stat.EWMA
	peakRatio, peakQueued, silence             float64
	// paceChange is weighted as baseline is.
	paceChange verdict.MeanPaceChange
	baseline   stat.EWMA
}

func (s *sums) add(r *reading) {
	s.addCause(r)
	s.streams.Add(r.streams, r.seconds)
	s.queued.Add(r.queued, r.seconds)
	if r.paceChange != nil {
		s.paceChange.Add(r.paceChange, r.seconds)
		s.baseline.Add(r.baseline, r.seconds)
	}
	if r.wait > 0 {
		s.wait.Add(r.wait, r.seconds)
	}
	if r.bypassing > 0 {
		s.bypassing.Add(r.bypassing, r.seconds)
	}
	if r.ratio > 0 {
		if s.ratios == nil {
			s.ratios = map[int]float64{}
		}
		s.ratios[int(math.Round(math.Log(r.ratio)/ratioResolution))] += r.seconds
		s.expected.Add(r.expected, r.seconds)
	}
}

func (s *sums) addCause(r *reading) {
	i := slices.IndexFunc(s.causes, func(c reading) bool { return c.cause == r.cause })
	if i < 0 {
		i, s.causes = len(s.causes), append(s.causes, reading{})
	}
	c, before := &s.causes[i], s.causes[i]
	*c = *r
	c.seconds += before.seconds
	switch {
	case r.work != nil:
		c.summed = new(r.work.Recent)
		c.summed.Fade(r.seconds)
		if before.summed != nil {
			c.summed.Merge(before.summed)
		}
	case before.work != nil:
		c.work, c.summed, c.drivers = before.work, before.summed, before.drivers
	}
}

func (s *sums) medianRatio() (ratio float64) {
	left := s.expected.Weight / 2
	for _, bin := range slices.Sorted(maps.Keys(s.ratios)) {
		ratio = math.Exp(float64(bin) * ratioResolution)
		left -= s.ratios[bin]
		if left < 0 {
			break
		}
	}
	return ratio
}
