package main

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/e2e/tap"
	"github.com/tokenpace/tokenpace/internal/engine"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/stat"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// proxy stands where tokenpace would: it gives the pipeline only what is known
// live. Of a plain reply it logs the least that a replay needs.
type proxy struct {
	world    *world
	history  *history
	pipeline *verdict.Pipeline // nil saves its time, where only other judges are scored
	random   *rand.Rand
	rivals   rivals
	nextTick time.Duration
	// lagging holds the slow streams that the engine has finished, in order of their end.
	lagging []*stream
	log     []*request.Record
	queues  []span // when each request truly queued
	// recent holds the engine's gauges over the last minute.
	recent   []sim.Gauges
	mostHeld int
	page     page
	follower engine.Follower
}

type stream struct {
	flight *verdict.Flight
	reply  *tap.Reply // nil for a plain one, which is far cheaper without its bytes
	index  int
	slow   bool
	last   time.Duration // of its first choice's last token; 0 before the first
	maxGap time.Duration
	record *request.Record
}

func newProxy(w *world, h *history) *proxy {
	return &proxy{world: w, history: h, page: newPage(), random: rand.New(rand.NewPCG(w.seed, 1)), rivals: rivals{timelines: &h.timelines}}
}

func (p *proxy) Begin(j *sim.Job) {
	p.advance(j.At)
	s := &stream{index: len(p.log), slow: p.random.Float64() < p.world.slowClients}
	j.Tag = s
	p.log = append(p.log, nil)
	p.queues = append(p.queues, span{})
	if p.pipeline == nil {
		return
	}
	s.flight = p.pipeline.Begin(j.Arrival())
	if p.world.server.Needed(j) {
		s.reply = p.world.server.Begin(j, s.flight)
	}
}

func (p *proxy) Output(j *sim.Job, o request.Output) {
	p.advance(j.Last)
	s := j.Lead.Tag.(*stream)
	first := s.last == 0
	if j == j.Lead {
		if first {
			p.rivals.firstToken(j.Last - j.At)
		} else {
			p.rivals.tokens(j.Last-s.last, o.Tokens)
			s.maxGap = max(s.maxGap, j.Last-s.last)
		}
		s.last = j.Last
	}
	switch {
	case s.flight == nil:
	case s.reply != nil:
		s.reply.Output(j, o)
	case first || !s.slow:
		// Live, tokens are known only at the end, and a sum over a second is true to that second.
		o.Tokens, o.Coarse = 0, false
		s.flight.Output(o)
		if s.slow {
			s.flight.Held()
		}
	}
}

func (p *proxy) End(j *sim.Job) {
	p.advance(j.Last)
	s, end := j.Tag.(*stream), sim.Epoch().Add(j.Last)
	p.queues[s.index] = span{j.At, j.At + j.Queue}
	p.noteObjectives(j)
	if s.flight == nil {
		return
	}
	defer func() { p.log[s.index].Engine = p.pipeline.TakeEngine() }()
	if s.reply != nil {
		rec, evidence := s.reply.End()
		s.flight.End(end, rec, evidence)
		p.log[s.index] = new(*rec)
		return
	}
	rec := j.Record()
	if p.world.server.HidesCache {
		rec.CachedTokens = nil
	}
	s.slow = s.slow && rec.Decode != nil
	if s.slow {
		rec.Duration += 2 * *rec.Decode
		rec.Decode = new(3 * *rec.Decode)
		rec.TPOT = nil
		rec.TimingDisturbed = true
	}
	p.log[s.index] = &request.Record{
		Start: rec.Start, Model: rec.Model, Stream: rec.Stream, Status: j.Refusal, Outcome: rec.Outcome, Duration: rec.Duration,
		InputTokens: rec.InputTokens, CachedTokens: rec.CachedTokens, OutputTokens: rec.OutputTokens, TTFT: rec.TTFT, Decode: rec.Decode,
		Labels: rec.Labels,
	}
	if rec.Decode != nil {
		p.log[s.index].MaxGap = request.Seconds(s.maxGap)
	}
	if !s.slow {
		s.flight.End(end, rec, verdict.PhaseEvidence{})
		if p.world.estimates {
			p.log[s.index] = rec
		}
		if sums := p.history.stalls[j.Tenant]; j.At >= p.world.onset {
			p.history.stalls[j.Tenant] = [2]float64{sums[0] + j.CausedStall.Seconds(), sums[1] + request.Value(rec.CausedStall)}
		}
		return
	}
	s.record = rec
	i, _ := slices.BinarySearchFunc(p.lagging, rec.End(), func(s *stream, t time.Time) int { return s.record.End().Compare(t) })
	p.lagging = slices.Insert(p.lagging, i, s)
}

