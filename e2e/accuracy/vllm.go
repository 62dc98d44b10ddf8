package accuracy

import "github.com/tokenpace/tokenpace/e2e/harness"

// VLLMRun is a load on vLLM at some step time.
type VLLMRun struct {
	Name  string
	Steps harness.Steps
	Load  Load
}

// VLLMRuns each take half a minute or less. With their streams, the steps take about 33 and 10 ms.
func VLLMRuns() []VLLMRun {
	return []VLLMRun{
		{"33 ms steps", harness.Steps{}, Load{Requests: 90, PerSecond: 3, Kinds: Kinds()}},
		{"10 ms steps", harness.Steps{Base: 0.008}, Load{Requests: 120, PerSecond: 5, Kinds: Kinds()}},
		{"overloaded", harness.Steps{}, Load{Requests: 90, PerSecond: 10, Kinds: Kinds()}},
		{"nothing but tool calls", harness.Steps{}, Load{Requests: 90, PerSecond: 3, Kinds: []Kind{ToolCall}}},
	}
}

// VLLMBar holds for each kind of reply in each run.
func VLLMBar() Bar { return Bar{Prefill: 0.05, PrefillP90: 0.35, TPOT: 0.01} }

// Measure runs the load through a new sidecar, which it also returns.
func (r VLLMRun) Measure(t harness.T, v *harness.VLLM) ([]Trial, *harness.Sidecar) {
	t.Helper()
	v.SetSteps(r.Steps)
	sidecar := harness.Serve(t, v.URL)
	return Measure(t, sidecar, r.Load, OfVLLM(v)), sidecar
}
