package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestReportOfAMessyLogEqualsTheCleanOne(t *testing.T) {
	lines := strings.Split(contentOf(t, format1Log), "\n")
	slices.Reverse(lines)
	messy := "\ufefflevel=INFO msg=up\r\n" + strings.Join(lines, "\r\n[pod/a/tokenpace] ") + "\r\n" + `{"v":1,"sta`
	want, got := runTool(t, "", "report", format1Log), runTool(t, messy, "report", "-")
	if got.code != 0 || got.stdout != want.stdout || !strings.Contains(got.stdout, "25.0 ms") || !strings.Contains(got.stderr, "skipped 2 lines, the first at line 1 of stdin") {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestReportZones(t *testing.T) {
	for zone, want := range map[string]string{"UTC": "UTC 9", "Asia/Tokyo": "Asia/Tokyo 18", "+05:30": "UTC+05:30 14", "utc-0800": "UTC-08:00 1"} {
		got := runTool(t, "", "report", format1Log, "--json", "--timezone", zone, "--upstream", "http://gpu-1:8000/v1")
		if found := gjson.Get(got.stdout, "time_zone").Str + " " + gjson.Get(got.stdout, "groups.0.hours.0.hour").Raw; found != want {
			t.Errorf("%s: got %q, want %q; %s", zone, found, want, got.stderr)
		}
	}
	if got := runTool(t, "", "report", format1Log, "--timezone", "Mars"); got.code != exitUsage || !strings.Contains(got.stderr, "--timezone") {
		t.Errorf("got %+v", got)
	}
}

func TestReportPicksAnUpstreamByAnyOfItsNames(t *testing.T) {
	for upstream, code := range map[string]int{"gpu-1": 0, "gpu-1:8000": 0, "https://gpu-1/v1": 0, "gpu": exitFailure, "gpu-1:80": exitFailure} {
		if got := runTool(t, "", "report", format1Log, "--upstream", upstream); got.code != code {
			t.Errorf("%s: got %+v", upstream, got)
		}
	}
}

func TestReportReplacesAPageButNeverALog(t *testing.T) {
	page := fileWith(t, "<html>old")
	if got := runTool(t, "", "report", format1Log, "--html", page); got.code != 0 || !strings.HasPrefix(contentOf(t, page), "<!doctype html>") {
		t.Errorf("got %+v", got)
	}
	log := fileWith(t, contentOf(t, format1Log))
	for _, command := range [][]string{{"report", "--html"}, {"replay", "--verdicts"}} {
		if got := runTool(t, "", append(command, log, format1Log)...); got.code != exitUsage || contentOf(t, log) != contentOf(t, format1Log) {
			t.Errorf("%v: got %+v", command, got)
		}
	}
}
