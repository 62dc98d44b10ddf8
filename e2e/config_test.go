package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

const (
	reloadGauge = "tokenpace_config_reload_successful"
	// misspeltConfig has a wrong key in line 3.
	misspeltConfig = "models:\n  tiny:\n    stall_treshold: 2s\n"
)

// swapConfig changes the file as Kubernetes does for a ConfigMap: by pointing a link elsewhere.
func swapConfig(t *testing.T, link, content string) {
	t.Helper()
	harness.Check(t, os.Symlink(harness.WriteFile(t, "config.yaml", content), link+".new"))
	harness.Check(t, os.Rename(link+".new", link))
}

// applyConfig waits until content is in force. Going by way of a bad file makes the moment visible.
func applyConfig(t *testing.T, s *harness.Sidecar, link, content string) {
	t.Helper()
	swapConfig(t, link, misspeltConfig)
	s.AwaitSum(0, reloadGauge)
	swapConfig(t, link, content)
	s.AwaitSum(1, reloadGauge)
}

func wantLineAndKey(t *testing.T, output string) {
	t.Helper()
	if !strings.Contains(output, "stall_treshold") || !strings.Contains(output, "line 3") && !strings.Contains(output, ":3:") {
		t.Errorf("the line and the key are not named in\n%s", output)
	}
}

func TestConfigChangesObjectivesWithoutARestart(t *testing.T) {
	t.Parallel()
	upstream := harness.StartUpstream(t, harness.Script{harness.Sleep(20 * time.Millisecond), harness.Tokens(10, time.Millisecond), harness.Finish()})
	const lenient = "slo: {ttft: 1m, tpot: 1m}\n"
	path := harness.WriteFile(t, "config.yaml", lenient+"models:\n  strict:\n    slo: {ttft: 1ms}\n")
	s := harness.Serve(t, upstream.URL, "--config", path)
	// A request whose timing was disturbed is not judged, so this asks until one is.
	isGood := func(model string) bool {
		count := func(name string) float64 { return s.Scrape().Sum(name, modelLabel+"="+model) }
		judged := count("tokenpace_slo_requests_total")
		good := count("tokenpace_slo_good_requests_total")
		s.Await(func() error {
			ended := count("tokenpace_requests_total")
			harness.Chat{Model: model}.To(s.URL).OK(t)
			s.AwaitSum(ended+1, "tokenpace_requests_total", modelLabel+"="+model)
			return harness.Want(count("tokenpace_slo_requests_total") > judged, "no request to %s was judged", model)
		})
		return count("tokenpace_slo_good_requests_total") > good
	}
	if isGood("strict") || !isGood("tiny") {
		t.Fatal("the objectives at the start are not the file's")
	}

	harness.Check(t, os.WriteFile(path, []byte(misspeltConfig), 0o644))
	s.AwaitSum(0, reloadGauge)
	s.AwaitOutput("stall_treshold")
	wantLineAndKey(t, s.Output())
	if isGood("strict") || !isGood("tiny") {
		t.Fatal("a bad file replaced the running configuration")
	}

	harness.Check(t, os.WriteFile(path, []byte(lenient), 0o644))
	s.AwaitSum(1, reloadGauge)
	if !isGood("strict") {
		t.Fatal("the mended file is not in force")
	}
}

func TestConfigTurnsMeasuringOffAndOn(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	link := filepath.Join(t.TempDir(), "config.yaml")
	upstream := harness.StartUpstream(t, harness.ByModel(map[string]harness.Script{
		"": harness.Completion(3, 0), "long": {harness.Tokens(1, 0), harness.Hold(gate), harness.Tokens(1, 0), harness.Finish()},
	}))
	swapConfig(t, link, "measure: true\n")
	s := harness.Serve(t, upstream.URL, "--config", link, "--inject-usage")
	open := harness.Chat{Model: "long"}.To(s.URL).Begin(t, 1)

	applyConfig(t, s, link, "measure: false\n")
	off := harness.Chat{Model: "while-off", NoUsage: true}
	if direct, proxied := off.To(upstream.URL).OK(t), off.To(s.URL).OK(t); string(direct.Body) != string(proxied.Body) {
		t.Errorf("with measuring off, got\n%s\nwant\n%s", proxied.Body, direct.Body)
	}
	close(gate)
	harness.Check(t, open.ReadAll())
	s.AwaitSum(0, "tokenpace_active_requests")

	applyConfig(t, s, link, "models:\n  private: {measure: false}\n")
	harness.Chat{Model: "private"}.To(s.URL).OK(t)
	harness.Chat{Model: "while-on"}.To(s.URL).OK(t)
	s.AwaitSum(1, "tokenpace_requests_total", modelLabel+"=while-on")
	s.AwaitSum(0, "tokenpace_active_requests")
	s.Stop()
	for _, r := range harness.ReadLog(t, s.LogPath) {
		if r.Model != "long" && r.Model != "while-on" {
			t.Errorf("%q was measured", r.Model)
		}
	}
}

func TestBadConfigStopsAStart(t *testing.T) {
	t.Parallel()
	output, code := harness.Run(t, harness.Command{Name: harness.Binary(t), Args: []string{
		"--upstream", harness.FreeAddr(t), "--listen", "127.0.0.1:0", "--web.listen-address", "127.0.0.1:0",
		"--config", harness.WriteFile(t, "config.yaml", misspeltConfig),
	}})
	if code == 0 || strings.Contains(output, "is listening") {
		t.Errorf("exit code %d after\n%s", code, output)
	}
	wantLineAndKey(t, output)
}
