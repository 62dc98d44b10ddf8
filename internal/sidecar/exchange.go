package sidecar

import (
	"cmp"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/exporter"
	"github.com/tokenpace/tokenpace/internal/config"
	"github.com/tokenpace/tokenpace/internal/labels"
	"github.com/tokenpace/tokenpace/internal/measure"
	"github.com/tokenpace/tokenpace/internal/pipeline"
	"github.com/tokenpace/tokenpace/internal/traffic"
	"github.com/tokenpace/tokenpace/internal/wire"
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
	tenants []string     // values of the header labels
	probe   *probeResult // nil for a client's request

	// mu lets the gauges and the clock look at a request in flight.
	mu       sync.Mutex
	trace    requestTrace
	scanner  *wire.RequestScanner
	size     int64
	uploaded bool
	start    time.Time
	status   int
	header   http.Header
	meter    *measure.Meter // nil until a successful reply has a body
	// ignored is set once the reply's bytes are of no more use, and broken after a panic.
	ignored, broken bool

	// These are set by begin.
	flight    *pipeline.Flight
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
		e.sidecar.notePanic(value)
	}
}

func (e *exchange) RequestData(p []byte, last bool) {
	e.mu.Lock()
	defer e.unlock()
	e.size += int64(len(p))
	e.uploaded = last
	if !e.broken {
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
	if e.uploaded && !e.start.IsZero() && e.route.Known() && !e.broken {
		e.begin()
	}
}

func (e *exchange) request() wire.Request {
	request := e.scanner.Request()
	request.Model = cmp.Or(labels.Clean(request.Model), unknownModel)
	return request
}

// begin makes the request count as load. It does nothing the second time.
func (e *exchange) begin() {
	if e.flight != nil {
		return
	}
	s, request := e.sidecar, e.request()
	if e.operation = e.route.Operation; !e.route.Known() {
		e.operation, request.Stream = e.meter.Reply().Operation, true
		e.trace.openAt(s.tracer, e.start)
	}
	e.settings = s.config.Load().For(request.Model)
	e.ignored = e.ignored || !e.settings.Measure
	e.flight = s.pipeline.Begin(traffic.Arrival{
		At: e.start, Model: request.Model, Operation: e.operation, Probe: e.probe != nil,
		// An unmeasured stream shows no tokens, which must not read as a wait.
		Stream: request.Stream && e.settings.Measure, Choices: request.Choices, Bytes: e.size,
	})
	e.label, e.streamed = e.flight.Label(), request.Stream
	s.active.add(e)
	s.watchdog.rouse()
}

func (e *exchange) Reply(status int, header http.Header) {
	e.mu.Lock()
	defer e.unlock()
	e.status, e.header = status, header
	kind := header.Get("Content-Type")
	mayBeStream := strings.Contains(kind, "event-stream") || strings.Contains(kind, "ndjson") || strings.Contains(kind, "jsonl")
	if measure.OutcomeOfStatus(status) != "" || !e.route.Known() && !mayBeStream && !e.request().Stream {
		e.ignored = true
	}
}

func (e *exchange) ReplyArrived(size int, at time.Time) {
	e.mu.Lock()
	defer e.unlock()
	if !e.ignored {
		e.startMeter().Arrived(size, at, e.sidecar.watchdog.late(at))
	}
}

func (e *exchange) startMeter() *measure.Meter {
	if e.meter == nil {
		s, request := e.sidecar, e.request()
		settings := s.config.Load().For(request.Model)
		e.meter = measure.New(e.start, wire.Head{Route: e.route, Request: request, Header: e.header.Get}, measure.Options{
			Objective: settings.Limits.Objective, StallThreshold: settings.StallThreshold,
			KeepGaps: s.options.LogGaps, MaxEvent: s.options.MaxEvent,
		}, e)
	}
	return e.meter
}

func (e *exchange) ReplyData(p []byte, written time.Time) {
	e.mu.Lock()
	defer e.unlock()
	if !e.ignored {
		e.meter.Sent(p, written)
	}
}

// Output runs inside ReplyData.
func (e *exchange) Output(output traffic.Output) {
	if e.begin(); e.ignored {
		return
	}
	e.flight.Output(output)
	if !e.decoding {
		e.decoding, e.label = true, e.flight.Label()
		if e.probe == nil {
			e.latencies = e.sidecar.metrics.InterTokenLatency(e.label, e.operation)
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
	if e.flight != nil && e.decoding && (e.ignored || e.meter.Reply().Unreadable || e.meter.HeldByClient(now)) {
		e.flight.Held()
	}
}
