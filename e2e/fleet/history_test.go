package fleet_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/sim"
)

const hour, minute, second = time.Hour, time.Minute, time.Second

// without leaves out the scrapes of a time.
func without(all scrapes, from, to time.Duration) scrapes {
	return func(yield func(time.Duration, sim.Counters) bool) {
		for at, counters := range all {
			if (at < from || at > to) && !yield(at, counters) {
				return
			}
		}
	}
}

func always(slowdown float64) func(time.Duration) float64 {
	return func(time.Duration) float64 { return slowdown }
}

func TestHistory(t *testing.T) {
	t.Parallel()
	const length = 6 * hour
	// The limit is a fifth of what one piece would hold.
	store := startStore(t, "--query.max-samples=30000")
	start := time.Now().Add(-length).Truncate(second)
	whole := func(every time.Duration, seed uint64) scrapes {
		return lives(life{to: length, every: every, seed: seed})
	}
	fill(t, store, start, length,
		replica{instance: "every-5s", blocks: "25000", scrapes: whole(5*second, 1)},
		replica{instance: "every-minute", blocks: "25000", scrapes: whole(minute, 2)},
		replica{instance: "native", blocks: "25000", native: true, scrapes: whole(30*second, 3)},
		replica{instance: "gaps", blocks: "25000", scrapes: without(without(whole(15*second, 4), hour, hour+minute), 2*hour, 3*hour)},
		replica{instance: "restarts", blocks: "25000", scrapes: lives(
			life{to: 2 * hour, every: 30 * second, seed: 5}, life{from: 2 * hour, to: 2*hour + minute, every: 30 * second, seed: 6},
			life{from: 2*hour + 4*minute, to: length, every: 30 * second, seed: 7})},
		replica{instance: "leaves", blocks: "25000", scrapes: lives(life{to: 3 * hour, every: 30 * second, seed: 8})},
		replica{instance: "comes", blocks: "25000", scrapes: lives(life{from: 3 * hour, to: length, every: 30 * second, seed: 9})},
		replica{instance: "smaller-gpu", blocks: "9000", scrapes: lives(life{to: length, every: 30 * second, rate: sim.Steady(1), slowdown: always(1.5), seed: 10})},
		replica{instance: "older-gpu", blocks: "25000", labels: "gpu_type=a100", scrapes: lives(life{to: length, every: 30 * second, rate: sim.Steady(1), slowdown: always(1.5), seed: 11})},

		replica{instance: "slowed", blocks: "25000", labels: "pool=bad", native: true,
			scrapes: lives(life{to: length, every: 30 * second, slowdown: sim.During(4*hour, 4*hour+30*minute, 1.4, 1), seed: 12})},
		replica{instance: "overloaded", blocks: "25000", labels: "pool=bad",
			scrapes: lives(life{to: length, every: minute, rate: sim.During(2*hour, 2*hour+10*minute, 4, 0.8), seed: 13})},
		replica{instance: "born-slow", blocks: "25000", scrapes: lives(life{from: 4 * hour, to: length, every: 30 * second, slowdown: always(1.4), seed: 14})},
	)

	// This comes first, since replicas whose series have stopped for a minute are dropped.
	t.Run("watch starts from the recent past", func(t *testing.T) {
		w := harness.Watch(t, "--prometheus", store.URL)
		w.AwaitSum(1, "tokenpace_capacity_cause", "instance=born-slow", "cause=slower_than_peers")
		m := w.Scrape()
		ratio := m.Sum("tokenpace_peer_ratio", "instance=born-slow")
		healthy := m.Sum("tokenpace_capacity_state", "state=healthy")
		instances := m.Select("tokenpace_capacity_state").LabelValues("instance")
		if ratio < 1.3 || ratio > 1.5 || healthy != 10 || slices.Contains(instances, "leaves") || len(m.Select("tokenpace_baseline_info").LabelValues("baseline_id")) != 3 {
			t.Errorf("a peer ratio of %v, and %v healthy among %v: %+v", ratio, healthy, instances, w.Status().Models)
		}
	})

	t.Run("report finds the three faults and nothing else", func(t *testing.T) {
		report := harness.Audit(t, "--prometheus", store.URL, "--since", "7h")
		want := map[string]struct {
			cause    string
			from, to time.Duration
		}{
			"slowed": {"slow_decode", 4 * hour, 4*hour + 30*minute}, "overloaded": {"own_queue", 2 * hour, 2*hour + 17*minute}, "born-slow": {"slower_than_peers", 4 * hour, length},
		}
		for _, e := range report.Episodes {
			w := want[e.Instance]
			from := e.From.Sub(start)
			to := e.To.Sub(start)
			delete(want, e.Instance)
			if e.Cause != w.cause || (from-w.from).Abs() > 5*minute || (to-w.to).Abs() > 5*minute || e.Ongoing != (w.to == length) {
				t.Errorf("%s: %s from %v to %v, want %+v", e.Instance, e.Cause, from, to, w)
			}
			if e.State == "contended" && (e.SlowdownRatio < 1.3 || e.SlowdownRatio > 1.5) {
				t.Errorf("%s: a slowdown of %v, want 1.4", e.Instance, e.SlowdownRatio)
			}
		}
		if len(want) > 0 {
			t.Errorf("not found: %v", want)
		}
	})

	t.Run("a selector narrows it, behind a gateway that wants a token and throttles", func(t *testing.T) {
		target, _ := url.Parse(store.URL)
		var calls atomic.Int64
		forward := httputil.NewSingleHostReverseProxy(target)
		gateway := httptest.NewServer(http.StripPrefix("/prometheus", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Header.Get("Authorization") != "Bearer sesame" || r.Header.Get("X-Scope-OrgID") != "team":
				http.Error(w, "no org id", http.StatusUnauthorized)
			case calls.Add(1) == 2:
				http.Error(w, "too many outstanding requests", http.StatusTooManyRequests)
			default:
				forward.ServeHTTP(w, r)
			}
		})))
		defer gateway.Close()
		settings := harness.WriteFile(t, "http.yml", "authorization: {credentials: sesame}\nhttp_headers: {X-Scope-OrgID: {values: [team]}}\n")
		page := filepath.Join(t.TempDir(), "report.html")
		output, code := harness.Run(t, harness.Command{Name: harness.Binary(t), Args: []string{
			"report", "--prometheus", gateway.URL + "/prometheus", "--since", "7h", "--http.config.file", settings,
			"--selector", `{pool="bad",model_name="llama"}`, "--html", page,
		}})
		html, _ := os.ReadFile(page)
		for _, text := range []string{output, string(html)} {
			if code != 0 || !strings.Contains(text, "overloaded") || !strings.Contains(text, fmt.Sprintf("arries %d streams", slots)) || strings.Contains(text, "born-slow") {
				t.Errorf("exit code %d:\n%.3000s", code, text)
			}
		}
	})

	t.Run("finding nothing names what was looked for", func(t *testing.T) {
		output, code := harness.Run(t, harness.Command{Name: harness.Binary(t), Args: []string{"report", "--prometheus", store.URL, "--since", "7h", "--selector", `job="other"`}})
		if code != 1 || !strings.Contains(output, "vllm:num_requests_running") || !strings.Contains(output, "sglang:num_running_reqs") {
			t.Errorf("exit code %d: %s", code, output)
		}
	})
}
