package accuracy

import (
	"fmt"
	"math"
	"slices"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/request"
)

// Trial is the sidecar's record of a request, beside the engine's own figures.
type Trial struct {
	Kind   Kind
	Record request.Record
	Truth  harness.Truth
}

// Truths gives an engine's own figures for calls, by their ids.
type Truths func(calls map[string]Call) map[string]harness.Truth

// OfVLLM reads what a vLLM has written down.
func OfVLLM(v *harness.VLLM) Truths {
	return func(map[string]Call) map[string]harness.Truth { return v.Truths() }
}

// OfLlama reads llama.cpp's timings from the replies. Its queue is the rest of the client's wait.
func OfLlama(calls map[string]Call) map[string]harness.Truth {
	truths := map[string]harness.Truth{}
	for id, call := range calls {
		timings := call.Reply.Last("timings")
		prefill := timings.Get("prompt_ms").Float() / 1000
		truths[id] = harness.Truth{
			Queue: call.Reply.Events[0].At.Sub(call.Reply.Sent).Seconds() - prefill, Prefill: prefill,
			Decode: timings.Get("predicted_ms").Float() / 1000, OutputTokens: timings.Get("predicted_n").Int(),
		}
	}
	return truths
}

// Measure offers a load to a sidecar that has had no other, and checks that each record's phases add up.
func Measure(t harness.T, sidecar *harness.Sidecar, load Load, of Truths) (trials []Trial) {
	t.Helper()
	calls := load.Offer(t, sidecar.URL)
	records := sidecar.Records(load.Requests)
	truths := of(calls)
	for _, rec := range records {
		truth, ok := truths[rec.RequestID]
		if !ok || rec.PhaseSource == request.PhasesFromServer {
			t.Fatalf("the engine has no times for, or the server split, %+v", rec)
		}
		sum := request.Value(rec.Transit) + request.Value(rec.Queue) + request.Value(rec.Prefill) + request.Value(rec.Held)
		if rec.Prefill != nil && math.Abs(sum-*rec.TTFT) > 1e-6 {
			t.Errorf("phases add up to %v s of a TTFT of %v s", sum, *rec.TTFT)
		}
		trials = append(trials, Trial{calls[rec.RequestID].Kind, rec, truth})
	}
	return trials
}

// Score sums up errors as shares of the truth. A figure that is missing is off by 100%.
type Score struct {
	Requests, Unsplit int
	// Queue is the true median, and QueueExcess the median of the sidecar's less the truth, in seconds.
	Queue, QueueExcess  float64
	Prefill, PrefillP90 float64
	TPOT                float64
}

// ScoreOf scores the trials of some kinds.
func ScoreOf(trials []Trial, kinds ...Kind) (s Score) {
	var queues, excesses, prefills, tpots []float64
	for _, trial := range trials {
		if !slices.Contains(kinds, trial.Kind) {
			continue
		}
		rec, truth := trial.Record, trial.Truth
		s.Requests++
		if rec.Prefill == nil {
			s.Unsplit++
		}
		queues = append(queues, truth.Queue)
		excesses = append(excesses, request.Value(rec.Queue)-truth.Queue)
		prefills = append(prefills, math.Abs(request.Value(rec.Prefill)/truth.Prefill-1))
		tpots = append(tpots, math.Abs(request.Value(rec.TPOT)/truth.TPOT()-1))
	}
	s.Queue, s.QueueExcess = harness.Quantile(queues, 0.5), harness.Quantile(excesses, 0.5)
	s.Prefill = harness.Quantile(prefills, 0.5)
	s.PrefillP90 = harness.Quantile(prefills, 0.9)
	s.TPOT = harness.Quantile(tpots, 0.5)
	return s
}

// Bar is the most error that a Score may have.
type Bar struct{ Prefill, PrefillP90, TPOT float64 }

// Met says whether a score is within the bar.
func (b Bar) Met(s Score) bool {
	return s.Prefill <= b.Prefill && s.PrefillP90 <= b.PrefillP90 && s.TPOT <= b.TPOT
}

func (s Score) String() string {
	return fmt.Sprintf("%d requests, %d unsplit; prefill is off by %.1f%% (p90 %.0f%%), TPOT by %.2f%% and a queue of %.3f s by %+.3f s",
		s.Requests, s.Unsplit, 100*s.Prefill, 100*s.PrefillP90, 100*s.TPOT, s.Queue, s.QueueExcess)
}
