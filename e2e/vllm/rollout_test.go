package vllm_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func TestTheGateFailsAnUpgradeThatIsSlowerUnderLighterLoad(t *testing.T) {
	v := servers.Take(t, harness.Asynchronous)
	logs := map[string]string{}
	run := func(version string, slowdown float64, loads ...int) {
		v.SetSteps(harness.Steps{Slowdown: slowdown})
		logs[version] = filepath.Join(t.TempDir(), "requests.jsonl")
		s := harness.Serve(t, v.URL, "--baseline.id", version, "--request-log", logs[version])
		for _, clients := range loads {
			stop := harness.Clients(t, clients, func(random *rand.Rand) harness.Request { return shortChat(random).To(s.URL) })
			time.Sleep(8 * time.Second)
			stop()
		}
		s.Stop()
	}
	run("old", 1, 4, 8, 14)
	run("again", 1, 4, 3)
	run("slower", 1.3, 4, 3)
	for version, want := range map[string]struct {
		ratio float64
		code  int
	}{"again": {1, 0}, "slower": {1.3, 3}} {
		output, code := harness.Run(t, harness.Command{Name: harness.Binary(t), Args: []string{
			"report", logs["old"], logs[version], "--by", "baseline_id", "--fail-above", "1.1", "--json",
		}})
		found := gjson.Get(output, "comparisons.0")
		t.Logf("%s: %s", version, found.Get("[slowdown_ratio,slowdown_interval,tpot_seconds.ratio]"))
		if code != want.code || math.Abs(found.Get("slowdown_ratio").Float()-want.ratio) > 0.07 {
			t.Errorf("%s: exit code %d, and %s", version, code, found)
		}
	}
}

func TestASidecarThatRestartsWithItsStateHoldsTheEngineToItsPast(t *testing.T) {
	const window = 4 * time.Second
	v, dir := servers.Take(t, harness.Asynchronous), t.TempDir()
	serve := func(state verdict.State, cause verdict.Cause) {
		s := harness.Serve(t, v.URL, "--verdict.window", fmt.Sprint(window), "--state-dir", dir)
		stop := harness.Clients(t, 6, func(random *rand.Rand) harness.Request { return shortChat(random).To(s.URL) })
		s.AwaitVerdict(state, cause)
		staysIn(t, s, 2*window, state)
		stop()
		s.Stop()
	}
	serve(verdict.Healthy, "")
	v.SetSteps(harness.Steps{Slowdown: 1.4})
	serve(verdict.Contended, verdict.SinceRestart)
	v.SetSteps(harness.Steps{})
	serve(verdict.Healthy, "")
}
