package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestReplayKeepsWhatItDoesNotRecompute(t *testing.T) {
	const kept = `"start":"2026-03-02T10:00:00.5+01:00","model":"m","stream":true,"outcome":"ok","mine":[1e2],"ttft_seconds":1,"decode_seconds":1,"duration_seconds":2`
	const log = `{"v":1,` + kept + `,"queue_seconds":0.75,"prefill_seconds":0.25,"caused_stall_seconds":3,"phase_source":"server"}` + "\n"
	if got := runTool(t, log, "replay", "-", "--request-log", "-"); got.code != 0 || got.stdout != log {
		t.Errorf("got %+v", got)
	}
	got := runTool(t, log, "replay", "-", "--request-log", "-", "--phases", "estimate")
	if got.code != 0 || !strings.Contains(got.stdout, kept) || strings.Contains(got.stdout, `"server"`) {
		t.Errorf("got %+v", got)
	}
}

func TestReplayWritesInOrderOfEnd(t *testing.T) {
	out := fileWith(t, strings.Repeat("old\n", 9999))
	if got := runTool(t, "", "replay", format1Log, "--request-log", out); got.code != 0 {
		t.Fatalf("got %+v", got)
	}
	got := strings.Split(contentOf(t, out), "\n")
	want := strings.Split(contentOf(t, format1Log), "\n")
	if len(got) != len(want) {
		t.Fatalf("got %d lines, want %d", len(got), len(want))
	}
	for i := range len(want) - 1 {
		if got[i][:60] != want[i][:60] {
			t.Errorf("line %d is %s", i+1, got[i])
		}
	}
}

func TestReplayNeverHarmsALog(t *testing.T) {
	content := contentOf(t, format1Log)
	log := fileWith(t, content)
	link := log + ".link"
	if err := os.Symlink(log, link); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TOKENPACE_REQUEST_LOG", log)
	for _, c := range []struct {
		code int
		args []string
	}{
		{0, []string{format1Log}},
		{exitUsage, []string{log, "--request-log", log}},
		{exitUsage, []string{format1Log, log, "--verdicts", link}},
		{exitUsage, []string{format1Log, "--verdicts", link, "--request-log", log}},
		{exitFailure, []string{"missing", "--request-log", log, "--verdicts", log + ".new"}},
	} {
		if got := runTool(t, "", append([]string{"replay"}, c.args...)...); got.code != c.code || contentOf(t, log) != content {
			t.Errorf("%v: got %+v", c.args, got)
		}
	}
	if _, err := os.Stat(log + ".new"); err == nil {
		t.Error("a failed run left a file behind")
	}
}

func TestVerdictsNameTheCauseAndTheOrigin(t *testing.T) {
	var log strings.Builder
	for second := range 60 {
		fmt.Fprintf(&log, `{"start":"2026-03-02T10:00:%02dZ","model":"m","instance":"a","upstream":"b:1","baseline_id":"v2","stream":true,"status":429,"outcome":"throttled","duration_seconds":0.1}`+"\n", second)
	}
	got := runTool(t, log.String(), "replay", "-", "--verdicts", "-")
	for _, want := range []string{`"state":"failing","cause":"throttled"`, `"evidence":"every request fails`, `"instance":"a","upstream":"b:1","baseline_id":"v2"`} {
		if !strings.Contains(got.stdout, want) {
			t.Errorf("no %s in %+v", want, got)
		}
	}
}
