// Package hindsight finds troubles among requests that run one at a time, such as probes.
//
// They meet no load of ours, so they need no load model, and they are too few
// for a window. With all of them at hand, the usual pace comes from the whole
// log, and a trouble starts and ends at a request.
package hindsight

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/stat"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

const (
	// minSamples is the fewest requests that show a usual level and its noise.
	minSamples = 12
	// loneShare is the part of a model's requests that must run alone, unless all are probes.
	loneShare = 0.8
	// minTokens is the shortest reply whose pace is compared.
	minTokens = 8
	// Requests are alike within sizeRatio of the median size. Below smallContext tokens, size barely moves the pace.
	sizeRatio    = 1.5
	smallContext = 8192
	// A wait is long from waitRatio times the usual, and minExtraWait seconds more.
	waitRatio    = 2
	minExtraWait = 1.0
	// failingShare is the part of the requests that fail in a failing stretch.
	failingShare = 0.2
	// No episode spans a silence of gapSpacings times the usual spacing, and at least minGap.
	gapSpacings = 10
	minGap      = 30 * time.Minute
	// maxLoad is where the count of requests in flight stops.
	maxLoad = math.MaxUint8
)

// call is what is kept of a record. Figures are 0 where not observed.
type call struct {
	start, end     int64 // Unix nanoseconds
	pace, wait     float32
	input, context float32
	// load is the most requests in flight at once during this one, itself included.
	load              uint8
	ok, probe, denied bool
	failure           request.Failure
}

// Log holds the requests to one server. Its zero value is empty.
type Log struct {
	// ModelsApart counts only a model's own requests as its load, which suits probes of a provider.
	ModelsApart bool

	byModel  map[string][]*call
	inFlight map[string][]*call // by model, or all under ""
}

// Add takes a record. Records must come in order of start.
func (l *Log) Add(rec *request.Record) {
	r := &call{
		start: rec.Start.UnixNano(), end: rec.End().UnixNano(), probe: rec.Probe, load: maxLoad,
		ok: rec.Outcome == request.OK, failure: rec.Failure(), denied: rec.Probe && rec.Denied(),
	}
	if l.byModel == nil {
		l.byModel, l.inFlight = map[string][]*call{}, map[string][]*call{}
	}
	l.countLoad(r, rec.Model)
	if !r.ok && !rec.Failed() && !r.denied {
		return
	}
	if r.ok && rec.Choices <= 1 {
		r.input = float32(request.Value(rec.InputTokens))
		r.context = r.input + float32(request.Value(rec.OutputTokens))/2
		if rec.OutputTokens == nil || *rec.OutputTokens >= minTokens {
			r.pace = float32(request.Value(rec.TPOT))
		}
		// Only a probe's wait is comparable: no cache holds its prompt.
		if wait, known := rec.FirstToken(); known && rec.Probe {
			r.wait = float32(wait)
		}
	}
	l.byModel[rec.Model] = append(l.byModel[rec.Model], r)
}

func (l *Log) countLoad(r *call, model string) {
	if !l.ModelsApart {
		model = ""
	}
	inFlight := slices.DeleteFunc(l.inFlight[model], func(other *call) bool { return other.end <= r.start })
	if len(inFlight) < maxLoad {
		r.load, inFlight = 0, append(inFlight, r)
		for _, other := range inFlight {
			other.load = max(other.load, uint8(len(inFlight)))
		}
	}
	l.inFlight[model] = inFlight
}

// Stretch is a time in which a model was in trouble. Figures are in seconds, and 0 where not known.
type Stretch struct {
	From, To time.Time
	// Ongoing means that no request came after it, Lost that none came for long, and Superseded that another trouble did.
	Ongoing, Lost, Superseded bool

	State verdict.State
	Cause verdict.Cause
	// Pace is the median and PeakPace the highest level, against the UsualPace that Reference gives.
	Pace, PeakPace, UsualPace float64
	Reference                 verdict.Reference
	// Wait is how much longer than usual a first token took.
	Wait float64

	// afterGap means that no request came for long before it. last is the start of its last request, and next that of the next like it.
	afterGap   bool
	last, next int64
}

// Result is what hindsight shows of one model.
type Result struct {
	// Compared counts the requests that were alike and had a pace. With fewer than Needed, Pace is 0.
	Compared, Needed int
	// Pace is the usual or the promised one, in seconds a token.
	Pace      float64
	Stretches []Stretch

	all, paced []*call
}

