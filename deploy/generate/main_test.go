package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const chartDir = "../helm/tokenpace"

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func valuesFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "values.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestCommittedFilesMatchTheirSource(t *testing.T) {
	files, err := generate(chartDir, "")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range files {
		if readFile(t, filepath.Join("..", name)) != want {
			t.Errorf("deploy/%s is out of date: run `go run ./deploy/generate`", name)
		}
	}
}

func TestOverridesReachEveryRule(t *testing.T) {
	out := t.TempDir()
	values := valuesFile(t, `alerts: {selector: team="llm", fleetLabels: [cluster], drift: {ratio: 1.25}}`)
	if err := write(chartDir, values, out); err != nil {
		t.Fatal(err)
	}
	rules := readFile(t, filepath.Join(out, "prometheus/rules.yaml"))
	routing := readFile(t, filepath.Join(out, "alertmanager/alertmanager.yaml"))
	if !strings.Contains(rules, `(tokenpace_itl_drift_ratio{team="llm"}, "instance", "$1", "exported_instance", "(.+)")) > 1.25`) || !strings.Contains(routing, "[alertname, cluster, ") {
		t.Errorf("the overrides are missing from\n%s\n%s", rules, routing)
	}
	for _, stale := range []string{`(.+/)?tokenpace"`, "namespace"} {
		if strings.Contains(rules+routing, stale) {
			t.Errorf("the default %s is still there", stale)
		}
	}
}

func TestBadValuesAreNamedAndWriteNothing(t *testing.T) {
	for values, want := range map[string]string{
		"alerts: {drift: {ration: 2}}":            "alerts.drift.ration is not a setting",
		"alerts: {drift: 2}":                      "alerts.drift must be a map, not a number",
		"alerts: {drift: {ratio: high}}":          "alerts.drift.ratio must be a number, not text",
		"alerts: {drift: {for: }}":                "alerts.drift.for must be text, not empty",
		"alerts: {goodput: {fast: [{long: 1h}]}}": `no entry for key "factor"`,
		"drift: {ratio: 2}":                       "has no alerts section",
		"alerts: [":                               "values.yaml: yaml:",
	} {
		out := t.TempDir()
		if err := write(chartDir, valuesFile(t, values), out); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", values, err, want)
		}
		if written, _ := os.ReadDir(out); len(written) > 0 {
			t.Errorf("%s: wrote %v", values, written)
		}
	}
}
