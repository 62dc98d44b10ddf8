package sidecar

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tokenpace/tokenpace/exporter"
	"github.com/tokenpace/tokenpace/exporter/labels"
	"github.com/tokenpace/tokenpace/internal/config"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/request/measure"
	"github.com/tokenpace/tokenpace/internal/verdict"
	"github.com/tokenpace/tokenpace/internal/wire"
	"github.com/tokenpace/tokenpace/proxy/budget"
)

const (
	// unknownModel stands for the model of a request that names none.
	unknownModel = "unknown"
	// maxSamplesPerEvent bounds the work for one event, whatever count it claims.
	maxSamplesPerEvent = 1024
)

// exchange measures one request. It implements proxy.Exchange and measure.Listener.
type exchange struct {
	sidecar *Sidecar
	route   wire.Route
	path    string       // only where the route is unknown
	tenants []string     // values of the header labels
	probe   *probeResult // nil for a client's request

	// late says that a pause may have delayed the piece that is being written. Only the proxy's calls use it.
	late bool
	// writingSince is that piece's arrival on the watchdog's clock, or 0 between pieces.
	writingSince atomic.Int64

	// mu lets the gauges and the clock work on a request in flight.
	mu      sync.Mutex
	trace   exporter.Trace
	memory  budget.Account
	scanner *wire.RequestScanner // nil once scanned is final
	scanned wire.Request
	// replyModel is the reply's name for a model that the request did not name.
	replyModel string
	size       int64
	uploaded   bool
	start      time.Time
	status     int
	header     http.Header
	meter      *measure.Meter // nil until a successful reply has a body
	// ignored is set once the reply's bytes are of no more use, and broken after a panic.
	ignored, broken bool

	// These are set by begin.
	flight    *verdict.Flight
	operation string
	settings  config.Settings
	label     string
	latencies exporter.Series
	streamed  bool
	decoding  bool
}

// unlock ends each method that the proxy calls. After a panic, only End does anything.
func (e *exchange) unlock() {
	defer e.mu.Unlock()
	if value := recover(); value != nil {
		e.broken, e.ignored = true, true
		e.sidecar.NotePanic(value)
	}
}

func (e *exchange) RequestData(p []byte, last bool) {
	e.mu.Lock()
	defer e.unlock()
	e.size += int64(len(p))
	e.uploaded = last
	if !e.broken && e.scanner != nil {
		e.scanner.Write(p)
		e.beginIfUploaded()
	}
}

func (e *exchange) Start(at time.Time) {
	e.mu.Lock()
	defer e.unlock()
	e.start = at
	e.beginIfUploaded()
}

// beginIfUploaded waits for the whole body, since the model can stand at its end.
func (e *exchange) beginIfUploaded() {
	if e.uploaded && !e.start.IsZero() && e.route.Known() && !e.broken && e.flight == nil {
		e.begin()
	}
}

// request gives what the request has said so far.
func (e *exchange) request() *wire.Request {
	if e.scanner != nil {
		e.scanned = e.scanner.Request()
		e.scanned.Model = labels.Clean(e.scanned.Model)
		if e.uploaded {
			e.scanner = nil
		}
		if e.uploaded && e.meter == nil {
			e.memory.Close() // only the scanner has drawn on it
		}
	}
	return &e.scanned
}

func (e *exchange) model() string { return cmp.Or(e.request().Model, e.replyModel, unknownModel) }

// begin makes the request count as load. On an unknown path, it needs the operation to be set.
func (e *exchange) begin() {
	s, asked := e.sidecar, e.request()
	e.streamed = true
	if e.route.Known() {
		e.operation, e.streamed = asked.Operation, asked.Stream
	} else {
		e.trace.OpenAt(s.Tracer, e.start)
	}
	e.followSettings()
	e.flight = s.pipeline.Begin(request.Arrival{
		At: e.start, Model: e.model(), Operation: e.operation, Probe: e.probe != nil,
		Stream: e.streamed, Unmeasured: !e.settings.Measure, Choices: asked.Choices, Bytes: e.size, MayHold: asked.MayHold(),
	})
	e.label = e.flight.Label()
	s.active.add(e)
	s.watchdog.rouse()
}