// Overrules says whether hindsight knows better than a stretch that the detector found: it
// has one of its own then, or it has seen most of the requests that the stretch rests on.
func (r *Result) Overrules(e Stretch) bool {
	count := func(requests []*call) int {
		byStart := func(r *call, at int64) int { return cmp.Compare(r.start, at) }
		first, _ := slices.BinarySearchFunc(requests, e.From.UnixNano(), byStart)
		end, _ := slices.BinarySearchFunc(requests, e.To.UnixNano(), byStart)
		return end - first
	}
	slow := e.Cause == verdict.SlowDecode || e.Cause == verdict.BelowPromise
	// Of refusals, hindsight has seen only those of probes.
	failed := e.State == verdict.Failing && e.Cause != verdict.Rejected
	return failed || overlaps(&e, r.Stretches) || slow && r.Pace > 0 && 2*count(r.paced) >= count(r.all)
}

// Judge returns nil for a model whose requests mostly ran beside others.
func (l *Log) Judge(model string, limits verdict.Limits) *Result {
	all := l.byModel[model]
	alone := filter(all, func(r *call) bool { return r.load == 1 })
	probes := !slices.ContainsFunc(all, func(r *call) bool { return !r.probe })
	if !probes && float64(len(alone)) < loneShare*float64(len(all)) {
		return nil
	}
	result := &Result{Needed: minSamples, all: all}
	compared := oneOfEachRound(all)
	result.judgePace(alike(compared, func(r *call) (figure, size float32) { return r.pace, max(r.context, smallContext) }), limits)
	result.judgeWaits(alike(compared, func(r *call) (figure, size float32) { return r.wait, r.input }))
	result.judgeFailures(filter(all, func(r *call) bool { return !r.denied }))
	result.judgeDenials(all)
	for i := range result.Stretches {
		result.Stretches[i].giveWay(result.Stretches)
	}
	return result
}

// giveWay ends a stretch where another trouble takes over. Failed requests have no pace, so a slow stretch has not seen them.
func (s *Stretch) giveWay(others []Stretch) {
	for _, other := range others {
		from := other.From.UnixNano()
		if other.State != s.State && !other.afterGap && s.last < from && from < s.next {
			s.To, s.next = other.From, from
			s.Ongoing, s.Lost, s.Superseded = false, false, true
		}
		if !s.Ongoing && !other.From.After(s.To) && other.To.After(s.To) {
			s.Lost, s.Superseded = false, true
		}
	}
}

func (r *Result) judgePace(requests []*call, limits verdict.Limits) {
	var pinned *float64
	cause, reference := verdict.SlowDecode, verdict.Usual
	if limits.PinnedTPOT > 0 {
		pinned = new(math.Log(limits.PinnedTPOT.Seconds()))
		cause = verdict.BelowPromise
		reference = verdict.Promised
		r.Needed = minRun
	}
	r.Compared = len(requests)
	if r.Compared < r.Needed {
		return
	}
	s := newSeries(requests, func(r *call) float32 { return r.pace }, func(float64) float64 { return math.Log(limits.UnexplainedRatio) })
	usual, found := s.slowStretches(pinned)
	r.Pace, r.paced = math.Exp(usual), requests
	for _, at := range found {
		values := s.values[at.first : at.last+1]
		e := during(requests, s.parted, at)
		e.State = verdict.Contended
		e.Cause = cause
		e.Reference = reference
		e.UsualPace, e.Pace = r.Pace, math.Exp(stat.Median(values))
		e.PeakPace = math.Exp(s.peak(values))
		r.Stretches = append(r.Stretches, e)
	}
}

// judgeWaits finds the queues that came with no slow decode.
func (r *Result) judgeWaits(requests []*call) {
	if len(requests) < minSamples {
		return
	}
	s := newSeries(requests, func(r *call) float32 { return r.wait }, func(usual float64) float64 {
		return math.Log(max(waitRatio, 1+minExtraWait/math.Exp(usual)))
	})
	usual, found := s.slowStretches(nil)
	slow := r.Stretches
	for _, at := range found {
		e := during(requests, s.parted, at)
		e.State, e.Cause = verdict.Contended, verdict.ForeignQueue
		e.Wait = math.Exp(stat.Median(s.values[at.first:at.last+1])) - math.Exp(usual)
		if !overlaps(&e, slow) {
			r.Stretches = append(r.Stretches, e)
		}
	}
}

