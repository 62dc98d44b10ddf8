package phase

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/stat"
)

const millisecond = time.Millisecond

// live feeds an estimator as a proxy does: token counts come only at the end.
type live struct {
	rough     int
	estimator *Estimator
	transit   time.Duration
	edit      func(*request.Record)
	jobs      []*sim.Job
	estimates map[*sim.Job]time.Duration
}

func (l *live) Begin(j *sim.Job) {
	arrival := j.Arrival()
	arrival.At = arrival.At.Add(-l.transit)
	j.Tag, l.jobs = l.estimator.Begin(arrival), append(l.jobs, j)
}

func (l *live) Output(j *sim.Job, o request.Output) { l.estimator.Output(j.Tag.(*Request), o) }

func (l *live) End(j *sim.Job) {
	rec := j.Record()
	if l.edit != nil {
		l.edit(rec)
	}
	l.estimator.Sizes().Learn(rec)
	if prefill, ok := l.estimator.End(j.Tag.(*Request), sim.Epoch().Add(j.Last), rec, l.transit); ok {
		l.estimates[j] = prefill
		if j.Tag.(*Request).Rough() {
			l.rough++
		}
	}
}

func (l *live) run(workload sim.Workload, engines ...sim.Config) *live {
	l.estimator, l.estimates = NewEstimator(), map[*sim.Job]time.Duration{}
	sim.NewCluster(l, engines...).Run(workload)
	return l
}

// error is 1 for a request that was left unsplit.
func (l *live) error(j *sim.Job) float64 {
	return math.Abs(float64(l.estimates[j])/float64(j.Prefill) - 1)
}

func (l *live) expect(t *testing.T, jobs []*sim.Job, median, p90 float64) {
	t.Helper()
	var errs []float64
	for _, j := range jobs {
		errs = append(errs, l.error(j))
	}
	if m, p := stat.Quantile(errs, 0.5), stat.Quantile(errs, 0.9); len(jobs) == 0 || m > median || p > p90 {
		t.Errorf("%d requests have errors of %.3f (median) and %.3f (p90), want at most %v and %v", len(jobs), m, p, median, p90)
	}
}

func conversations(perSecond float64, length time.Duration) sim.Workload {
	return sim.Load{Trace: sim.Synthetic(sim.Conversation), Rate: sim.Steady(perSecond), To: length, Seed: 7}.Requests
}

// oneByOne yields short replies that are too far apart to overlap.
func oneByOne(n int, input func(*rand.Rand) int) sim.Workload {
	random := rand.New(rand.NewPCG(1, 1))
	requests := make([]sim.Request, n)
	for i := range requests {
		requests[i] = sim.Request{At: time.Duration(i) * 10 * time.Second, Input: input(random), Output: 10}
	}
	return slices.Values(requests)
}

func anySize(random *rand.Rand) int { return 100 + random.IntN(4000) }

// busyFor holds the only slot for a varying part of each ten seconds, from a given time on.
func busyFor(from time.Duration) func(time.Duration) int {
	return func(at time.Duration) int {
		period := at / (10 * time.Second)
		if at >= from && at%(10*time.Second) < (1+period*period%7)*time.Second {
			return 1
		}
		return 0
	}
}

func TestLive(t *testing.T) {
	engine := sim.Config{Steps: sim.A100(), Budget: 768, Slots: 24, Noise: 0.05}
	for name, l := range map[string]live{
		"with usage":     {},
		"with bytes":     {edit: func(rec *request.Record) { rec.InputTokens = nil }},
		"with no size":   {edit: func(rec *request.Record) { rec.InputTokens, rec.RequestBytes = nil, 0 }},
		"distant server": {transit: 120 * millisecond},
	} {
		for _, perSecond := range []float64{0.5, 4} {
			t.Run(fmt.Sprint(name, " at ", perSecond), func(t *testing.T) {
				l.jobs = nil
				l.run(conversations(perSecond, 4*time.Minute), engine).expect(t, l.jobs, 0.05, 0.2)
			})
		}
	}
}

func TestPromptOfMoreChunksThanAHistoryHolds(t *testing.T) {
	for _, budget := range []int{256, 2048} {
		l := new(live).run(slices.Values([]sim.Request{
			{Input: 100, Output: 2000}, {Input: 100, Output: 300},
			{At: time.Second, Input: 130000, Output: 2},
		}), sim.Config{Steps: sim.H100(), Budget: budget, Slots: 2})
		if long := l.jobs[2]; l.error(long) > 0.02 || long.Queue < 5*time.Second {
			t.Errorf("budget %d: estimated %v for %v after a queue of %v", budget, l.estimates[long], long.Prefill, long.Queue)
		}
	}
}