// noteObjectives holds a request to the default objectives, by the engine's own times.
func (p *proxy) noteObjectives(j *sim.Job) {
	objective, minute := verdict.DefaultConfig().Limits.Objective, int(j.Last/time.Minute)
	for len(p.history.minutes) <= minute {
		p.history.minutes = append(p.history.minutes, stat.EWMA{})
	}
	firstToken := j.Queue + j.Prefill
	slow := j.Output > 1 && j.Last-j.At-firstToken > time.Duration(j.Output-1)*objective.TPOT
	p.history.minutes[minute].Count(firstToken > objective.TTFT || slow, 1)
}

// readEngine notes the truth about a long queue beside what the pipeline says of it.
func (p *proxy) readEngine(now time.Duration, counters sim.Counters) {
	const longQueue, readings = 16, int(time.Minute / gaugeEvery)
	p.advance(now)
	if p.world.gauges && p.pipeline != nil {
		p.pipeline.Engine(p.follower.Next(sim.Epoch().Add(now), p.page.read(counters)))
	}
	g := counters.Gauges
	p.followBacklog(now, g)
	if g.Waiting < longQueue {
		p.recent = p.recent[:0]
		return
	}
	p.recent = append(p.recent, g)
	if len(p.recent) < readings {
		return
	}
	mean := load{at: now}
	for _, g := range p.recent {
		mean.running += float64(g.Running) / float64(readings)
		mean.waiting += float64(g.Waiting) / float64(readings)
	}
	p.recent = p.recent[:0]
	p.history.engine = append(p.history.engine, mean)
	if p.pipeline != nil {
		p.history.figures[live] = append(p.history.figures[live], loadOf(p.pipeline.Status(), now))
	}
}

// followBacklog finds when the engine first holds no more than it did at its busiest before the tenant came.
func (p *proxy) followBacklog(now time.Duration, g sim.Gauges) {
	switch held := g.Running + g.Waiting; {
	case now < cleanStart:
		p.mostHeld = max(p.mostHeld, held)
	case now <= tenantEnd, held > p.mostHeld && now == p.history.tenantGone+gaugeEvery:
		p.history.tenantGone = now
	}
}

// advance plays the ticks, and the ends of slow streams, up to now.
func (p *proxy) advance(now time.Duration) {
	for ; p.nextTick <= now; p.nextTick += time.Second {
		p.rivals.tick(p.nextTick)
		if p.pipeline == nil {
			continue
		}
		p.endLagging(p.nextTick)
		for _, change := range p.pipeline.Tick(sim.Epoch().Add(p.nextTick)) {
			p.history.timelines[live].add(change)
		}
	}
	p.endLagging(now)
}

func (p *proxy) endLagging(now time.Duration) {
	for len(p.lagging) > 0 && p.lagging[0].record.End().Sub(sim.Epoch()) <= now {
		s := p.lagging[0]
		p.lagging = p.lagging[1:]
		s.flight.Output(request.Output{At: s.record.End(), Events: float64(s.record.OutputEvents - 1), Disturbed: true})
		s.flight.End(s.record.End(), s.record, verdict.PhaseEvidence{})
	}
}

func (p *proxy) finish() {
	for len(p.lagging) > 0 {
		p.advance(p.nextTick)
	}
	p.history.end = p.nextTick
	var since time.Duration
	for _, queue := range p.queues {
		switch at := queue.from; {
		case at < p.world.onset || queue.to-at < time.Second:
			since = 0
		case since == 0:
			since = at
		case at-since >= time.Minute:
			p.history.queuedAt = since
			return
		}
	}
}
