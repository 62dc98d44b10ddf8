package sidecar

import (
	"github.com/tokenpace/tokenpace/exporter/labels"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/request/measure"
	"github.com/tokenpace/tokenpace/internal/verdict"
	"github.com/tokenpace/tokenpace/internal/wire"
	"github.com/tokenpace/tokenpace/proxy"
)

// End turns the exchange into a record, and hands that to every output.
func (e *exchange) End(result proxy.Result) {
	e.mu.Lock()
	defer e.unlock()
	defer e.memory.Close()
	s := e.sidecar
	if result.RoundTrip > 0 {
		s.roundTrip.Store(int64(result.RoundTrip))
	}
	rec := &request.Record{
		V: request.Version, Start: request.Time{Time: e.start}, Status: result.Status, Outcome: request.Cancelled,
		Upstream: s.upstream, Instance: s.options.Instance, BaselineID: s.options.BaselineID, Probe: e.probe != nil,
		RequestBytes: e.size, Duration: *request.Seconds(result.At.Sub(e.start)),
	}
	switch result.Ending {
	case proxy.Unreachable, proxy.NoReply, proxy.Overloaded:
		rec.ProxyError = string(result.Ending)
	default:
	}
	evidence, measured := e.measure(result, rec)
	flight := e.flight
	if flight == nil {
		return
	}
	e.flight = nil
	defer flight.Release(result.At)
	defer s.active.remove(e)
	if !measured {
		flight.Finish(result.At, &request.Record{Start: rec.Start, Duration: rec.Duration, Outcome: request.Cancelled},
			verdict.PhaseEvidence{})
		return
	}
	rec.Concurrency = flight.Concurrency
	e.probe.blameTimeout(rec)
	e.publish(rec, flight.Finish(result.At, rec, evidence), result.At)
}

// measure fills in the record, and says whether there is one to publish.
func (e *exchange) measure(result proxy.Result, rec *request.Record) (evidence verdict.PhaseEvidence, ok bool) {
	defer e.sidecar.SurvivePanic()
	if e.broken {
		if e.meter != nil {
			e.meter.Finish(measure.UpstreamBroke, rec) // only to end its gzip decoder
		}
		return evidence, false
	}
	asked := e.request()
	rec.Stream = asked.Stream
	rec.Choices = asked.Choices
	rec.Operation = asked.Operation
	if e.meter != nil || e.status != 0 && !e.ignored {
		e.startMeter().Finish(e.sidecar.endingOf(result.Ending), rec)
		reply := e.meter.Reply()
		rec.RequestID, evidence.Reported = labels.Clean(reply.ID), reply.Timing
	} else {
		e.measureFailure(result, rec)
	}
	operation := e.sidecar.habits.Operation(e.path, *asked, e.meter, rec)
	if operation == "" {
		return evidence, false
	}
	if e.flight == nil {
		e.operation = operation
		e.begin()
	}
	rec.Model = e.model()
	rec.Operation = e.operation
	rec.TraceID = e.trace.ID()
	rec.Labels = e.sidecar.tenants.forLog(e.tenants)
	if result.RoundTrip > 0 {
		evidence.RoundTrip = result.RoundTrip + result.Connecting
	}
	return evidence, e.settings.Measure
}

// measureFailure describes a request that got no successful reply.
func (e *exchange) measureFailure(result proxy.Result, rec *request.Record) {
	rec.RequestID = labels.Clean(wire.RequestID(e.header.Get))
	switch {
	case result.Status != 0:
		rec.Outcome = measure.OutcomeOfStatus(result.Status)
	case e.sidecar.cutting.Load():
		rec.Outcome = request.Interrupted
	}
}

func (s *Sidecar) endingOf(ending proxy.Ending) measure.Ending {
	switch {
	case ending == proxy.Complete:
		return measure.Complete
	case ending == proxy.ClientLeft && !s.cutting.Load():
		return measure.ClientLeft
	}
	return measure.UpstreamBroke
}
