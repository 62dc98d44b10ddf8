package e2e

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/eval/sim"
)

// alertsQuickValues cuts the waiting times to seconds. A rate over minutes is
// diluted in a run of seconds, so the limits on those are lowered too.
const alertsQuickValues = `
alerts:
  intervalSeconds: 1
  minRequestRate: 0.001
  minTokenRate: 0.1
  warmUp: 3s
  startUp: 3s
  drift: {for: 1s}
  contended: {for: 1s}
  saturated: {for: 1s}
  queue: {window: 4s, for: 1s}
  stalled: {for: 1s}
  week: {ratio: 1.05, minHours: 0, for: 0s}
  peers: {ratio: 1.05, for: 0s}
  goodput:
    fast: [{long: 2m, short: 1m, factor: 14, minMinutes: 0.05, for: 1s}]
    slow: [{long: 5m, short: 2m, factor: 2, minMinutes: 0.05, for: 1s}]
  errors: {for: 1s}
  truncated: {for: 1s}
  upstreamDown: {window: 5s, for: 1s}
  absent: {for: 1s}
  starved: {ratio: 0.001, for: 1s}
  measuring: {for: 1s}
  shedding: {for: 1s}
  notify: {groupWait: 1s, groupInterval: 1s}
`

// alertsFleet is real sidecars with one trouble each.
type alertsFleet struct {
	t       *testing.T
	clients sync.WaitGroup
	// engine is behind slowed. Its peer stays healthy.
	engine       *sim.Server
	slowed, peer *harness.Sidecar
	stuck        *harness.Sidecar
	webURLs      []string
}

func (f *alertsFleet) serve(upstream string, flags ...string) *harness.Sidecar {
	sidecar := harness.Serve(f.t, upstream, append(flags, "--verdict.window=3s")...)
	f.webURLs = append(f.webURLs, sidecar.WebURL)
	return sidecar
}

func (f *alertsFleet) simulate(slots int) (*sim.Server, *harness.Sidecar) {
	engine := sim.NewServer(sim.Config{Steps: sim.StepModel{Base: .02, PerStream: .0005}, Slots: slots})
	url := harness.StartUpstream(f.t, engine).URL
	f.t.Cleanup(engine.Close)
	return engine, f.serve(url, "--upstream.metrics-url", url+"/metrics")
}

// send has a client repeat a request until the test ends. Failures are what some of them are for.
func (f *alertsFleet) send(to *harness.Sidecar, model string, pause time.Duration) {
	request := harness.Chat{Model: model, MaxTokens: 25, Header: http.Header{
		"Traceparent": {"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"},
	}}.To(to.URL)
	f.clients.Go(func() {
		ctx, cancel := context.WithTimeout(f.t.Context(), 3*harness.Patience)
		defer cancel()
		for ctx.Err() == nil {
			_, _ = request.Do(ctx)
			time.Sleep(pause)
		}
	})
}

func alertsStartFleet(t *testing.T) *alertsFleet {
	const pause = 200 * time.Millisecond
	f := &alertsFleet{t: t, webURLs: []string{"http://" + harness.FreeAddr(t)}} // one sidecar is absent
	t.Cleanup(f.clients.Wait)

	f.engine, f.slowed = f.simulate(0)
	_, f.peer = f.simulate(0)
	for range 2 {
		f.send(f.slowed, "llama", 0)
		f.send(f.peer, "llama", 0)
	}

	_, crowded := f.simulate(1)
	f.clients.Go(func() {
		for i := 0; i < 40 && t.Context().Err() == nil; i++ {
			f.send(crowded, "crowded", 0)
			time.Sleep(500 * time.Millisecond)
		}
	})

	faulty := f.serve(harness.StartUpstream(t, harness.ByModel(map[string]harness.Script{
		"":          harness.Completion(10, time.Millisecond),
		"failing":   {harness.Refuse(http.StatusInternalServerError, "out of memory")},
		"truncated": {harness.Tokens(3, time.Millisecond)},
		"oversized": {harness.Text(strings.Repeat("x", 128*harness.KiB)), harness.Finish()},
	})).URL, "--limits.event-size=64KiB")
	for _, model := range []string{"failing", "truncated", "oversized"} {
		f.send(faulty, model, pause)
	}

	f.send(f.serve("http://"+harness.FreeAddr(t)), "unreachable", pause)

	// One stream hangs, and holds the only place, so that the next requests are shed.
	hanging := harness.StartUpstream(t, harness.ByModel(map[string]harness.Script{
		"": harness.Completion(10, time.Millisecond), "hanging": {harness.Tokens(3, time.Millisecond), harness.Hold(nil)},
	}))
	f.stuck = f.serve(hanging.URL, "--limits.in-flight=1")
	harness.Chat{Model: "hanging"}.To(f.stuck.URL).Begin(t, 3)
	f.send(f.stuck, "shed", pause)
	return f
}

func alertsInstance(sidecar *harness.Sidecar) string {
	return strings.TrimPrefix(sidecar.WebURL, "http://")
}

