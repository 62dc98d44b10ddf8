package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

func TestReportOfAMessyLogEqualsTheCleanOne(t *testing.T) {
	lines := strings.Split(contentOf(t, format1Log), "\n")
	slices.Reverse(lines)
	messy := "\ufefflevel=INFO msg=up\r\n" + strings.Join(lines, "\r\n[pod/a/tokenpace] ") + "\r\n" + `{"v":1,"sta`
	want := runTool(t, "", "report", format1Log)
	got := runTool(t, messy, "report", "-")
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

func TestSinceAndUntilTakeATimeOrADuration(t *testing.T) {
	now := time.Date(2026, 3, 9, 12, 0, 0, 0, time.UTC)
	zone := time.FixedZone("CET", 3600)
	for text, want := range map[string]string{
		"168h": "03-02 12:00", "7d": "03-02 12:00", "-1w": "03-02 12:00", "1.5h": "03-09 10:30", "now": "03-09 12:00",
		"2026-03-02": "03-01 23:00", "2026-03-02 14:00": "03-02 13:00", "2026-03-02T14:00:00.5Z": "03-02 14:00", "2026-03-02t14:00:00+0530": "03-02 08:30",
	} {
		if got, err := parseWhen("--since", text, now, zone); err != nil || got.UTC().Format("01-02 15:04") != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	got := runTool(t, "", "report", format1Log, "--json", "--since", "2026-03-02T10:00:01", "--until", "2026-03-02T10:00:02", "--timezone", "Europe/Berlin")
	if requests := gjson.Get(got.stdout, "groups.#.requests").String(); strings.Join(strings.Fields(requests), "") != "[1]" {
		t.Errorf("got %+v", got)
	}
}

func TestReportNamesWhatIsWrongWithTheCall(t *testing.T) {
	const prometheus = "--prometheus=http://127.0.0.1:1"
	for want, args := range map[string][]string{
		"name a request log":    {},
		"a ratio of 1 or more":  {format1Log, "--fail-above", "0.1"},
		"not both":              {format1Log, prometheus},
		`--since "03/02/2026"`:  {format1Log, "--since", "03/02/2026"},
		"is not before --until": {format1Log, "--since", "1h", "--until", "2h"},
		"only by instance":      {prometheus, "--by", "tenant"},
		"--selector":            {prometheus, "--upstream", "gpu-1"},
		"in the future":         {prometheus, "--since", "2199-01-01"},
	} {
		if got := runTool(t, "", append([]string{"report"}, args...)...); got.code != exitUsage || !strings.Contains(got.stderr, want) {
			t.Errorf("%v: got %+v", args, got)
		}
	}
}

func TestReportOfRotatedLogsWhoseNewestIsEmpty(t *testing.T) {
	if got, want := runTool(t, "", "report", fileWith(t, ""), format1Log), runTool(t, "", "report", format1Log); got != want || got.code != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestWindowFollowsTheDataUnlessItIsGiven(t *testing.T) {
	window := func(args ...string) float64 {
		return gjson.Get(runTool(t, "", append([]string{"report", format1Log, "--json"}, args...)...).stdout, "servers.0.window_seconds").Float()
	}
	if fitted, given := window(), window("--verdict.window", "1m"); fitted <= 0 || fitted >= 60 || given != 60 {
		t.Errorf("got %v and %v", fitted, given)
	}
	t.Setenv("TOKENPACE_VERDICT_WINDOW", "1m")
	if window() != 60 {
		t.Errorf("got %v", window())
	}
}

func TestTheGateExitsWith1WhereNothingCouldBeCompared(t *testing.T) {
	if got := runTool(t, "", "report", format1Log, "--fail-above", "1.1"); got.code != exitFailure || got.stdout == "" || !strings.Contains(got.stderr, "nothing to compare") {
		t.Errorf("got %+v", got)
	}
}