func TestReplyThatOutlivesTheTimeline(t *testing.T) {
	long := sim.Request{At: 20 * time.Second, Input: 3000, Output: 20 * timelineSteps, Model: "long"}
	l := new(live).run(sim.Merge(conversations(2, 3*time.Minute), slices.Values([]sim.Request{long})), sim.Config{Steps: sim.H100(), Slots: 8})
	j := l.jobs[slices.IndexFunc(l.jobs, func(j *sim.Job) bool { return j.Model == "long" })]
	if l.error(j) > 0.01 || j.Queue < j.Prefill {
		t.Errorf("estimated %v for %v after a queue of %v", l.estimates[j], j.Prefill, j.Queue)
	}
}

func TestHiddenQueueIsNotCalledPrefill(t *testing.T) {
	l := new(live).run(oneByOne(400, anySize), sim.Config{Steps: sim.H100(), Slots: 1, HeldSlots: busyFor(200 * time.Second)})
	l.expect(t, l.jobs[20:], 0.05, 0.2)
}

func TestNoSplitWithoutEvidence(t *testing.T) {
	short := func(random *rand.Rand) int { return 20 + random.IntN(60) }
	l := new(live).run(oneByOne(200, short), sim.Config{Steps: sim.H100(), Slots: 1, HeldSlots: busyFor(0)})
	if len(l.estimates) > 0 {
		t.Errorf("split %d requests that all waited behind a hidden tenant", len(l.estimates))
	}
	for name, edit := range map[string]func(*request.Record){
		"hidden thinking": func(rec *request.Record) { rec.HiddenWork = true },
		"no size":         func(rec *request.Record) { rec.InputTokens, rec.RequestBytes = nil, 0 },
	} {
		l := (&live{edit: edit}).run(oneByOne(20, func(*rand.Rand) int { return 4000 }), sim.Config{Steps: sim.H100()})
		if len(l.estimates) > 0 {
			t.Errorf("%s: split %d requests", name, len(l.estimates))
		}
	}
}

func TestDistantServerGetsNoSplitBeforeThereIsACurve(t *testing.T) {
	l := (&live{transit: 30 * millisecond}).run(oneByOne(10, anySize), sim.Config{Steps: sim.H100()})
	if prefill, ok := l.estimates[l.jobs[0]]; ok {
		t.Errorf("the first request got a prefill of %v", prefill)
	}
	l.expect(t, l.jobs[fewestSamples:], 0.01, 0.01)
}

// Remote prefill ends a step or two before the first token, which the wire does not show.
func TestRemotePrefillIsNotCalledQueue(t *testing.T) {
	engine := sim.Config{Steps: sim.H100(), Prefill: sim.Remote, Noise: 0.03}
	engine.Steps.PerPrompt *= 10
	l := new(live).run(conversations(0.5, 10*time.Minute), engine)
	l.expect(t, l.jobs, 0.1, 0.25)
	if l.rough < len(l.estimates)*3/4 {
		t.Errorf("%d of %d estimates are marked as rough", l.rough, len(l.estimates))
	}
}

func TestCurveFollowsASlowerServer(t *testing.T) {
	l := new(live).run(oneByOne(200, anySize), sim.Config{Steps: sim.H100(), Slowdown: sim.During(0, 1000*time.Second, 1.0, 3)})
	l.expect(t, l.jobs[130:], 0.02, 0.05)
}

func TestNoticesSeveralReplicas(t *testing.T) {
	engine := sim.Config{Steps: sim.H100(), Noise: 0.03}
	for replicas := 1; replicas <= 3; replicas++ {
		l := new(live).run(conversations(float64(replicas), 3*time.Minute), slices.Repeat([]sim.Config{engine}, replicas)...)
		if got := l.estimator.server.oneEngine(); got != (replicas == 1) {
			t.Errorf("%d replicas: one engine is %v", replicas, got)
		}
		l.expect(t, l.jobs, 0.1, 0.3)
		if replicas == 1 && l.rough > 0 || replicas > 1 && l.rough < len(l.estimates)*3/4 {
			t.Errorf("%d replicas: %d of %d estimates are marked as rough", replicas, l.rough, len(l.estimates))
		}
	}
}

func TestSlowFrontEndIsNotCalledPrefill(t *testing.T) {
	const frontEnd = 4 * millisecond
	l := &slowFrontEnd{live{estimator: NewEstimator(), estimates: map[*sim.Job]time.Duration{}}, frontEnd}
	sim.NewCluster(l, sim.Config{Steps: sim.H100().AtPace(6 * millisecond)}).Run(conversations(0.5, 10*time.Minute))
	l.expect(t, l.jobs[50:], 0.02, 0.07)
}

