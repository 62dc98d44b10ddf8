package main

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/tokenpace/tokenpace/exporter"
)

type rule struct {
	Alert, Record, Expr string
	Labels, Annotations map[string]string
}

func readYAML(t *testing.T, path string, into any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(readFile(t, path)), into); err != nil {
		t.Fatalf("%s: %v", path, err)
	}
}

func shippedRules(t *testing.T) (all, alerts []rule) {
	t.Helper()
	var file struct{ Groups []struct{ Rules []rule } }
	readYAML(t, "../prometheus/rules.yaml", &file)
	for _, group := range file.Groups {
		all = append(all, group.Rules...)
	}
	alerts = slices.DeleteFunc(slices.Clone(all), func(r rule) bool { return r.Alert == "" })
	if len(alerts) == 0 {
		t.Fatal("no alerts")
	}
	return all, alerts
}

func TestRulesReadOnlyMetricsOfTheMinimalProfile(t *testing.T) {
	known := map[string]bool{}
	for _, metric := range exporter.Catalogue() {
		known[metric.Name] = metric.InMinimalProfile()
	}
	// A name with a colon is a recording rule's.
	name := regexp.MustCompile(`[\w:]*(tokenpace|gen_ai_server)_[\w:]+`)
	rules, _ := shippedRules(t)
	for _, r := range rules {
		for _, metric := range name.FindAllString(r.Expr+" "+r.Annotations["summary"], -1) {
			if !known[metric] {
				t.Errorf("%s%s reads %s, which is neither in the minimal profile nor recorded above it", r.Alert, r.Record, metric)
			}
		}
		known[r.Record] = true
	}
}

func TestAlertsCarryWhatAnOperatorNeeds(t *testing.T) {
	runbook := readFile(t, "../../docs/alerts.md")
	_, alerts := shippedRules(t)
	for _, r := range alerts {
		severity := "warning"
		if r.Alert == "TokenpaceGoodputBurnFast" || r.Alert == "TokenpaceEngineStalled" {
			severity = "critical"
		}
		if r.Labels["severity"] != severity {
			t.Errorf("%s has severity %q, want %s", r.Alert, r.Labels["severity"], severity)
		}
		if !regexp.MustCompile(`\$value|for \d`).MatchString(r.Annotations["summary"]) || r.Annotations["description"] == "" {
			t.Errorf("%s needs a summary with a number, and a description", r.Alert)
		}
		if !strings.HasSuffix(r.Annotations["runbook_url"], "/docs/alerts.md#"+strings.ToLower(r.Alert)) {
			t.Errorf("%s links to %q", r.Alert, r.Annotations["runbook_url"])
		}
		_, section, _ := strings.Cut(runbook, "\n### "+r.Alert+"\n")
		section, _, _ = strings.Cut(section, "\n#")
		if !strings.Contains(section, "**Check**") || !strings.Contains(section, "**Do**") {
			t.Errorf("docs/alerts.md does not say what to check and what to do for %s", r.Alert)
		}
	}
}

// The end-to-end tests run these cases through promtool.
func TestEveryAlertHasAFiringAndAQuietCase(t *testing.T) {
	paths, _ := filepath.Glob("../prometheus/tests/*.yaml")
	firing, quiet := map[string]bool{}, map[string]bool{}
	for _, path := range paths {
		var file struct {
			Tests []struct {
				Checks []struct {
					Alertname string
					Expected  []struct {
						Labels map[string]string `yaml:"exp_labels"`
					} `yaml:"exp_alerts"`
				} `yaml:"alert_rule_test"`
			}
		}
		readYAML(t, path, &file)
		for _, test := range file.Tests {
			for _, check := range test.Checks {
				quiet[check.Alertname] = quiet[check.Alertname] || len(check.Expected) == 0
				for _, alert := range check.Expected {
					firing[check.Alertname+alert.Labels["window"]] = true
				}
			}
		}
	}
	_, alerts := shippedRules(t)
	for _, r := range alerts {
		if tier := r.Alert + r.Labels["window"]; !firing[tier] || !quiet[r.Alert] {
			t.Errorf("%s: firing case %v, quiet case %v", tier, firing[tier], quiet[r.Alert])
		}
	}
}
