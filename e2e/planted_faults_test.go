package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/request"
)

// buildWithOverlay builds tokenpace with some source files added or replaced,
// for faults that no input can cause. Its keys are relative to the repository.
func buildWithOverlay(t *testing.T, files map[string]string) string {
	t.Helper()
	overlay, err := json.Marshal(map[string]any{"Replace": files})
	harness.Check(t, err)
	binary := filepath.Join(t.TempDir(), "tokenpace")
	harness.Binary(t) // so that this build finds the dependencies compiled
	build := harness.Start(t, harness.Command{Name: "go", Dir: harness.Root(), Args: []string{
		"build", "-overlay", harness.WriteFile(t, "overlay.json", string(overlay)), "-ldflags=-s -checklinkname=0", "-o", binary, "./cmd/tokenpace",
	}})
	harness.Within(t, 5*time.Minute, func() error { return harness.Want(build.Exited(), "the build is still running") })
	if build.Wait() != 0 {
		t.Fatal("the build failed")
	}
	return binary
}

// withStatement gives a copy of a source file in which a function starts with one more statement.
func withStatement(t *testing.T, file, signature, statement string) string {
	t.Helper()
	source, err := os.ReadFile(filepath.Join(harness.Root(), file))
	harness.Check(t, err)
	before, after, found := strings.Cut(string(source), signature+" {\n")
	if !found {
		t.Fatalf("%s no longer has %s", file, signature)
	}
	return harness.WriteFile(t, filepath.Base(file), before+signature+" {\n"+statement+"\n"+after)
}

func TestPanicInMeasuringCostsOneMeasurement(t *testing.T) {
	const decoder = "internal/wire/decoder.go"
	binary := buildWithOverlay(t, map[string]string{
		decoder: withStatement(t, decoder, "func (d *Decoder) tryEvent(data []byte) bool", `if bytes.Contains(data, []byte("poison")) { panic("planted") }`),
	})
	t.Parallel()
	gate := make(chan struct{})
	poisoned := harness.Script{harness.Tokens(3, 0), harness.Text("poison"), harness.Tokens(3, time.Millisecond), harness.Finish()}
	upstream := harness.StartUpstream(t, harness.ByModel(map[string]harness.Script{
		"":        {harness.Tokens(3, 0), harness.Hold(gate), harness.Tokens(3, 0), harness.Finish()},
		"plain":   poisoned,
		"gzipped": encodedReply(gzipped(t, replyOf(t, poisoned))),
	}))
	s := harness.StartSidecar(t, harness.Command{Name: binary, Args: []string{"--upstream", upstream.URL}})
	neighbour := harness.Chat{}.To(s.URL).Begin(t, 3)

	for _, model := range []string{"plain", "gzipped"} {
		chat := harness.Chat{Model: model}
		if direct, proxied := chat.To(upstream.URL).OK(t), chat.To(s.URL).OK(t); !bytes.Equal(direct.Body, proxied.Body) {
			t.Errorf("%s: got %q, want %q", model, proxied.Body, direct.Body)
		}
	}
	s.AwaitSum(2, "tokenpace_measure_failures_total", "reason=panic")
	s.AwaitOutput("tryEvent") // the stack

	close(gate)
	harness.Check(t, neighbour.ReadAll())
	harness.Chat{}.To(s.URL).OK(t)
	s.AwaitSum(12, "tokenpace_output_tokens_total", modelLabel+"=tiny")
	s.AwaitSum(0, "tokenpace_active_requests")
}

func TestWallClockJumpChangesNoDuration(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the clock hook is written for amd64")
	}
	binary := buildWithOverlay(t, map[string]string{
		"cmd/tokenpace/jump.go": "e2e/testdata/clockjump/jump.go", "cmd/tokenpace/jump_amd64.s": "e2e/testdata/clockjump/jump_amd64.s",
	})
	t.Parallel()
	gate, collector := make(chan struct{}), startOTLPCapture(t)
	some := harness.Tokens(10, 5*time.Millisecond)
	upstream := harness.StartUpstream(t, harness.ByModel(map[string]harness.Script{
		"": {harness.Hold(gate), some, harness.Hold(gate), some, harness.Finish()}, "slow": harness.Completion(16, 100*time.Millisecond),
	}))
	s := harness.StartSidecar(t, harness.Command{
		Name: binary, Args: []string{"--upstream", upstream.URL, "--metrics.series-ttl", "30m"}, Env: otlpEvery(time.Second, collector.URL),
	})
	jump := func(signal os.Signal, offset time.Duration) {
		s.Signal(signal)
		s.AwaitOutput("wall clock offset " + offset.String())
		harness.Chat{Model: "slow"}.To(s.URL).OK(t) // lasts through the sidecar's work of each second
	}
	began := time.Now()
	sendAndWait(t, harness.Chat{}.To(s.URL))
	s.AwaitSum(1, "tokenpace_active_requests", "stage=waiting")
	jump(syscall.SIGUSR2, -time.Hour)
	gate <- struct{}{}
	s.AwaitSum(1, "tokenpace_active_requests", "stage=decoding", modelLabel+"=tiny")
	jump(syscall.SIGUSR1, time.Hour)
	gate <- struct{}{}

	records := wantOutcomes(t, s, request.OK, request.OK, request.OK)
	elapsed := time.Since(began).Seconds()
	for i, offset := range []time.Duration{-time.Hour, time.Hour, 0} {
		r := records[i]
		if (r.Start.Sub(began) - offset).Abs() > 10*time.Minute {
			t.Errorf("record %d starts at %v, want about %v from %v", i, r.Start, offset, began)
		}
		for name, value := range map[string]float64{"TTFT": request.Value(r.TTFT), "decode": request.Value(r.Decode), "duration": r.Duration} {
			if value <= 0 || value > elapsed {
				t.Errorf("record %d has a %s of %v s after %.1f s", i, name, value, elapsed)
			}
		}
	}
	for _, series := range s.Scrape() {
		isDuration := strings.Contains(series.Name, "_seconds") && !strings.HasSuffix(series.Name, "_bucket") && !strings.HasSuffix(series.Name, "_count")
		if isDuration && !strings.HasPrefix(series.Name, "process_") && !strings.HasPrefix(series.Name, "go_") && (series.Value < 0 || series.Value > 3*elapsed) {
			t.Errorf("%s%v is %v after %.1f s", series.Name, series.Labels, series.Value, elapsed)
		}
	}
}
