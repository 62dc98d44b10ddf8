package sim

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
)

// The size of a hidden tenant's requests, in tokens.
const hiddenInput, hiddenOutput = 200, 400

// Server runs one engine in real time behind an OpenAI-style API:
// POST /v1/chat/completions, and GET /v1/models, /metrics and /health.
// A prompt has one token for every four bytes of the request's body.
type Server struct {
	mux     *http.ServeMux
	started time.Time
	wake    chan struct{}
	closed  chan struct{}
	stop    func()

	mu            sync.Mutex
	cluster       *Cluster
	slowdown      float64
	heldSlots     int
	hiddenStreams int
	hidden        []*Job
	requests      int
}

// NewServer starts an engine, which runs until Close. Its Coarse, KeepGaps,
// Slowdown and HeldSlots are ignored: methods set the last two.
func NewServer(cfg Config) *Server {
	s := &Server{
		mux: http.NewServeMux(), started: time.Now(), slowdown: 1,
		wake: make(chan struct{}, 1), closed: make(chan struct{}),
	}
	cfg.Coarse, cfg.KeepGaps = false, false
	cfg.Slowdown = func(time.Duration) float64 { return s.slowdown }
	cfg.HeldSlots = func(time.Duration) int { return s.heldSlots }
	s.cluster = NewCluster(replies{}, cfg)

	s.mux.HandleFunc("POST /v1/chat/completions", s.chat)
	s.mux.HandleFunc("GET /metrics", s.metrics)
	s.mux.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	s.mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"object":"list","data":[{"id":"`+DefaultModel+`","object":"model"}]}`)
	})

	var running sync.WaitGroup
	running.Go(s.run)
	s.stop = sync.OnceFunc(func() {
		close(s.closed)
		running.Wait()
	})
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// Close stops the engine and cuts off the replies under way.
func (s *Server) Close() { s.stop() }

// SetSlowdown multiplies the time of every step from now on; 1 is normal.
func (s *Server) SetSlowdown(factor float64) { s.change(func(time.Duration) { s.slowdown = factor }) }

// SetHeldSlots gives n of Config.Slots to a tenant that costs no step time.
func (s *Server) SetHeldSlots(n int) { s.change(func(time.Duration) { s.heldSlots = n }) }

// SetHiddenStreams has a hidden tenant keep n requests in flight. They show in /metrics.
func (s *Server) SetHiddenStreams(n int) {
	s.change(func(time.Duration) { s.hiddenStreams = max(n, 0) })
}

// Gauges reads the engine.
func (s *Server) Gauges() Gauges {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cluster.Counters(0).Gauges
}

// change brings the engine up to now, applies a change and has it plan again.
func (s *Server) change(apply func(now time.Duration)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Since(s.started)
	s.cluster.AdvanceTo(now)
	apply(now)
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// run sleeps from step to step. Steps keep to virtual time, so a late timer does not slow the pace.
func (s *Server) run() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-s.closed:
			return
		case <-s.wake:
		case <-timer.C:
		}
		s.mu.Lock()
		now := time.Since(s.started)
		s.cluster.AdvanceTo(now)
		s.keepHiddenStreams(now)
		due := s.cluster.next().due()
		s.mu.Unlock()
		timer.Reset(min(due-now, time.Hour) + 1)
	}
}

func (s *Server) keepHiddenStreams(now time.Duration) {
	kept := s.hidden[:0]
	for _, j := range s.hidden {
		if len(kept) == s.hiddenStreams {
			s.cluster.Cancel(j)
		} else if !j.done() {
			kept = append(kept, j)
		}
	}
	for s.hidden = kept; len(s.hidden) < s.hiddenStreams; {
		// Lengths differ, so that the streams do not all start again together.
		output := hiddenOutput/2 + s.cluster.engines[0].random.IntN(hiddenOutput)
		s.hidden = append(s.hidden, s.cluster.Submit(Request{At: now, Input: hiddenInput, Output: output, Hidden: true}))
	}
}

func (s *Server) metrics(w http.ResponseWriter, _ *http.Request) {
	s.mu.Lock()
	counters := s.cluster.Counters(0)
	s.mu.Unlock()
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	counters.WritePage(w, DefaultModel)
}

// reply carries a job's tokens to its handler without ever blocking the engine.
type reply struct {
	// events holds the number of tokens in each, has room for all, and is closed at the end.
	events chan uint16
}

// replies is the Server's Observer.
type replies struct{}

func (replies) Begin(*Job)                      {}
func (replies) Output(j *Job, o request.Output) { j.Tag.(reply).events <- uint16(o.Tokens) }
func (replies) End(j *Job)                      { close(j.Tag.(reply).events) }