// slowFrontEnd has requests arrive some time before the engine knows of them.
type slowFrontEnd struct {
	live
	delay time.Duration
}

func (s *slowFrontEnd) Begin(j *sim.Job) {
	s.transit = s.delay
	s.live.Begin(j)
	s.transit = 0
}

// Any order of events must leave the counts balanced and each estimate within TTFT.
func TestArbitraryEvents(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		e, now := NewEstimator(), sim.Epoch()
		var open []*Request
		end := func(i int) {
			r := open[i]
			open = slices.Delete(open, i, i+1)
			rec := &request.Record{Model: fmt.Sprint(random.IntN(1 + int(seed))), Outcome: request.OK, InputTokens: new(random.Int64N(1<<(seed%40)) - 1)}
			if prefill, ok := e.End(r, now, rec, 0); ok && (prefill <= 0 || prefill > request.Span(r.t1-r.t0)) {
				t.Fatalf("seed %d: prefill %v of a TTFT of %v s", seed, prefill, r.t1-r.t0)
			}
		}
		for range 5000 {
			now = now.Add(time.Duration((random.ExpFloat64() - 0.1) * float64(seed%5) * float64(5*millisecond)))
			switch action := random.IntN(4 + int(seed)); {
			case action == 0 || len(open) == 0:
				open = append(open, e.Begin(request.Arrival{At: now, Stream: random.IntN(5) > 0, Bytes: random.Int64N(9000)}))
			case action == 1:
				end(random.IntN(len(open)))
			default:
				e.Output(open[random.IntN(len(open))], request.Output{At: now, Events: 1, Coarse: seed%3 == 0, Disturbed: random.IntN(50) == 0})
			}
		}
		for len(open) > 0 {
			end(0)
		}
		if e.waiting != 0 || e.timeline.watchers != 0 || e.timeline.decoding != 0 || len(e.models.byName) > maxModels {
			t.Fatalf("seed %d: left %d waiting, %d watchers, %d decoding and %d models",
				seed, e.waiting, e.timeline.watchers, e.timeline.decoding, len(e.models.byName))
		}
	}
}

// batch is a number of streams that decode together.
type batch struct {
	*Estimator
	streams []*Request
	now     time.Time
	turn    int
}

func newBatch(streams int) *batch {
	b := &batch{Estimator: NewEstimator(), now: sim.Epoch()}
	for range streams {
		b.streams = append(b.streams, b.Begin(request.Arrival{At: b.now, Stream: true}))
	}
	return b
}

func (b *batch) output() {
	b.turn = (b.turn + 1) % len(b.streams)
	if b.turn == 0 {
		b.now = b.now.Add(20 * millisecond)
	}
	b.Output(b.streams[b.turn], request.Output{At: b.now, Events: 1})
}

func TestOutputDoesNotAllocate(t *testing.T) {
	b := newBatch(100) // their first tokens come in the run that warms up
	if allocations := testing.AllocsPerRun(1, func() {
		for range 600 {
			b.output()
		}
	}); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestADecodingRequestIsSmall(t *testing.T) {
	b := newBatch(1)
	for range 2 * historySteps {
		b.output()
	}
	r := b.Begin(request.Arrival{At: b.now.Add(-millisecond), Stream: true})
	b.output()
	b.Output(r, request.Output{At: b.now, Events: 1})
	if size := unsafe.Sizeof(*r) + uintptr(cap(r.past))*unsafe.Sizeof(pastStep{}); size > 384 {
		t.Errorf("%d bytes", size)
	}
}

func BenchmarkEstimator(b *testing.B) {
	for _, streams := range []int{10, 10000} {
		batch := newBatch(streams)
		for range historySteps * streams {
			batch.output()
		}
		b.Run(fmt.Sprint("output among ", streams), func(b *testing.B) {
			for b.Loop() {
				batch.output()
			}
		})
		b.Run(fmt.Sprint("request among ", streams), func(b *testing.B) {
			b.ReportAllocs()
			rec := &request.Record{Outcome: request.OK, InputTokens: new(int64)}
			for b.Loop() {
				r := batch.Begin(request.Arrival{At: batch.now.Add(-millisecond), Stream: true})
				batch.now = batch.now.Add(60 * millisecond)
				*rec.InputTokens = 500 + (*rec.InputTokens*7)%500
				batch.Output(batch.streams[0], request.Output{At: batch.now, Events: 1})
				batch.Output(r, request.Output{At: batch.now, Events: 1})
				batch.End(r, batch.now, rec, 0)
			}
		})
	}
}
