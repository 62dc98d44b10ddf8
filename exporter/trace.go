package exporter

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/tokenpace/tokenpace/internal/request"
)

// Trace is a request's place in a trace. While traces are off there is
// no span, and the client's traceparent passes untouched.
type Trace struct {
	context trace.SpanContext // the span's, or else the client's
	span    trace.Span
}

// Inherit takes the client's place in its trace.
func (t *Trace) Inherit(header http.Header) {
	if header["Traceparent"] != nil {
		t.context = trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(),
			propagation.HeaderCarrier(header)))
	}
}

func (t *Trace) parent() context.Context {
	return trace.ContextWithSpanContext(context.Background(), t.context)
}

// Open starts the span, and makes it the parent of the upstream's.
func (t *Trace) Open(tracer trace.Tracer, header http.Header) {
	t.OpenAt(tracer, time.Now())
	if t.span != nil {
		propagation.TraceContext{}.Inject(t.parent(), propagation.HeaderCarrier(header))
	}
}

// OpenAt starts the span at a time, and leaves the request as it is.
func (t *Trace) OpenAt(tracer trace.Tracer, at time.Time) {
	if tracer != nil {
		_, t.span = tracer.Start(t.parent(), "request", trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(at))
		t.context = t.span.SpanContext()
	}
}

// ID is empty where there is no trace.
func (t *Trace) ID() string {
	if !t.context.IsValid() {
		return ""
	}
	return t.context.TraceID().String()
}

// Exemplar is the id of a trace that can be looked up.
func (t *Trace) Exemplar() string {
	if !t.context.IsSampled() {
		return ""
	}
	return t.ID()
}

// Close ends the span, with a child for each phase.
func (t *Trace) Close(tracer trace.Tracer, rec *request.Record, provider string) {
	if t.span == nil || !t.span.IsRecording() {
		return
	}
	t.span.SetName(rec.Operation + " " + rec.Model)
	t.span.SetAttributes(spanAttributes(rec, provider)...)
	if rec.Outcome != request.OK {
		t.span.SetAttributes(attribute.String("error.type", string(rec.Outcome)))
		t.span.SetStatus(codes.Error, string(rec.Outcome))
	}

	at, phases := rec.Start.Time, phasesOf(rec)
	if phases == nil && rec.TTFT != nil {
		at = at.Add(request.Span(*rec.TTFT))
		phases = []phase{{Name: "decode", Seconds: rec.Decode}}
	}
	for _, phase := range phases {
		if phase.Seconds != nil {
			_, child := tracer.Start(t.parent(), phase.Name, trace.WithTimestamp(at))
			at = at.Add(request.Span(*phase.Seconds))
			child.End(trace.WithTimestamp(at))
		}
	}
	t.span.End(trace.WithTimestamp(rec.End()))
}

func spanAttributes(rec *request.Record, provider string) []attribute.KeyValue {
	host, portText, _ := net.SplitHostPort(rec.Upstream)
	port, _ := strconv.Atoi(portText)
	list := []attribute.KeyValue{
		attribute.String("gen_ai.operation.name", rec.Operation),
		attribute.String("gen_ai.provider.name", provider),
		attribute.String("gen_ai.request.model", rec.Model),
		attribute.Bool("gen_ai.request.stream", rec.Stream),
		attribute.String("server.address", host),
		attribute.Int("server.port", port),
		attribute.String("tokenpace.outcome", string(rec.Outcome)),
		attribute.Int("tokenpace.concurrency", rec.Concurrency),
		attribute.Bool("tokenpace.timing_disturbed", rec.TimingDisturbed),
		attribute.Bool("tokenpace.probe", rec.Probe),
	}
	if rec.Choices > 1 {
		list = append(list, attribute.Int("gen_ai.request.choice.count", rec.Choices))
	}
	if reasons := rec.Response.FinishReasons; len(reasons) > 0 {
		list = append(list, attribute.StringSlice("gen_ai.response.finish_reasons", reasons))
	}
	if rec.Status != 0 {
		list = append(list, attribute.Int("http.response.status_code", rec.Status))
	}
	for key, text := range map[string]string{
		"gen_ai.response.id": rec.Response.ID, "gen_ai.response.model": rec.Response.Model, "tokenpace.request_id": rec.RequestID,
		"tokenpace.tpot_source": rec.TPOTSource, "tokenpace.token_source": rec.TokenSource, "tokenpace.phase_source": rec.PhaseSource,
	} {
		if text != "" {
			list = append(list, attribute.String(key, text))
		}
	}
	list = appendKnown(list, attribute.Int64, map[string]*int64{
		"gen_ai.usage.input_tokens":            rec.InputTokens,
		"gen_ai.usage.cache_read.input_tokens": rec.CachedTokens,
		"gen_ai.usage.output_tokens":           rec.OutputTokens,
		"gen_ai.usage.reasoning.output_tokens": rec.ReasoningTokens,
		"tokenpace.stalls":                     rec.Stalls,
	})
	return appendKnown(list, attribute.Float64, map[string]*float64{
		"gen_ai.response.time_to_first_chunk": rec.TTFT,
		"tokenpace.first_answer_seconds":      rec.FirstAnswer,
		"tokenpace.held_seconds":              rec.Held,
		"tokenpace.tpot_seconds":              rec.TPOT,
		"tokenpace.max_gap_seconds":           rec.MaxGap,
		"tokenpace.jitter_seconds":            rec.Jitter,
		"tokenpace.stall_seconds":             rec.StallTime,
		"tokenpace.fluidity":                  rec.Fluidity,
		"tokenpace.slowdown_ratio":            rec.SlowdownRatio,
	})
}

func appendKnown[T any](list []attribute.KeyValue, pair func(string, T) attribute.KeyValue, values map[string]*T) []attribute.KeyValue {
	for key, value := range values {
		if value != nil {
			list = append(list, pair(key, *value))
		}
	}
	return list
}
