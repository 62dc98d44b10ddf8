package report

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/exporter/labels"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/requestlog"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func at(offset time.Duration) time.Time {
	return time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC).Add(offset)
}

// stream is an ok request of 101 tokens.
func stream(offset time.Duration, ttft, tpot float64) *request.Record {
	return &request.Record{
		V: 1, Start: request.Time{Time: at(offset)}, Model: "m", Upstream: "a:1", Stream: true, Outcome: request.OK, RequestID: "id-" + offset.String(),
		OutputTokens: new(int64(101)), OutputEvents: 101, TTFT: &ttft, TPOT: &tpot, Decode: new(100 * tpot), Duration: ttft + 100*tpot,
	}
}

func defaults() Options { return Options{Detector: verdict.DefaultConfig(), Zone: time.UTC} }

func buildText(t *testing.T, options Options, log string) *Report {
	t.Helper()
	r, err := Build(t.Context(), requestlog.Source{Paths: []string{"-"}, Stdin: strings.NewReader(log)}, options)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func build(t *testing.T, options Options, records ...*request.Record) *Report {
	t.Helper()
	var log strings.Builder
	for _, rec := range records {
		_ = json.NewEncoder(&log).Encode(rec)
	}
	return buildText(t, options, log.String())
}

func near(a, b float64) bool { return math.Abs(a-b) < 1e-9 }

func TestPercentilesAndGoodput(t *testing.T) {
	var records []*request.Record
	for i := range 101 {
		records = append(records, stream(time.Duration(i)*time.Second, float64(i)/40, 0.01+float64(i)/10000))
	}
	failed := stream(0, 99, 9)
	probe := stream(0, 50, 5)
	elsewhere := stream(0, 1, 0.5)
	failed.Outcome = request.Interrupted
	probe.Probe = true
	elsewhere.Upstream = "b:1"
	options := defaults()
	options.ITLWithFirstToken = true
	r := build(t, options, append(records, failed, probe, elsewhere)...)
	if len(r.Groups) != 3 || !r.Groups[1].Probe || r.Groups[2].Upstream != "b:1" {
		t.Fatalf("groups: %v", r.Groups)
	}
	g := r.Groups[0]
	for name, c := range map[string][2]float64{
		"TTFT p50": {g.TTFT.P50, 1.25}, "TTFT p90": {g.TTFT.P90, 2.25}, "TTFT p99": {g.TTFT.P99, 2.475},
		"TPOT p90": {g.TPOT.P90, 0.019}, "speed p90": {g.Speed.P90, 1 / 0.019},
		"ITL with the first token": {g.ITLWithFirstToken.P50, (1.25 + 1.5) / 101},
		"goodput":                  {*g.Goodput.Ratio, 81.0 / 102},
	} {
		if !near(c[0], c[1]) {
			t.Errorf("%s is %v, want %v", name, c[0], c[1])
		}
	}
	if g.Queue != nil || g.TTFT.P50Interval != nil || g.SlowestTTFT[0].RequestID != "id-1m40s" || len(g.SlowestTPOT) != maxExamples {
		t.Errorf("got %+v", g)
	}
}

func TestHoursFollowTheZoneThroughDaylightSaving(t *testing.T) {
	options := defaults()
	var err error
	options.Zone, err = time.LoadLocation("America/New_York")
	if err != nil {
		t.Skip("no zone files:", err)
	}
	hours := build(t, options, stream(0, 1, 0.01), stream(14*24*time.Hour, 1, 0.03)).Groups[0].Hours
	if len(hours) != 2 || hours[0].Hour != 4 || hours[1].Hour != 5 || hours[1].TPOT.P50 != 0.03 {
		t.Errorf("got %+v", hours)
	}
}

func TestSlowMinutesAndGaps(t *testing.T) {
	var records []*request.Record
	for minute, tpot := range map[time.Duration]float64{0: 0.02, 1: 0.03, 2: 0.05, 3: 0.01, 4: 0.04, 60: 0.04} {
		records = append(records, stream(minute*time.Minute, 1, tpot))
	}
	options := defaults()
	options.Detector.Limits.PinnedTPOT = 20 * time.Millisecond
	g := build(t, options, records...).Groups[0]
	if s := g.Slow; s.Measured != 6 || s.Slower != 4 || len(s.Longest) != 3 {
		t.Fatalf("got %+v", s)
	}
	if s := g.Slow.Longest[0]; !s.From.Equal(at(time.Minute)) || s.Length() != 2*time.Minute || !near(s.Pace, 0.04) || s.Example.RequestID != "id-2m0s" {
		t.Errorf("got %+v", s)
	}
	if c := g.Coverage; c.Gaps != 1 || c.GapSeconds != 56*60-5 || !c.Longest[0].To.Equal(at(time.Hour)) {
		t.Errorf("got %+v", c)
	}
}

func TestMadeUpModelsCannotCrowdOutARealOne(t *testing.T) {
	var records []*request.Record
	for i := range 3 * maxGroups {
		records = append(records, &request.Record{Start: request.Time{Time: at(0)}, Model: fmt.Sprint("junk", i), Outcome: request.Rejected})
	}
	groups := build(t, defaults(), append(records, stream(time.Second, 1, 0.01))...).Groups
	if len(groups) != maxGroups+1 || groups[0].Model != labels.Other || groups[0].Requests != 2*maxGroups+1 || groups[maxGroups].Model != "m" {
		t.Errorf("got %v", groups)
	}
}

func TestFilterThatMatchesNothingSaysWhatIsThere(t *testing.T) {
	options := defaults()
	options.Model = "typo"
	_, err := Build(t.Context(), requestlog.Source{Paths: []string{"../requestlog/testdata/format1.jsonl"}}, options)
	if err == nil || !strings.Contains(err.Error(), "embed on gpu-1:8000") {
		t.Errorf("got %v", err)
	}
}

func TestHTMLIsSelfContainedAndKeepsNamesAsText(t *testing.T) {
	a, b := stream(0, 1, 0.2), stream(time.Hour, 1, 0.01)
	a.Model = "<script>1</script>"
	a.RequestID = "<img src=x>"
	b.Upstream = "b:1"
	var page strings.Builder
	if err := build(t, defaults(), a, b).WriteHTML(&page, "v1"); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]int{"<script": 0, "<img": 0, "<link": 0, "http://": 0, "https://": 0, "ZgotmplZ": 0, "&lt;img src=x&gt;": 2, `<svg role="img"`: 7, ">250 ms<": 3, "Gaps in coverage": 2} {
		if got := strings.Count(page.String(), text); got != want {
			t.Errorf("%q occurs %d times, want %d", text, got, want)
		}
	}
}

