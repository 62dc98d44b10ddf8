package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

func TestAlertRulesPassPromtool(t *testing.T) {
	t.Parallel()
	deployOutput(t, harness.Command{Name: "promtool", Args: []string{"check", "rules", "--lint-fatal", deployPath("prometheus/rules.yaml")}})
	cases, _ := filepath.Glob(deployPath("prometheus/tests/*.yaml"))
	if len(cases) == 0 {
		t.Fatal("no cases")
	}
	for _, path := range cases {
		// Not through the harness: on a busy machine, a case of days outlasts its patience.
		if output, err := exec.CommandContext(t.Context(), "promtool", "test", "rules", path).CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, output)
		}
	}
}

// alertsGenerate renders the rules and the routing with overrides, as a user would, and returns their directory.
func alertsGenerate(t *testing.T, values string) string {
	out := t.TempDir()
	deployOutput(t, harness.Command{Name: "go", Dir: harness.Root(), Args: []string{
		"run", "./deploy/generate", "-values", harness.WriteFile(t, "values.yaml", values), "-out", out,
	}})
	return out
}

func TestAlertOnHavingNoSidecarIsOptional(t *testing.T) {
	t.Parallel()
	rules := filepath.Join(alertsGenerate(t, "alerts: {absent: {neverZero: true}}"), "prometheus/rules.yaml")
	deployOutput(t, harness.Command{Name: "promtool", Args: []string{"test", "rules", harness.WriteFile(t, "cases.yaml", `
rule_files: [`+rules+`]
tests:
  - interval: 1m
    input_series: [{series: 'tokenpace_build_info{job="tokenpace", instance="a"}', values: 1x19 stale}]
    promql_expr_test:
      - {expr: ALERTS, eval_time: 19m, exp_samples: []}
      - {expr: 'sum by (alertname) (ALERTS{alertstate="firing"})', eval_time: 31m, exp_samples: [{labels: '{alertname="TokenpaceSidecarAbsent"}', value: 1}]}
`)}})
}

type alertsAlert struct {
	Status      string            `json:"status,omitempty"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type alertsNotification struct {
	Receiver string
	Alerts   []alertsAlert
}

// alertsManager is a real Alertmanager whose receivers are a local webhook.
type alertsManager struct {
	addr string

	mu       sync.Mutex
	received []alertsNotification
}

func alertsStartManager(t *testing.T, generated string) *alertsManager {
	m := &alertsManager{addr: harness.FreeAddr(t)}
	hook := harness.StartUpstream(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var notification alertsNotification
		if err := json.NewDecoder(r.Body).Decode(&notification); err != nil {
			t.Errorf("the webhook got %v", err)
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		m.received = append(m.received, notification)
	}))
	config := strings.ReplaceAll(deployRead(t, filepath.Join(generated, "alertmanager/alertmanager.yaml")),
		"  - name: ", "  - webhook_configs: [{url: '"+hook.URL+"'}]\n    name: ")
	program := "alertmanager"
	if _, err := exec.LookPath(program); err != nil {
		program = "prometheus-alertmanager" // Debian's name
	}
	harness.Start(t, harness.Command{Name: program, Args: []string{
		"--config.file", harness.WriteFile(t, "alertmanager.yaml", config), "--storage.path", t.TempDir(),
		"--web.listen-address", m.addr, "--cluster.listen-address=",
	}}).AwaitOK("http://" + m.addr + "/-/ready")
	return m
}

func (m *alertsManager) notifications() []alertsNotification {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.received)
}

func TestFortyPodsAreOnePage(t *testing.T) {
	t.Parallel()
	manager := alertsStartManager(t, alertsGenerate(t, "alerts: {notify: {groupWait: 3s}}"))
	var alerts []alertsAlert
	add := func(name, severity, model, instance string) {
		labels := map[string]string{"alertname": "Tokenpace" + name, "severity": severity, "job": "tokenpace", "namespace": "llm"}
		for label, value := range map[string]string{"gen_ai_request_model": model, "instance": instance} {
			if value != "" {
				labels[label] = value
			}
		}
		alerts = append(alerts, alertsAlert{Labels: labels})
	}
	for pod := range 40 {
		for _, name := range []string{"Contended", "ITLDrift", "QueueGrowing"} {
			add(name, "warning", "llama", fmt.Sprint("pod-", pod))
		}
	}
	add("GoodputBurnFast", "critical", "llama", "")
	add("GoodputBurnSlow", "warning", "llama", "")
	add("SidecarStarved", "warning", "", "starved")
	add("Contended", "warning", "llama", "starved")
	add("ITLDrift", "warning", "llama", "busy")
	add("GoodputBurnSlow", "warning", "qwen", "")
	add("Failing", "warning", "qwen", "refusing")
	add("QueueGrowing", "warning", "qwen", "refusing")
	harness.Request{
		URL: "http://" + manager.addr + "/api/v2/alerts", Body: alerts, Header: http.Header{"Content-Type": {"application/json"}},
	}.OK(t)

	want := []string{
		"tokenpace-page: 1 TokenpaceGoodputBurnFast llama",
		"tokenpace-ticket: 1 TokenpaceFailing qwen",
		"tokenpace-ticket: 1 TokenpaceGoodputBurnSlow qwen",
		"tokenpace-ticket: 1 TokenpaceITLDrift llama",
		"tokenpace-ticket: 1 TokenpaceSidecarStarved ",
		"tokenpace-ticket: 40 TokenpaceContended llama",
	}
	harness.Eventually(t, func() error {
		var got []string
		for _, n := range manager.notifications() {
			labels := n.Alerts[0].Labels
			got = append(got, fmt.Sprintf("%s: %d %s %s", n.Receiver, len(n.Alerts), labels["alertname"], labels["gen_ai_request_model"]))
		}
		slices.Sort(got)
		return harness.Want(slices.Equal(got, want), "got %q, want %q", got, want)
	})
}
