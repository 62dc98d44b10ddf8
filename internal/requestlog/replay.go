package requestlog

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tokenpace/tokenpace/exporter/labels"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// MaxModels bounds the models of one origin that are judged at a time. Past it, the most used are.
const MaxModels = 1024

// quietWindows is the silence after which every model has gone idle, unless its requests failed.
const quietWindows = 7

// Replayer replays the records of one instance and upstream. It holds only those in flight.
type Replayer struct {
	// OnRecord, if set, gets each record at its end, with its phases replaced.
	OnRecord func(*request.Record)
	// OnChange, if set, gets each change of state.
	OnChange func(verdict.Change)
	// OnTroubles, if set, gets the findings of the models that are in trouble, after each judging step. It must not keep the slice.
	OnTroubles func(time.Time, []verdict.Finding)
	// Unjudged counts the requests that were answered for a model past MaxModels.
	Unjudged int64

	pipeline  *verdict.Pipeline
	running   schedule
	nextTick  int64 // Unix nanoseconds
	lastEvent int64
	// step is about the time between two weighings of the evidence, in whole seconds.
	step     int64
	added    int
	findings []verdict.Finding
}

// NewReplayer returns a replayer that feeds p.
func NewReplayer(p *verdict.Pipeline) *Replayer {
	steps := int64(verdict.DefaultTuning().Steps)
	return &Replayer{pipeline: p, step: max(int64(p.Window())/steps/second, 1) * second}
}

// Add starts a request. Records must come in order of start, and belong to the
// replayer until they are passed to OnRecord.
func (r *Replayer) Add(rec *request.Record) {
	start := rec.Start.UnixNano()
	if r.added == 0 {
		r.lastEvent, r.nextTick = start, nextMultiple(start, second)
	}
	for len(r.running) > 0 && r.running[0].due <= start {
		r.playNext()
	}
	r.tickUntil(start)
	r.added++
	flight := r.pipeline.Begin(request.Arrival{
		At: rec.Start.Time, Model: rec.Model, Operation: rec.Operation, Stream: rec.Stream, Probe: rec.Probe,
		Choices: max(rec.Choices, 1), Bytes: rec.RequestBytes, MayHold: rec.HiddenWork || request.Value(rec.Held) > 0,
		InputTokens: request.Value(rec.InputTokens), CachedTokens: request.Value(rec.CachedTokens),
	})
	p := newPlayback(rec, flight, r.step)
	r.running.push(turn{p.due, r.added, p})
}

// Finish plays the requests still in flight to their end.
func (r *Replayer) Finish() {
	for len(r.running) > 0 {
		r.playNext()
	}
}

func (r *Replayer) playNext() {
	next := r.running[0]
	r.tickUntil(next.due)
	if next.play() {
		next.due = next.playback.due
		r.running.replaceTop(next)
		return
	}
	r.running.pop()
	r.end(next.playback)
}

func (r *Replayer) end(p *playback) {
	rec, logged := p.rec, *p.rec
	var evidence verdict.PhaseEvidence
	if rec.PhaseSource == request.PhasesFromServer {
		evidence.Reported = request.Reported{ModelLoad: rec.ModelLoad, Queue: rec.Queue, Prefill: rec.Prefill}
	} else {
		evidence.RoundTrip = request.Span(request.Value(rec.Transit))
	}
	if rec.Engine != nil {
		rec.Engine.At = instant(p.due)
		r.pipeline.Engine(rec.Engine)
	}
	result := p.flight.End(instant(p.due), rec, evidence)
	if result.Label == labels.Other && rec.Outcome == request.OK {
		r.Unjudged++
	}
	// The sidecar saw each step, which a log does not hold.
	stall := cmp.Or(logged.CausedStall, rec.CausedStall)
	if rec.PhaseSource == request.PhasesFromServer {
		*rec = logged
	}
	rec.CausedStall = stall
	if r.OnRecord != nil {
		r.OnRecord(rec)
	}
}

func (r *Replayer) tickUntil(now int64) {
	for r.nextTick <= now {
		at := instant(r.nextTick)
		changes, weighed := r.pipeline.Judge(at)
		for _, change := range changes {
			if r.OnChange != nil {
				r.OnChange(change)
			}
		}
		if r.OnTroubles != nil && weighed {
			r.findings = r.pipeline.AppendTroubles(r.findings[:0])
			r.OnTroubles(at, r.findings)
		}
		r.nextTick += r.stride(now)
	}
	r.lastEvent = now
}

// stride is the time to the next tick, given that of the next event. With
// nothing in flight, a window needs few ticks, and a long silence fewer.
func (r *Replayer) stride(event int64) int64 {
	if len(r.running) > 0 {
		return second
	}
	window, quiet := int64(r.pipeline.Window()), r.nextTick-r.lastEvent
	stride := r.step
	if quiet > quietWindows*window {
		stride = quiet
	}
	return max(min(stride, event-r.nextTick)/second, 1) * second
}

// UnjudgedWarning tells of the requests that Replayer.Unjudged counts.
func UnjudgedWarning(requests int64) string {
	return fmt.Sprintf("a server has more than %d models, which is the limit; %d requests to the least used were not judged",
		MaxModels, requests)
}
