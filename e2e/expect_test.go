package e2e

import (
	"math"
	"testing"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/request"
)

// wantOutcomes waits for the requests to be accounted for: one record and one
// count each, in any order, and none left in flight.
func wantOutcomes(t *testing.T, s *harness.Sidecar, outcomes ...request.Outcome) []request.Record {
	t.Helper()
	want, got := map[request.Outcome]int{}, map[request.Outcome]int{}
	records := s.Records(len(outcomes))
	for i, outcome := range outcomes {
		want[outcome]++
		got[records[i].Outcome]++
	}
	for _, outcome := range request.Outcomes() {
		if got[outcome] != want[outcome] {
			t.Fatalf("the log's outcomes are %v, want %v", got, want)
		}
		s.AwaitSum(float64(want[outcome]), "tokenpace_requests_total", "outcome="+string(outcome))
	}
	s.AwaitSum(0, "tokenpace_active_requests")
	return records
}

// wantUsage checks that a record has the server's own counts.
func wantUsage(t *testing.T, r request.Record, input, output int64) {
	t.Helper()
	if input == 0 || output == 0 {
		t.Fatalf("the server reported %d tokens in and %d out", input, output)
	}
	if in, out := request.Value(r.InputTokens), request.Value(r.OutputTokens); in != input || out != output || r.TokenSource != request.TokensFromUsage {
		t.Errorf("%d tokens in and %d out from %q; the server says %d and %d", in, out, r.TokenSource, input, output)
	}
}

// wantSeconds checks a field of a record.
func wantSeconds(t *testing.T, name string, got *float64, want, tolerance float64) {
	t.Helper()
	if got == nil {
		t.Errorf("%s is missing, want %v", name, want)
	} else if math.Abs(*got-want) > tolerance {
		t.Errorf("%s is %v, want %v ± %v", name, *got, want, tolerance)
	}
}

// wantServerPhases checks that the split is the server's and adds up. A server's
// prefill may end a moment after its first token has left, and is then cut to fit.
func wantServerPhases(t *testing.T, r request.Record, prefill float64) {
	t.Helper()
	if r.PhaseSource != request.PhasesFromServer {
		t.Errorf("phase_source is %q, want server", r.PhaseSource)
	}
	others := request.Value(r.Transit) + request.Value(r.ModelLoad) + request.Value(r.Held)
	wantSeconds(t, "ttft_seconds", r.TTFT, others+request.Value(r.Queue)+request.Value(r.Prefill), 1e-5)
	wantSeconds(t, "prefill_seconds", r.Prefill, min(prefill, request.Value(r.TTFT)-others), 1e-3)
}

// nextRecord returns a function that waits for one more line of the request log.
func nextRecord(s *harness.Sidecar) func() request.Record {
	seen := 0
	return func() request.Record {
		seen++
		return s.Records(seen)[seen-1]
	}
}

// userMessage is the messages field of a chat.
func userMessage(prompt string) []map[string]string {
	return []map[string]string{{"role": "user", "content": prompt}}
}