func (m *alertsManager) find(name, instance, status string) (alertsAlert, error) {
	for _, notification := range slices.Backward(m.notifications()) {
		for _, alert := range notification.Alerts {
			if alert.Labels["alertname"] == name && alert.Labels["instance"] == instance {
				return alert, harness.Want(alert.Status == status, "%s on %s is %s", name, instance, alert.Status)
			}
		}
	}
	return alertsAlert{}, fmt.Errorf("the webhook has not had %s on %s", name, instance)
}

// One fleet serves the alerts and the dashboards, since its baselines take a while to learn.
func TestMonitoringOfARealFleet(t *testing.T) {
	generated := alertsGenerate(t, alertsQuickValues)
	rules := filepath.Join(generated, "prometheus/rules.yaml")
	manager := alertsStartManager(t, generated)
	fleet := alertsStartFleet(t)
	// The interval is also a scrape's timeout, which a busy machine must be able to meet.
	scrape := strings.Replace(harness.ScrapeConfig(fleet.webURLs...), "scrape_interval: 250ms", "scrape_interval: 1s", 1)
	prometheus := harness.StartPrometheus(t,
		scrape+fmt.Sprintf("rule_files: [%q]\nalerting: {alertmanagers: [{static_configs: [{targets: [%q]}]}]}\n", rules, manager.addr),
		"--enable-feature=exemplar-storage", "--rules.alert.resend-delay=1s")
	native := dashboardsStartNativePrometheus(t, scrape)
	slowed := alertsInstance(fleet.slowed)

	prometheus.AwaitQuery(`up{instance="` + alertsInstance(fleet.stuck) + `"} == 1`)
	fleet.stuck.Signal(syscall.SIGSTOP)
	time.Sleep(2 * time.Second)
	fleet.stuck.Signal(syscall.SIGCONT)
	prometheus.AwaitQuery(`sum(tokenpace_capacity_state{gen_ai_request_model="llama", state="healthy"}) == 2`)

	t.Run("a slowdown reaches the webhook and resolves", func(t *testing.T) {
		await := func(status string) (alert alertsAlert) {
			harness.Eventually(t, func() (err error) {
				if alert, err = manager.find("TokenpaceContended", slowed, status); err != nil {
					evidence := gjson.GetBytes(harness.Get(t, fleet.slowed.WebURL+"/api/v1/status"), "@dig:evidence")
					return fmt.Errorf("%w; the sidecar says %s", err, evidence)
				}
				return nil
			})
			return alert
		}
		if _, err := manager.find("TokenpaceContended", slowed, "firing"); err == nil {
			t.Fatal("it fired before the slowdown")
		}
		start := time.Now()
		fleet.engine.SetSlowdown(3)
		summary := await("firing").Annotations["summary"]
		t.Logf("after %v: %s", time.Since(start).Round(time.Second), summary)
		if !regexp.MustCompile(`is contended, at [123]\.\d\d times`).MatchString(summary) {
			t.Errorf("the summary is %q", summary)
		}
		fleet.engine.SetSlowdown(1)
		await("resolved")
		if _, err := manager.find("TokenpaceContended", alertsInstance(fleet.peer), "resolved"); !strings.Contains(fmt.Sprint(err), "has not had") {
			t.Error("it also fired for the healthy peer")
		}
	})

	t.Run("every rule gives data", func(t *testing.T) {
		harness.Eventually(t, func() error {
			var silent []string
			loaded := gjson.GetBytes(harness.Get(t, prometheus.URL+"/api/v1/rules"), "data.groups.#.rules|@flatten").Array()
			for _, rule := range loaded {
				name := rule.Get("name").Str
				series := name
				if rule.Get("type").Str == "alerting" {
					series = fmt.Sprintf(`ALERTS{alertname=%q, alertstate="firing"}`, name)
				}
				if rule.Get("health").Str != "ok" || len(prometheus.Query("count_over_time("+series+"[10m])")) == 0 {
					silent = append(silent, name+rule.Get("lastError").Str)
				}
			}
			return harness.Want(len(loaded) > 0 && len(silent) == 0, "of %d rules, these gave nothing: %v", len(loaded), silent)
		})
		for _, notification := range manager.notifications() {
			for _, alert := range notification.Alerts {
				if summary := alert.Annotations["summary"]; regexp.MustCompile(`error expanding|%!|NaN|no value`).MatchString(summary) {
					t.Errorf("a broken summary: %s", summary)
				}
			}
		}
	})

	t.Run("every panel gives data from classic buckets", func(t *testing.T) {
		dashboardsCheck(t, prometheus, slowed)
	})
	t.Run("every panel gives data from native buckets", func(t *testing.T) {
		if classic := native.Query("tokenpace_inter_token_latency_seconds_bucket"); len(classic) > 0 {
			t.Fatal("this Prometheus keeps classic buckets")
		}
		dashboardsCheck(t, native, slowed)
	})
}
