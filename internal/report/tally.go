package report

import (
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/record"
)

const (
	// maxListed bounds each list of stretches and gaps; maxExamples, each list of requests.
	maxListed   = 10
	maxExamples = 5
	// minGap is the shortest silence that is a gap in coverage, or that ends a run of slow minutes.
	minGap = 5 * time.Minute
)

// slice gathers the requests of one hour of the day, or of one period.
type slice struct {
	requests   int64
	goodput    Goodput
	ttft, tpot Samples
}

// period is one point of a chart over time.
type period struct {
	start      time.Time
	ttft, tpot *Spread
}

// tally builds one Group from its records, in order of start.
type tally struct {
	group   *Group
	options Options
	report  *Report

	all, period slice
	periodStart time.Time
	hours       [24]slice
	slow        slowMinutes
	covered     time.Time // the latest end so far

	transit, modelLoad, queue, prefill, decode, duration, itl, outputTokens Samples
}

func newTally(key Key, options Options, report *Report) *tally {
	group := &Group{
		Key: key, Outcomes: map[record.Outcome]int64{}, PhaseSources: map[string]int64{}, TokenSources: map[string]int64{},
		Slow: Slow{Longest: []Stretch{}}, Coverage: Coverage{Longest: []Interval{}}, SlowestTPOT: []Example{}, SlowestTTFT: []Example{},
	}
	return &tally{group: group, options: options, report: report, covered: report.From, slow: slowMinutes{result: &group.Slow, promised: report.PromisedPace}}
}

func (t *tally) add(rec *record.Record) {
	start := rec.Start.In(t.options.Zone)
	minute := start.Unix() / 60
	t.cover(start, rec.End())
	if start.Sub(t.periodStart) >= t.report.step {
		t.closePeriod()
		t.periodStart = start.Truncate(t.report.step)
	}
	t.group.Outcomes[rec.Outcome]++
	counted, good := t.judge(rec)
	for _, s := range [...]*slice{&t.all, &t.period, &t.hours[start.Hour()]} {
		s.requests++
		s.goodput.add(counted, good)
		if rec.Outcome == record.OK {
			s.ttft.Add(rec.TTFT, minute)
			s.tpot.Add(rec.TPOT, minute)
		}
	}
	if rec.Outcome == record.OK {
		t.addFigures(rec, minute)
		t.addExample(rec, Example{start, rec.RequestID, rec.TTFT, rec.TPOT})
	}
}

// judge holds probes to the objectives too: they are in a group of their own.
func (t *tally) judge(rec *record.Record) (counted, good bool) {
	objective := t.options.Detector.Limits.Objective
	if rec.Probe && rec.Outcome == record.Cancelled {
		// It timed out, which is a miss even after a prompt first token, or else the prober was stopped.
		return rec.Duration > objective.TTFT.Seconds()+float64(record.Value(rec.OutputTokens))*objective.TPOT.Seconds(), false
	}
	asUser := *rec
	asUser.Probe = false
	return objective.Judge(&asUser)
}

func (t *tally) addFigures(rec *record.Record, minute int64) {
	t.transit.Add(rec.Transit, minute)
	t.modelLoad.Add(rec.ModelLoad, minute)
	t.queue.Add(rec.Queue, minute)
	t.prefill.Add(rec.Prefill, minute)
	if !rec.TimingDisturbed {
		t.decode.Add(rec.Decode, minute)
		t.duration.Add(&rec.Duration, minute)
	}
	if tokens := float64(record.Value(rec.OutputTokens)); tokens > 0 {
		t.outputTokens.Add(&tokens, minute)
		if t.options.ITLWithFirstToken && rec.TTFT != nil && rec.Decode != nil && !rec.TimingDisturbed {
			t.itl.Add(new((*rec.TTFT+*rec.Decode)*float64(max(rec.Choices, 1))/tokens), minute)
		}
	}
	if rec.PhaseSource != "" {
		t.group.PhaseSources[rec.PhaseSource]++
	}
	if rec.TokenSource != "" {
		t.group.TokenSources[rec.TokenSource]++
	}
}

func (t *tally) addExample(rec *record.Record, example Example) {
	g := t.group
	if rec.TTFT != nil {
		g.SlowestTTFT = keepHighest(g.SlowestTTFT, example, maxExamples, func(e Example) float64 { return *e.TTFT })
	}
	if rec.TPOT != nil {
		g.SlowestTPOT = keepHighest(g.SlowestTPOT, example, maxExamples, func(e Example) float64 { return *e.TPOT })
		t.slow.add(example, max(record.Value(rec.Decode), *rec.TPOT))
	}
}

func (t *tally) cover(start, end time.Time) {
	if gap := (Interval{t.covered.In(t.options.Zone), start}); gap.Length() > minGap {
		c := &t.group.Coverage
		c.Gaps, c.GapSeconds = c.Gaps+1, c.GapSeconds+gap.Length().Seconds()
		c.Longest = keepHighest(c.Longest, gap, maxListed, func(i Interval) float64 { return i.Length().Seconds() })
	}
	if end.After(t.covered) {
		t.covered = end
	}
}

func (t *tally) closePeriod() {
	if t.period.requests > 0 {
		t.group.timeline = append(t.group.timeline, period{t.periodStart, t.period.ttft.Spread(), t.period.tpot.Spread()})
	}
	t.period = slice{}
}

func (t *tally) finish() *Group {
	t.closePeriod()
	t.slow.finish()
	t.cover(t.report.To, t.report.To)
	g := t.group
	slices.SortFunc(g.Coverage.Longest, func(a, b Interval) int { return a.From.Compare(b.From) })
	g.Requests, g.Goodput = t.all.requests, t.all.goodput.withRatio()
	if seconds := t.report.To.Sub(t.report.From).Seconds() - g.Coverage.GapSeconds; seconds > 0 && g.Goodput.Counted > 0 {
		g.Goodput.PerSecond = new(float64(g.Goodput.Good) / seconds)
	}
	g.TTFT, g.TPOT, g.Decode, g.Duration = t.all.ttft.Spread(), t.all.tpot.Spread(), t.decode.Spread(), t.duration.Spread()
	g.Transit, g.ModelLoad, g.Queue, g.Prefill = t.transit.Spread(), t.modelLoad.Spread(), t.queue.Spread(), t.prefill.Spread()
	g.Speed, g.ITLWithFirstToken, g.OutputTokens = g.TPOT.Inverse(), t.itl.Spread(), t.outputTokens.Spread()
	for hour := range t.hours {
		if s := &t.hours[hour]; s.requests > 0 {
			g.Hours = append(g.Hours, Hour{hour, s.requests, s.ttft.Spread(), s.tpot.Spread(), s.goodput.withRatio()})
		}
	}
	return g
}

func (g *Goodput) add(counted, good bool) {
	if counted {
		g.Counted++
	}
	if counted && good {
		g.Good++
	}
}

func (g *Goodput) withRatio() Goodput {
	if g.Counted > 0 {
		g.Ratio = new(float64(g.Good) / float64(g.Counted))
	}
	return *g
}

// keepHighest adds item to a list of at most limit items, highest score first.
func keepHighest[T any](list []T, item T, limit int, score func(T) float64) []T {
	place := len(list)
	for place > 0 && score(list[place-1]) < score(item) {
		place--
	}
	if place >= limit {
		return list
	}
	return slices.Insert(list[:min(len(list), limit-1)], place, item)
}
