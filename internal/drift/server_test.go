package drift

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/traffic"
)

const testWindow = 10 * time.Second

// server is a small engine that feeds a detector as a live proxy does. A step
// takes 10 ms and 2 ms more for each stream; a prompt stalls all for 20 ms.
type server struct {
	t        testing.TB
	detector *Detector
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
	edit      func(*record.Record)

	waiting, running []*call
	changes          []Change
}

type call struct {
	request      *Request
	start, first time.Time
	tokens, sent int
}

func newServer(t testing.TB, edits ...func(*Config)) *server {
	cfg := DefaultConfig()
	cfg.Window = testWindow
	for _, edit := range edits {
		edit(&cfg)
	}
	start := time.Date(2026, 3, 2, 14, 0, 0, 0, time.FixedZone("CET", 3600))
	s := &server{
		t: t, detector: New(cfg), random: rand.New(rand.NewPCG(1, 1)), now: start, nextTick: start, nextCall: start,
		rate: 2, slots: 8, slowdown: 1, perEvent: 1,
		step: func(streams int) float64 { return 0.01 + 0.002*float64(streams) },
	}
	s.detector.Admit("m")
	return s
}

// learned returns a server that has been healthy for thirty windows.
func learned(t testing.TB, edits ...func(*Config)) *server {
	s := newServer(t, edits...)
	s.run(30)
	s.want(Healthy)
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
			s.detector.Output(c.request, traffic.Output{At: s.now, Events: 1})
		}
		s.pass(s.step(len(s.running)) * s.slowdown)
		s.running = slices.DeleteFunc(s.running, s.decode)
	}
}

func (s *server) decode(c *call) (done bool) {
	c.sent++
	if done = c.sent == c.tokens; done || c.sent%s.perEvent == 0 {
		s.detector.Output(c.request, traffic.Output{At: s.now, Events: 1, Disturbed: s.disturbed})
	}
	if done {
		rec := &record.Record{
			Outcome: record.OK, InputTokens: new(int64(100)), OutputTokens: new(int64(c.tokens)), TimingDisturbed: s.disturbed,
			TTFT: record.Seconds(c.first.Sub(c.start)), Decode: record.Seconds(s.now.Sub(c.first)),
		}
		if s.edit != nil {
			s.edit(rec)
		}
		s.detector.End(c.request, s.now, rec)
	}
	return done
}

// pass lets time go by, with its arrivals and ticks but no output.
func (s *server) pass(seconds float64) {
	s.now = s.now.Add(record.Span(seconds))
	if s.rate == 0 {
		s.nextCall = s.now.Add(time.Second)
	}
	for !s.nextCall.After(s.now) || !s.nextTick.After(s.now) {
		if s.nextTick.Before(s.nextCall) {
			s.changes = append(s.changes, s.detector.Tick(s.nextTick)...)
			s.nextTick = s.nextTick.Add(time.Second)
			continue
		}
		s.begin(s.nextCall)
		gap := 1 / s.rate
		if !s.regular {
			gap *= s.random.ExpFloat64()
		}
		s.nextCall = s.nextCall.Add(record.Span(gap))
	}
}

func (s *server) begin(at time.Time) {
	c := &call{start: at, tokens: 60}
	if !s.regular {
		c.tokens = 30 + s.random.IntN(60)
	}
	c.request = s.detector.Begin(traffic.Arrival{At: at, Model: "m", Stream: true, Probe: s.probe, Choices: 1, Bytes: 400})
	s.waiting = append(s.waiting, c)
}

func (s *server) status() Status { return s.detector.Status()[0] }

func (s *server) want(state State) Status {
	s.t.Helper()
	status := s.status()
	if status.State != state {
		s.t.Fatalf("state is %s (%s), want %s", status.State, status.Evidence, state)
	}
	return status
}

func (s *server) never(state State) {
	s.t.Helper()
	for _, change := range s.changes {
		if change.State == state {
			s.t.Fatalf("%s at %v: %s", state, change.Time, change.Evidence)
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