// judgeFailures scores requests so that a sum rises where more than failingShare fail, and minRun in a row suffice.
func (r *Result) judgeFailures(requests []*call) {
	scores := make([]float64, len(requests))
	for i, call := range requests {
		scores[i] = 1
		if call.ok {
			scores[i] = -failingShare / (1 - failingShare)
		}
	}
	const height = minRun - 0.1
	parted := partings(requests)
	for _, at := range scan(scores, parted, height, height) {
		e := during(requests, parted, at)
		var failed load.Failures
		for _, r := range requests[at.first : at.last+1] {
			failed.Count(r.failure)
		}
		e.State, e.Cause = verdict.Failing, verdict.Cause(failed.Commonest())
		r.Stretches = append(r.Stretches, e)
	}
}

// judgeDenials finds the runs of probes that were refused for their key or model, after one that was answered.
func (r *Result) judgeDenials(requests []*call) {
	answered := slices.IndexFunc(requests, func(r *call) bool { return r.ok })
	parted := partings(requests)
	for first := answered + 1; answered >= 0 && first < len(requests); first++ {
		end := first
		for end < len(requests) && requests[end].denied {
			end++
		}
		if end-first >= minRun {
			e := during(requests, parted, run{first, end - 1})
			e.State, e.Cause = verdict.Failing, verdict.Rejected
			r.Stretches = append(r.Stretches, e)
		}
		first = end
	}
}

// overlaps says whether one of the others holds the same state at some time during a stretch.
func overlaps(e *Stretch, others []Stretch) bool {
	return slices.ContainsFunc(others, func(other Stretch) bool {
		return other.State == e.State && other.From.Before(e.To) && e.From.Before(other.To)
	})
}

// during runs from a stretch's first request to the one after its last, where that follows with no gap.
func during(requests []*call, parted []bool, at run) Stretch {
	last := requests[at.last]
	s := Stretch{
		From: time.Unix(0, requests[at.first].start), To: time.Unix(0, last.end),
		afterGap: parted[at.first], last: last.start, next: math.MaxInt64,
	}
	next := at.last + 1
	if next == len(requests) {
		s.Ongoing = true
		return s
	}
	s.next, s.Lost = requests[next].start, parted[next]
	if !s.Lost {
		s.To = time.Unix(0, s.next)
	}
	return s
}

func newSeries(requests []*call, figure func(*call) float32, margin func(float64) float64) *series {
	s := &series{parted: partings(requests), margin: margin}
	for _, r := range requests {
		s.values = append(s.values, math.Log(float64(figure(r))))
	}
	s.noise = noiseOf(s.values)
	return s
}

// partings marks each request that follows a gap.
func partings(requests []*call) []bool {
	silences := make([]float64, len(requests))
	var between []float64 // rounds
	for i := 1; i < len(requests); i++ {
		silences[i] = float64(requests[i].start - requests[i-1].end)
		if silences[i] > 0 {
			between = append(between, silences[i])
		}
	}
	parted := make([]bool, len(requests))
	if len(between) > 0 {
		// Probes of several sizes come in bursts, so the usual spacing is among the longer silences.
		slices.Sort(between)
		gap := max(gapSpacings*between[(len(between)-1)*9/10], float64(minGap))
		for i, silence := range silences {
			parted[i] = silence > gap
		}
	}
	return parted
}

// oneOfEachRound keeps requests that do not overlap, at the load that has the most of them.
func oneOfEachRound(requests []*call) (most []*call) {
	var byLoad [maxLoad + 1][]*call
	for _, r := range requests {
		if kept := byLoad[r.load]; r.ok && (len(kept) == 0 || kept[len(kept)-1].end <= r.start) {
			byLoad[r.load] = append(kept, r)
		}
	}
	for _, kept := range byLoad {
		if len(kept) > len(most) {
			most = kept
		}
	}
	return most
}

// alike keeps the requests that have a figure, and about the median size.
func alike(requests []*call, of func(*call) (figure, size float32)) []*call {
	var sizes []float32
	requests = filter(requests, func(r *call) bool {
		figure, size := of(r)
		if figure > 0 {
			sizes = append(sizes, size)
		}
		return figure > 0
	})
	slices.Sort(sizes)
	return filter(requests, func(r *call) bool {
		_, size := of(r)
		middle := sizes[(len(sizes)-1)/2]
		return size <= middle*sizeRatio && size >= middle/sizeRatio
	})
}

func filter(requests []*call, keep func(*call) bool) []*call {
	return slices.DeleteFunc(slices.Clone(requests), func(r *call) bool { return !keep(r) })
}
