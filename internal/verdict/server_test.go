package verdict_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

const testWindow = 10 * time.Second

// server is a small engine that feeds a pipeline as a live proxy does. A step
// takes 10 ms and 2 ms more for each stream; a prompt stalls all for 20 ms.
type server struct {
	t        testing.TB
	pipeline *verdict.Pipeline
	random   *rand.Rand
	now      time.Time
	nextTick time.Time
	nextCall time.Time

	rate float64 // requests a second
	// regular spaces them evenly.
	regular bool
	// clients each send a request as soon as their last has ended.
	clients  int
	step     func(streams int) float64
	slots    int
	slowdown float64
	// delay holds each request back before it may take a slot.
	delay time.Duration
	// perEvent is the tokens in each event.
	perEvent  int
	disturbed bool
	probe     bool
	// unstreamed is the share of calls that show nothing until their end.
	unstreamed float64
	// refusal, if set, ends each request at once.
	refusal *request.Record
	edit    func(*request.Record)

	waiting, running []*call
	changes          []verdict.Change
}

type call struct {
	flight       *verdict.Flight
	unstreamed   bool
	start, first time.Time
	tokens, sent int
}

func newServer(t testing.TB, edits ...func(*verdict.Config)) *server {
	cfg := verdict.DefaultConfig()
	cfg.Window = testWindow
	for _, edit := range edits {
		edit(&cfg)
	}
	start := time.Date(2026, 3, 2, 14, 0, 0, 0, time.FixedZone("CET", 3600))
	s := &server{
		t: t, pipeline: verdict.NewPipeline(verdict.PipelineConfig{Detector: cfg, VerdictsOnly: true, MaxModels: 4, ModelTTL: time.Hour}), random: rand.New(rand.NewPCG(1, 1)), now: start, nextTick: start, nextCall: start,
		rate: 2, slots: 8, slowdown: 1, perEvent: 1,
		step: func(streams int) float64 { return 0.01 + 0.002*float64(streams) },
	}
	return s
}

// learned returns a server that has been healthy for thirty windows.
func learned(t testing.TB, edits ...func(*verdict.Config)) *server {
	s := newServer(t, edits...)
	s.run(30)
	s.want(verdict.Healthy)
	s.changes = nil
	return s
}

func (s *server) run(windows float64) {
	for end := s.now.Add(time.Duration(windows * float64(testWindow))); s.now.Before(end); {
		for len(s.waiting)+len(s.running) < s.clients {
			s.begin(s.now)
		}
		if len(s.waiting) > 0 && len(s.running) < s.slots && s.now.Sub(s.waiting[0].start) >= s.delay {
			s.pass(0.02 * s.slowdown)
			c := s.waiting[0]
			c.first, c.sent = s.now, 1
			s.waiting, s.running = s.waiting[1:], append(s.running, c)
			if !c.unstreamed {
				c.flight.Output(request.Output{At: s.now, Events: 1})
			}
		}
		s.pass(s.step(len(s.running)) * s.slowdown)
		s.running = slices.DeleteFunc(s.running, s.decode)
	}
}

func (s *server) decode(c *call) (done bool) {
	c.sent++
	done = c.sent == c.tokens
	if !c.unstreamed && (done || c.sent%s.perEvent == 0) {
		c.flight.Output(request.Output{At: s.now, Events: 1, Disturbed: s.disturbed})
	}
	if done {
		rec := &request.Record{
			Model: "m", Duration: s.now.Sub(c.start).Seconds(), Outcome: request.OK, InputTokens: new(int64(100)), OutputTokens: new(int64(c.tokens)), TimingDisturbed: s.disturbed,
			TTFT: request.Seconds(c.first.Sub(c.start)), Decode: request.Seconds(s.now.Sub(c.first)),
		}
		if c.unstreamed {
			rec.TTFT, rec.Decode = nil, nil
		}
		if s.edit != nil {
			s.edit(rec)
		}
		c.flight.End(s.now, rec, verdict.PhaseEvidence{})
	}
	return done
}

// pass lets time go by, with its arrivals and ticks but no output.
func (s *server) pass(seconds float64) {
	s.now = s.now.Add(request.Span(seconds))
	if s.rate == 0 {
		s.nextCall = s.now.Add(time.Second)
	}
	for !s.nextCall.After(s.now) || !s.nextTick.After(s.now) {
		if s.nextTick.Before(s.nextCall) {
			s.changes = append(s.changes, s.pipeline.Tick(s.nextTick)...)
			s.nextTick = s.nextTick.Add(time.Second)
			continue
		}
		s.begin(s.nextCall)
		gap := 1 / s.rate
		if !s.regular {
			gap *= s.random.ExpFloat64()
		}
		s.nextCall = s.nextCall.Add(request.Span(gap))
	}
}

func (s *server) begin(at time.Time) {
	c := &call{start: at, tokens: 60}
	if !s.regular {
		c.tokens = 30 + s.random.IntN(60)
	}
	c.unstreamed = s.unstreamed > 0 && s.random.Float64() < s.unstreamed
	c.flight = s.pipeline.Begin(request.Arrival{At: at, Model: "m", Stream: !c.unstreamed, Probe: s.probe, Choices: 1, Bytes: 400})
	if s.refusal != nil {
		rec := *s.refusal
		rec.Start.Time = at
		c.flight.End(at, &rec, verdict.PhaseEvidence{})
		return
	}
	s.waiting = append(s.waiting, c)
}

func (s *server) status() verdict.Status { return s.pipeline.Status()[0] }

func (s *server) want(state verdict.State) verdict.Status {
	s.t.Helper()
	status := s.status()
	if status.State != state {
		s.t.Fatalf("state is %s (%s), want %s", status.State, evidence(status.Finding), state)
	}
	return status
}

func (s *server) never(state verdict.State) {
	s.t.Helper()
	for _, change := range s.changes {
		if change.State == state {
			s.t.Fatalf("%s at %v: %s", state, change.Time, evidence(change.Finding))
		}
	}
}

func between(t testing.TB, name string, value *float64, low, high float64) {
	t.Helper()
	if value == nil {
		t.Errorf("%s is not known, want %g to %g", name, low, high)
	} else if *value < low || *value > high {
		t.Errorf("%s = %g, want %g to %g", name, *value, low, high)
	}
}

func evidence(f verdict.Finding) string {
	return episode.Evidence(&f, episode.Traffic, f.Since.Location())
}
