package sim

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAzureTracesKeepTheAskedRate(t *testing.T) {
	for _, kind := range []Kind{Conversation, Code} {
		trace, err := OpenTrace(dataDir(t), kind)
		if err != nil {
			t.Fatal(err)
		}
		once := time.Duration(len(trace)) * time.Second / 2
		got := len(slices.Collect(Load{Trace: trace, Rate: Steady(2), To: once}.Requests))
		if len(trace) < 8000 || math.Abs(float64(got-len(trace))) > 2 {
			t.Errorf("%s: %d requests of %d", kind, got, len(trace))
		}
	}
}

func TestBrokenTraceNamesItsLine(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "traces"), 0o700); err != nil {
		t.Fatal(err)
	}
	text := "time,in,out\n2023-01-01 00:00:00.5,1,2\n2023-01-01 00:00:01,x,2\n"
	if err := os.WriteFile(filepath.Join(dir, "traces", "azure-2023-conv.csv"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := OpenTrace(dir, Conversation); err == nil || !strings.Contains(err.Error(), "conv.csv: line 3") {
		t.Errorf("got %v", err)
	}
}

func TestLoadFollowsItsRate(t *testing.T) {
	load := Load{Trace: Synthetic(Code), Rate: During(time.Minute, 2*time.Minute, 50.0, 0), To: time.Hour, Poisson: true}
	got := slices.Collect(load.Requests)
	if len(got) < 2800 || len(got) > 3200 || got[0].At < time.Minute || got[len(got)-1].At > 2*time.Minute+time.Second {
		t.Errorf("%d requests from %v to %v, want 3,000 in the second minute", len(got), got[0].At, got[len(got)-1].At)
	}
}
