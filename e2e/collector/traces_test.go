package collector

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/request"
)

const (
	callerTrace = "0123456789abcdef0123456789abcdef"
	callerSpan  = "00000000000000a1"
)

// timedReply ends with llama.cpp's timings, so that every phase is known.
func timedReply(traceparent chan<- string) harness.Script {
	return harness.Script{
		func(x *harness.Exchange) bool {
			x.Writer.Header().Set("X-Request-Id", "from-the-gateway")
			traceparent <- x.Request.Header.Get("Traceparent")
			return true
		},
		harness.Sleep(80 * time.Millisecond), harness.Tokens(10, 2*time.Millisecond),
		harness.Raw(`data: {"choices":[{"index":0,"delta":{},"finish_reason":"length"}],` +
			`"timings":{"prompt_n":7,"prompt_ms":30,"predicted_n":10,"predicted_ms":18}}` + "\n\ndata: [DONE]\n\n"),
	}
}

func (c *collector) awaitSpan(t *testing.T, name string) (span ptrace.Span) {
	t.Helper()
	harness.Eventually(t, func() error {
		spans := c.spans()
		at := slices.IndexFunc(spans, func(s ptrace.Span) bool { return strings.HasSuffix(s.Name(), name) })
		if at >= 0 {
			span = spans[at]
		}
		return harness.Want(at >= 0, "none of %d spans is named %q", len(spans), name)
	})
	return span
}

func TestSpansJoinTheCallersTrace(t *testing.T) {
	overEachProtocol(t, func(t *testing.T, c *collector) {
		forwarded := make(chan string, 1)
		s := c.serve(t, harness.StartUpstream(t, timedReply(forwarded)).URL)
		harness.Chat{Header: http.Header{"Traceparent": {"00-" + callerTrace + "-" + callerSpan + "-01"}}}.To(s.URL).OK(t)
		r, root := s.Records(1)[0], c.awaitSpan(t, "chat tiny")

		if root.TraceID().String() != callerTrace || root.ParentSpanID().String() != callerSpan || r.TraceID != callerTrace {
			t.Errorf("the span is in trace %s under %s, and the log says %s", root.TraceID(), root.ParentSpanID(), r.TraceID)
		}
		if got, want := <-forwarded, "00-"+callerTrace+"-"+root.SpanID().String()+"-01"; got != want {
			t.Errorf("the upstream got the traceparent %s, want %s", got, want)
		}
		attributes := root.Attributes().AsRaw()
		for key, want := range map[string]any{
			"gen_ai.operation.name": "chat", "gen_ai.request.model": "tiny", "gen_ai.provider.name": "self_hosted",
			"gen_ai.response.id": "chatcmpl-mock", "gen_ai.response.model": "tiny",
			"gen_ai.usage.input_tokens": int64(7), "gen_ai.usage.output_tokens": int64(10),
		} {
			if attributes[key] != want {
				t.Errorf("%s is %v, want %v", key, attributes[key], want)
			}
		}
		if reasons := fmt.Sprint(attributes["gen_ai.response.finish_reasons"]); reasons != "[length]" {
			t.Errorf("the finish reasons are %s", reasons)
		}

		previousEnd := root.StartTimestamp().AsTime()
		for i, name := range []string{"queue", "prefill", "decode"} {
			span := c.awaitSpan(t, name)
			want := request.Span(request.Value([]*float64{r.Queue, r.Prefill, r.Decode}[i]))
			start := span.StartTimestamp().AsTime()
			end := span.EndTimestamp().AsTime()
			if span.ParentSpanID() != root.SpanID() || (end.Sub(start)-want).Abs() > time.Microsecond {
				t.Errorf("%s lasts %v under %s, want %v under %s", name, end.Sub(start), span.ParentSpanID(), want, root.SpanID())
			}
			if previousEnd.Sub(start) > time.Microsecond || end.Sub(root.EndTimestamp().AsTime()) > time.Microsecond {
				t.Errorf("%s overlaps the phase before it or outlasts the request", name)
			}
			previousEnd = end
		}

		s.Await(func() error {
			metric, ok := c.latest()["gen_ai.server.time_to_first_token"]
			if ok {
				exemplars := metric.Histogram().DataPoints().At(0).Exemplars()
				ok = exemplars.Len() == 1 && exemplars.At(0).TraceID().String() == callerTrace && exemplars.At(0).DoubleValue() == *r.TTFT
			}
			return harness.Want(ok, "TTFT in OTLP has no exemplar of the request")
		})
		page := harness.Request{URL: s.WebURL + "/metrics", Header: http.Header{"Accept": {"application/openmetrics-text"}}}.OK(t)
		if !bytes.Contains(page.Body, []byte(`trace_id="`+callerTrace+`"`)) {
			t.Error("the scrape has no exemplar of the request")
		}
	})
}

func TestSamplingAndFailuresInSpans(t *testing.T) {
	overEachProtocol(t, func(t *testing.T, c *collector) {
		upstream := harness.StartUpstream(t, harness.ByModel(map[string]harness.Script{
			"": harness.Completion(3, 0), "failing": {harness.Text("x"), harness.Raw(`data: {"error":{"message":"out of memory"}}` + "\n\n")},
		}))
		s := c.serve(t, upstream.URL)
		harness.Chat{Header: http.Header{"Traceparent": {"00-" + callerTrace + "-" + callerSpan + "-00"}}}.To(s.URL).OK(t)
		harness.Chat{Model: "failing"}.To(s.URL).OK(t)
		s.Stop()

		failed := c.awaitSpan(t, "chat failing")
		if failed.Status().Code() != ptrace.StatusCodeError || failed.Attributes().AsRaw()["error.type"] == nil || !failed.ParentSpanID().IsEmpty() {
			t.Errorf("a failed request without a caller has the status %v and the attributes %v", failed.Status().Code(), failed.Attributes().AsRaw())
		}
		if slices.ContainsFunc(c.spans(), func(s ptrace.Span) bool { return s.TraceID().String() == callerTrace }) {
			t.Error("a trace that the caller did not sample was exported")
		}
	})
}
