package sidecar

import (
	"encoding/json"
	"time"

	"github.com/tokenpace/tokenpace/exporter"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// publish hands a finished record to every output.
func (e *exchange) publish(rec *request.Record, result verdict.FlightResult, now time.Time) {
	s := e.sidecar
	if e.meter != nil {
		for _, failure := range e.meter.Reply().Failures {
			s.Metrics.MeasureFailures.Add(1, string(failure))
		}
	}
	if result.ReportInvalid {
		s.Metrics.MeasureFailures.Add(1, "invalid_server_timing")
	}
	if e.probe != nil {
		e.probe.record = rec
		s.Metrics.AddProbe(rec, result.Label)
	} else {
		s.active.remember(result.Label, rec.Operation)
		s.tenants.with(e.tenants, rec.Outcome == request.OK || rec.OutputEvents > 0, now, func(tenants []string) {
			s.Metrics.AddRequest(exporter.Request{
				Record: rec, Model: result.Label, Tenants: tenants, Objective: e.settings.Limits.Objective,
				EstimateError: result.EstimateError, TraceID: e.trace.Exemplar(),
			})
		})
	}
	s.Episodes.AddRecord(rec)
	s.Board.AddRecord(rec)
	e.trace.Close(s.Tracer, rec, s.options.Metrics.Provider)
	s.log(rec)
}

func (s *Sidecar) log(rec *request.Record) {
	if s.requestLog == nil {
		return
	}
	logged := *rec
	logged.Engine = s.pipeline.TakeEngine()
	line, err := json.Marshal(&logged)
	if err != nil {
		s.Metrics.ExportFailures.Add(1, "request_log")
		s.WarnIf("cannot write the request log", err)
		return
	}
	_, _ = s.requestLog.Write(append(line, '\n'))
}