func TestSortedEntriesKeepWhatIsUsed(t *testing.T) {
	data, err := os.ReadFile("../requestlog/testdata/format1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		want, err := requestlog.Decode(line)
		if err != nil {
			t.Fatal(err)
		}
		want.BaselineID = "v2"
		want.TPOTSource = request.TPOTFromServer
		want.ProxyError = "no_reply"
		want.Held = new(0.0)
		want.CausedStall, want.Engine = new(1.5), &request.EngineReading{Name: "vLLM", Running: 3, Waiting: new(0.0), Steps: 40}
		kept, err := appendEntry(nil, &entry{Record: *want, label: "search"})
		if err != nil {
			t.Fatal(err)
		}
		got, err := readEntry(kept)
		want.TraceID, want.GapsMS = "", nil
		want.FirstAnswer = nil
		want.Jitter = nil
		want.Stalls = nil
		want.StallTime, want.Fluidity, want.SlowdownRatio = nil, nil, nil
		if err != nil || got.label != "search" || !reflect.DeepEqual(&got.Record, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	}
}

func TestAProbeThatTimedOutIsAMissAndOneThatWasStoppedIsNot(t *testing.T) {
	stopped, hung := stream(0, 0.1, 0.01), stream(time.Second, 0.1, 0.01)
	stopped.Probe = true
	stopped.Outcome = request.Cancelled
	hung.Probe = true
	hung.Outcome = request.Cancelled
	hung.Duration = 120
	if got := build(t, defaults(), stopped, hung).Groups[0].Goodput; got.Counted != 1 || got.Good != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestShedRequestsAreNoFailureOfTheServer(t *testing.T) {
	var log []*request.Record
	for i := range 60 {
		rec := stream(time.Duration(i)*20*time.Second, 0.1, 0.02)
		if i >= 30 && i < 38 {
			rec = &request.Record{Start: rec.Start, Model: rec.Model, Upstream: rec.Upstream, Outcome: request.Error, Status: 503, ProxyError: request.ProxyOverloaded}
		}
		log = append(log, rec)
	}
	r := build(t, defaults(), log...)
	if g := r.Groups[0]; len(r.Episodes) > 0 || len(g.Failures) > 0 || g.Shed != 8 || g.Goodput.Good != 52 || g.Goodput.Counted != 60 {
		t.Errorf("episodes %+v, group %+v", r.Episodes, g)
	}
}

// manyModels has a request of each model every 8 s. The last model becomes twice as slow halfway.
func manyModels(models, rounds int) (log []*request.Record) {
	for i := range models * rounds {
		pace := 0.02
		if i%models == models-1 && i/models > rounds/2 {
			pace *= 2
		}
		rec := stream(time.Duration(i)*8*time.Second/time.Duration(models), 0.1, pace)
		rec.Model = fmt.Sprint("m", i%models)
		log = append(log, rec)
	}
	return log
}

func TestEveryModelOfALogIsJudged(t *testing.T) {
	r := build(t, defaults(), manyModels(70, 200)...)
	if len(r.Servers) != 70 || len(r.Episodes) != 1 || r.Episodes[0].Model != "m69" || len(r.Warnings) > 0 {
		t.Fatalf("%d servers, warnings %q, episodes %+v", len(r.Servers), r.Warnings, r.Episodes)
	}
	// The log has no sizes of prompts. As many of them as usual must excuse nothing.
	if late := r.Episodes[0].From.Sub(at(101 * 8 * time.Second)); late.Abs() > 16*time.Second {
		t.Errorf("the episode begins %v after the slowdown", late)
	}
}

func TestModelsPastTheLimitAreNamedAsSuch(t *testing.T) {
	r := build(t, defaults(), manyModels(requestlog.MaxModels+5, 1)...)
	if len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], "more than 1024 models, which is the limit; 5 requests") {
		t.Errorf("warnings %q", r.Warnings)
	}
}
