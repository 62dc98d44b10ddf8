package main

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/eval/sim"
	"github.com/tokenpace/tokenpace/internal/pipeline"
	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/replay"
	"github.com/tokenpace/tokenpace/internal/traffic"
)

// The judges that watch each run.
const (
	live = iota
	replayed
	fixedThreshold
	lastHour
	judges
)

// world is everything that one run simulates.
type world struct {
	engines  []sim.Config
	workload sim.Workload
	route    func(sim.Request) int
	// shape, if set, multiplies the step time by a function of the running requests.
	shape func(running int) float64
	// slowClients is the share of streams whose client reads at a third of the pace.
	slowClients float64
	partial     bool
	seed        uint64
}

// history is what the judges said in one run.
type history struct {
	timelines [judges]timeline
	// queuedAt is the arrival of the first request after the clean start that
	// truly queued for a second, with every later one for a minute doing so too.
	queuedAt time.Duration
	// tenantGone is when the last request of a tenant that stops at tenantEnd has left the queue.
	tenantGone time.Duration
}

// proxy stands where tokenpace would: it gives the pipeline only what is known
// live, and logs the least that a replay needs.
type proxy struct {
	world    *world
	pipeline *pipeline.Pipeline
	random   *rand.Rand
	rules    plainRules
	nextTick time.Duration
	// lagging holds the slow streams that the engine has finished, in order of their end.
	lagging []*stream
	log     []*record.Record
	queues  []time.Duration // the true queue time of each record
	history history
}

type stream struct {
	flight *pipeline.Flight
	index  int
	slow   bool
	last   time.Time // of its last output
	record *record.Record
}

func (w *world) config() pipeline.Config {
	cfg := pipeline.DefaultConfig()
	cfg.VerdictsOnly, cfg.Drift.PartialVisibility = true, w.partial
	return cfg
}

func (w *world) run() history {
	p := &proxy{world: w, pipeline: pipeline.New(w.config()), random: rand.New(rand.NewPCG(w.seed, 1))}
	var cluster *sim.Cluster
	engines := slices.Clone(w.engines)
	if slowdown := engines[0].Slowdown; w.shape != nil {
		engines[0].Slowdown = func(at time.Duration) float64 {
			factor := w.shape(cluster.Gauges().Running)
			if slowdown != nil {
				factor *= slowdown(at)
			}
			return factor
		}
	}
	cluster = sim.NewCluster(p, engines...)
	cluster.Route = w.route
	cluster.Run(w.workload)
	for len(p.lagging) > 0 {
		p.advance(p.nextTick)
	}
	p.history.timelines[fixedThreshold], p.history.timelines[lastHour] = p.rules.fixed, p.rules.relative
	p.history.queuedAt = p.queuedAt()

	replayer := replay.New(pipeline.New(w.config()))
	replayer.OnChange = p.history.timelines[replayed].add
	for _, rec := range p.log {
		replayer.Add(rec)
	}
	replayer.Finish()
	return p.history
}

func (p *proxy) Begin(j *sim.Job) {
	p.advance(j.At)
	j.Tag = &stream{flight: p.pipeline.Begin(j.Arrival()), index: len(p.log), slow: p.random.Float64() < p.world.slowClients}
	p.log, p.queues = append(p.log, nil), append(p.queues, 0)
}

func (p *proxy) Output(j *sim.Job, o traffic.Output) {
	p.advance(j.Last)
	s := j.Tag.(*stream)
	first := s.last.IsZero()
	if !first {
		p.rules.add(o.At.Sub(s.last).Seconds(), o.Tokens)
	}
	s.last = o.At
	if s.slow && !first {
		return
	}
	// Live, tokens are known only at the end, and a sum over a second is true to that second.
	o.Tokens, o.Coarse = 0, false
	s.flight.Output(o)
	if s.slow {
		s.flight.Held()
	}
}

func (p *proxy) End(j *sim.Job) {
	p.advance(j.Last)
	s, rec := j.Tag.(*stream), j.Record()
	s.record, p.queues[s.index] = rec, j.Queue
	if j.At < tenantEnd {
		p.history.tenantGone = max(p.history.tenantGone, tenantEnd, j.At+j.Queue)
	}
	if s.slow = s.slow && rec.Stream; s.slow {
		rec.Duration += 2 * *rec.Decode
		rec.Decode, rec.TPOT, rec.TimingDisturbed = new(3**rec.Decode), nil, true
	}
	p.log[s.index] = &record.Record{
		Start: rec.Start, Model: rec.Model, Stream: rec.Stream, Outcome: rec.Outcome, Duration: rec.Duration,
		InputTokens: rec.InputTokens, OutputTokens: rec.OutputTokens, TTFT: rec.TTFT, Decode: rec.Decode,
	}
	if !s.slow {
		s.flight.End(sim.Epoch().Add(j.Last), rec, pipeline.Evidence{})
		return
	}
	i, _ := slices.BinarySearchFunc(p.lagging, rec.End(), func(s *stream, t time.Time) int { return s.record.End().Compare(t) })
	p.lagging = slices.Insert(p.lagging, i, s)
}

// advance plays the ticks, and the ends of slow streams, up to now.
func (p *proxy) advance(now time.Duration) {
	for ; p.nextTick <= now; p.nextTick += time.Second {
		p.endLagging(p.nextTick)
		for _, change := range p.pipeline.Tick(sim.Epoch().Add(p.nextTick)) {
			p.history.timelines[live].add(change)
		}
		p.rules.tick(p.nextTick)
	}
	p.endLagging(now)
}

func (p *proxy) endLagging(now time.Duration) {
	for len(p.lagging) > 0 && p.lagging[0].record.End().Sub(sim.Epoch()) <= now {
		s := p.lagging[0]
		p.lagging = p.lagging[1:]
		s.flight.Output(traffic.Output{At: s.record.End(), Events: float64(s.record.OutputEvents - 1), Disturbed: true})
		s.flight.End(s.record.End(), s.record, pipeline.Evidence{})
	}
}

func (p *proxy) queuedAt() time.Duration {
	var since time.Duration
	for i, rec := range p.log {
		switch at := rec.Start.Sub(sim.Epoch()); {
		case at < cleanStart || p.queues[i] < time.Second:
			since = 0
		case since == 0:
			since = at
		case at-since >= time.Minute:
			return since
		}
	}
	return 0
}

// timeline is the changes of state of every model, in order of time.
type timeline []drift.Change

func (t *timeline) add(change drift.Change) { *t = append(*t, change) }

// span is a time in which some model was in a state.
type span struct{ from, to time.Duration }

const forever = 1000 * day

func (t timeline) spans(state drift.State) (spans []span) {
	inState := map[string]bool{}
	for _, change := range t {
		at, before := change.Time.Sub(sim.Epoch()), len(inState)
		if delete(inState, change.Model); change.State == state {
			inState[change.Model] = true
		}
		if before == 0 && len(inState) > 0 {
			spans = append(spans, span{at, forever})
		} else if before > 0 && len(inState) == 0 {
			spans[len(spans)-1].to = at
		}
	}
	return spans
}

// covered is the share of a time that the spans cover.
func covered(spans []span, from, to time.Duration) float64 {
	var total time.Duration
	for _, s := range spans {
		total += max(0, min(s.to, to)-max(s.from, from))
	}
	return float64(total) / float64(to-from)
}

// delay is how long after from a span first holds, or forever.
func delay(spans []span, from time.Duration) time.Duration {
	for _, s := range spans {
		if s.to > from {
			return max(0, s.from-from)
		}
	}
	return forever
}
