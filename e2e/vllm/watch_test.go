package vllm_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/e2e/testmodel"
)

// The traffic goes straight to vLLM. One watch scrapes it, another follows a Prometheus that does, and report reads that history.
func TestWatchAndHistory(t *testing.T) {
	const window = 4 * time.Second
	v := servers.Take(t, harness.Synchronous)
	instance := strings.TrimPrefix(v.URL, "http://")
	prometheus := harness.StartPrometheus(t, fmt.Sprintf("scrape_configs: [{job_name: vllm, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", instance))
	direct := harness.Watch(t, v.URL+"/metrics", "--interval", "1s", "--verdict.window", window.String())
	following := harness.Watch(t, "--prometheus", prometheus.URL, "--interval", "1s", "--verdict.window", window.String())
	prometheus.AwaitQuery("up == 1")

	clients := func(n int) (stop func()) {
		return harness.Clients(t, n, func(random *rand.Rand) harness.Request {
			return harness.Chat{Prompt: testmodel.Prompt(30+random.IntN(60), random.Uint64()), MaxTokens: 40 + random.IntN(60)}.To(v.URL)
		})
	}
	await := func(state, cause string) {
		t.Helper()
		for _, w := range []*harness.Sidecar{direct, following} {
			harness.Within(t, 15*window, func() error {
				models := w.Status().Models
				return harness.Want(len(models) == 1 && models[0].Instance == instance && models[0].Model == harness.ModelName &&
					models[0].State == state && models[0].Cause == cause, "want %s %s, not %+v", state, cause, models)
			})
		}
	}

	for _, more := range []int{2, 2, 4, 4} {
		clients(more)
		time.Sleep(2 * window)
	}
	await("healthy", "")
	if status := direct.Status(); len(status.Episodes) > 0 || status.Models[0].Capacity > 0 {
		t.Errorf("as the load rose within the slots: %+v", status)
	}

	stop := clients(2*harness.VLLMSlots - 12)
	await("saturated", "own_queue")
	time.Sleep(2 * window)
	if m := direct.Status().Models[0]; math.Abs(m.Capacity/harness.VLLMSlots-1) > 0.15 || math.Abs(m.Utilization-2) > 0.35 {
		t.Errorf("with twice as many clients as its %d slots: %+v", harness.VLLMSlots, m)
	}
	stop()
	await("healthy", "")
	time.Sleep(2 * window)

	v.SetSteps(harness.Steps{Slowdown: 1.3})
	await("contended", "slow_decode")
	time.Sleep(2 * window)
	v.SetSteps(harness.Steps{})
	await("healthy", "")
	time.Sleep(window / 2)

	episodes := func(status harness.Status) harness.Status {
		slices.SortFunc(status.Episodes, func(a, b harness.Episode) int { return a.From.Compare(b.From) })
		return status
	}
	live := episodes(direct.Status()).Episodes
	for name, status := range map[string]harness.Status{
		"watch": direct.Status(), "watch --prometheus": following.Status(),
		"report": harness.Audit(t, "--prometheus", prometheus.URL, "--since", "1h", "--verdict.window", window.String()),
	} {
		got := episodes(status).Episodes
		t.Logf("%s: %+v", name, status)
		if len(got) != 2 || len(live) != 2 || got[0].Cause != "own_queue" || got[1].Cause != "slow_decode" || math.Abs(got[1].SlowdownRatio-1.3) > 0.08 {
			t.Errorf("%s: want the overload and a slowdown of 1.3", name)
			continue
		}
		for i, e := range got {
			if e.Instance != instance || e.Ongoing || e.From.Sub(live[i].From).Abs() > window || e.To.Sub(live[i].To).Abs() > window {
				t.Errorf("%s: %+v, where watch has %+v", name, e, live[i])
			}
		}
	}
}