func (e *exchange) followSettings() {
	e.settings = e.sidecar.Config().For(e.model())
	e.ignored = e.ignored || !e.settings.Measure
}

func (e *exchange) Reply(status int, header http.Header) {
	e.mu.Lock()
	defer e.unlock()
	e.status, e.header = status, header
	if measure.OutcomeOfStatus(status) != "" || !e.route.Known() && !mayBeStream(header.Get("Content-Type")) && !e.request().Stream {
		e.ignored = true
	}
}

func mayBeStream(contentType string) bool {
	return slices.ContainsFunc([]string{"event-stream", "ndjson", "jsonl", "amazon.eventstream", "stream+json"},
		func(part string) bool { return strings.Contains(contentType, part) })
}

func (e *exchange) ReplyArrived(_ int, at time.Time) {
	w := e.sidecar.watchdog
	e.late = w.late(at)
	e.writingSince.Store(int64(at.Sub(w.origin)))
}

// ReplyData measures a piece on its stream's goroutine, once it has been forwarded.
func (e *exchange) ReplyData(p []byte, written time.Time) {
	e.mu.Lock()
	defer e.unlock()
	arrived, _ := e.writing()
	e.writingSince.Store(0)
	if !e.ignored {
		e.startMeter().Read(p, measure.Timing{Arrived: arrived, Written: written, Late: e.late})
	}
}

// writing gives the arrival of the piece that is being written to the client, if one is.
func (e *exchange) writing() (arrived time.Time, ok bool) {
	since := time.Duration(e.writingSince.Load())
	return e.sidecar.watchdog.origin.Add(since), since != 0
}

func (e *exchange) startMeter() *measure.Meter {
	if e.meter == nil {
		s := e.sidecar
		settings := s.Config().For(e.model())
		e.meter = measure.New(e.start, wire.Head{Route: e.route, Request: *e.request(), Header: e.header.Get}, measure.Options{
			Objective: settings.Limits.Objective, StallThreshold: settings.StallThreshold,
			KeepGaps: s.options.LogGaps, MaxEvent: s.options.MaxEvent, Budget: &e.memory, Habits: &s.habits,
		}, e)
	}
	return e.meter
}

// Named runs inside ReplyData or End.
func (e *exchange) Named(model string) {
	e.replyModel = model
	if e.flight != nil {
		e.followSettings()
		e.flight.Rename(e.model())
		e.label = e.flight.Label()
	}
}

// Progress runs inside ReplyData.
func (e *exchange) Progress(progress request.Progress) {
	if e.flight != nil && !e.ignored {
		e.flight.Progress(progress)
	}
}

// Output runs inside ReplyData.
func (e *exchange) Output(output request.Output) {
	if e.flight == nil {
		e.operation = e.meter.Reply().Operation
		e.begin()
	}
	if e.ignored {
		return
	}
	e.flight.Output(output)
	if !e.decoding {
		e.decoding, e.label = true, e.flight.Label()
		if e.probe == nil {
			e.latencies = e.sidecar.Metrics.InterTokenLatency(e.label, e.operation)
		}
	}
}

// Latency runs inside ReplyData.
func (e *exchange) Latency(each time.Duration, tokens int64) {
	for range min(tokens, maxSamplesPerEvent) {
		e.latencies.Observe(each.Seconds(), "")
	}
}

// noteIfHeld keeps a stream that waits for its client from counting against the server.
func (e *exchange) noteIfHeld(now time.Time) {
	e.mu.Lock()
	defer e.unlock()
	if e.flight != nil && e.decoding && (e.ignored || e.meter.Reply().Unreadable || e.heldByClient(now)) {
		e.flight.Held()
	}
}

func (e *exchange) heldByClient(now time.Time) bool {
	arrived, ok := e.writing()
	return ok && now.Sub(arrived) >= measure.BlockedAfter
}
