package report

import (
	"encoding/json"
	"fmt"
	"html"
	"math"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

const usualPace = 0.02

// probing is three days of probes. The afternoon is from 13:00 to 17:00 UTC.
type probing struct {
	every, from time.Duration // from is after 09:00
	noise       float64
	// slowdown gives the factor at an hour of the day.
	slowdown func(hour float64) float64
	change   func(rec *request.Record, afternoon bool)
	seed     uint64
}

func slowAfternoon(hour float64) float64 {
	if hour >= 13 && hour < 17 {
		return 1.6
	}
	return 1
}

func steady(float64) float64 { return 1 }

func (p probing) records() (records []*request.Record) {
	random := rand.New(rand.NewPCG(p.seed, 1))
	for offset := p.from; offset < p.from+3*day; offset += p.every {
		hour := math.Mod(9+offset.Hours(), 24)
		rec := stream(offset, 0.3*math.Exp(p.noise*random.NormFloat64()), usualPace*p.slowdown(hour)*math.Exp(p.noise*random.NormFloat64()))
		rec.Probe = true
		rec.InputTokens = new(int64(256))
		rec.Status = 200
		if p.change != nil {
			p.change(rec, slowAfternoon(hour) > 1)
		}
		records = append(records, rec)
	}
	return records
}

func fail(rec *request.Record, outcome request.Outcome, status int) {
	*rec = request.Record{V: 1, Start: rec.Start, Model: rec.Model, Upstream: rec.Upstream, Stream: true, Probe: rec.Probe, RequestID: rec.RequestID,
		Outcome: outcome, Status: status, Duration: 0.1}
}

func textOf(t *testing.T, r *Report) string {
	t.Helper()
	var text strings.Builder
	if err := r.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func htmlOf(t *testing.T, r *Report) string {
	t.Helper()
	var page strings.Builder
	if err := r.WriteHTML(&page, "v1"); err != nil {
		t.Fatal(err)
	}
	_, body, _ := strings.Cut(page.String(), "<body>")
	return html.UnescapeString(body)
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in %.1500s", part, text)
		}
	}
}

func wantNone(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if before, _, found := strings.Cut(text, part); found {
			t.Errorf("%q after %q", part, before[max(len(before)-200, 0):])
		}
	}
}

// wantAfternoons checks that there is one episode for each afternoon.
func wantAfternoons(t *testing.T, r *Report, cause verdict.Cause, slack time.Duration) {
	t.Helper()
	if len(r.Episodes) != 3 {
		t.Fatalf("got %d episodes: %+v", len(r.Episodes), r.Episodes)
	}
	for i, e := range r.Episodes {
		from := at(time.Duration(i)*day + 4*time.Hour)
		if e.Cause != cause || e.Ongoing || e.From.Sub(from).Abs() > slack || e.To.Sub(from.Add(4*time.Hour)).Abs() > slack {
			t.Errorf("got %+v", e)
		}
	}
}

func TestSlowAfternoonsReadSixtyPercent(t *testing.T) {
	ramp := func(hour float64) float64 { return 1 + 0.6*min(max(min(hour-12.5, 17.5-hour), 0), 1) }
	for name, c := range map[string]struct {
		probing
		slack     time.Duration
		tolerance float64
	}{
		"clean":                  {probing{every: time.Minute, noise: 0.02, slowdown: slowAfternoon}, 0, 0.01},
		"one-hour ramp":          {probing{every: time.Minute, noise: 0.02, slowdown: ramp}, 15 * time.Minute, 0.03},
		"15% of noise":           {probing{every: time.Minute, noise: 0.15, slowdown: slowAfternoon}, 5 * time.Minute, 0.07},
		"starting in slow hours": {probing{every: time.Minute, from: 4 * time.Hour, noise: 0.05, slowdown: slowAfternoon}, 0, 0.03},
		"each 10 minutes":        {probing{every: 10 * time.Minute, noise: 0.05, slowdown: slowAfternoon}, 0, 0.07},
		"each hour":              {probing{every: time.Hour, noise: 0.02, slowdown: slowAfternoon}, 0, 0.07},
		"not marked as probes": {probing{every: 5 * time.Minute, noise: 0.1, slowdown: ramp, change: func(rec *request.Record, _ bool) { rec.Probe = false }},
			30 * time.Minute, 0.12},
	} {
		t.Run(name, func(t *testing.T) {
			r := build(t, defaults(), c.records()...)
			wantAfternoons(t, r, verdict.SlowDecode, c.slack)
			for _, e := range r.Episodes {
				if math.Abs(e.SlowdownRatio-1.6) > c.tolerance || e.PeakRatio > e.SlowdownRatio+c.tolerance || e.Requests != int64(e.Length()/c.every) {
					t.Errorf("got %+v", e)
				}
			}
		})
	}
}

func TestReportOpensWithTheFindingAChartAndTheMethod(t *testing.T) {
	r := build(t, defaults(), probing{every: time.Minute, slowdown: slowAfternoon}.records()...)
	page := htmlOf(t, r)
	opening, rest, _ := strings.Cut(page, "<h2>")
	wantAll(t, opening, "m on a:1 slowed down in 3 episodes, 12 h in all, each day from about 13:00 to 17:00 UTC", "60% slower", "<svg",
		"4,320 probes, one every minute, with prompts of 256 tokens and replies of 101 tokens")
	summary, _, _ := strings.Cut(rest, "</section>")
	wantAll(t, summary, `"Failed">0%`, `"Steadiness">1.60×`, `"In episodes">12 h`)
	wantAll(t, rest, "<dt>TTFT</dt>", "<dt>Steadiness</dt>")
	wantNone(t, page+textOf(t, r), "Slow minutes", "Gaps in coverage")
}

func TestEpisodesInJSONKeepEveryField(t *testing.T) {
	records := probing{every: time.Hour, slowdown: slowAfternoon, change: func(rec *request.Record, _ bool) { rec.Instance = "laptop" }}.records()
	encoded, err := json.Marshal(build(t, defaults(), records...))
	if err != nil {
		t.Fatal(err)
	}
	got := gjson.GetBytes(encoded, "episodes.0")
	for field, want := range map[string]string{
		"from": "2026-03-02T13:00:00Z", "to": "2026-03-02T17:00:00Z", "ongoing": "false", "instance": "laptop", "upstream": "a:1", "model": "m",
		"state": "contended", "cause": "slow_decode", "requests": "4", "summary": "60% slower", "examples.0.request_id": "id-4h0m0s",
	} {
		wantAll(t, got.Get(field).String(), want)
	}
	for _, field := range []string{"slowdown_ratio", "peak_ratio", "drift_ratio"} {
		if math.Abs(got.Get(field).Float()-1.6) > 1e-4 {
			t.Errorf("%s is %v", field, got.Get(field))
		}
	}
}

func TestFailingAfternoons(t *testing.T) {
	for name, c := range map[string]struct {
		fail  func(*request.Record)
		cause verdict.Cause
		text  string
	}{
		"429":     {func(rec *request.Record) { fail(rec, request.Throttled, 429) }, verdict.Throttled, "24 × throttled 429"},
		"503":     {func(rec *request.Record) { fail(rec, request.Error, 503) }, verdict.ServerError, "24 × error 503"},
		"timeout": {func(rec *request.Record) { fail(rec, request.Cancelled, 0); rec.Duration = 120 }, verdict.Unreachable, "24 × no reply"},
	} {
		t.Run(name, func(t *testing.T) {
			r := build(t, defaults(), probing{every: 10 * time.Minute, slowdown: steady, change: func(rec *request.Record, afternoon bool) {
				if afternoon {
					c.fail(rec)
				}
			}}.records()...)
			wantAfternoons(t, r, c.cause, 0)
			for _, output := range []string{textOf(t, r), htmlOf(t, r)} {
				wantAll(t, output, "was failing in 3 episodes", "2026-03-02 13:00:00 to 17:00:00 UTC", c.text, "id-4h0m0s", "16.7%")
				wantNone(t, output, "cancelled", "None found")
			}
			wantAll(t, htmlOf(t, r), `class="band failing"`)
		})
	}
}

func TestSlowProbesThatThenFailHaveNotRecovered(t *testing.T) {
	r := build(t, defaults(), probing{every: 10 * time.Minute, slowdown: slowAfternoon, change: func(rec *request.Record, _ bool) {
		if rec.Start.Hour() == 17 {
			fail(rec, request.Error, 500)
		}
	}}.records()...)
	if len(r.Episodes) != 6 {
		t.Fatalf("got %+v", r.Episodes)
	}
	slow, failing := r.Episodes[0], r.Episodes[1]
	if slow.EndedBy != episode.Change || !slow.To.Equal(failing.From) || failing.EndedBy != episode.Recovery {
		t.Errorf("got %+v\nand %+v", slow, failing)
	}
}

func TestQueueAtTheProviderIsAnEpisode(t *testing.T) {
	r := build(t, defaults(), probing{every: 10 * time.Minute, noise: 0.05, slowdown: steady, change: func(rec *request.Record, afternoon bool) {
		if afternoon {
			*rec.TTFT, rec.Duration = *rec.TTFT+4, rec.Duration+4
		}
	}}.records()...)
	wantAfternoons(t, r, verdict.ForeignQueue, 0)
	wantAll(t, r.Findings[0].Text, "queued for about 4 s")
}

func TestSentencesFollowTheZoneAndThePromise(t *testing.T) {
	options := defaults()
	options.Zone = time.FixedZone("CET", 3600)
	options.Detector.Limits.PinnedTPOT = 25 * time.Millisecond
	r := build(t, options, probing{every: 10 * time.Minute, slowdown: slowAfternoon}.records()...)
	wantAfternoons(t, r, verdict.BelowPromise, 0)
	for _, output := range []string{textOf(t, r), htmlOf(t, r)} {
		wantAll(t, output, "14:00 to 18:00 CET", "28% slower than the promised 25 ms")
		wantNone(t, output, "UTC", "usual pace", "usually", "learn")
	}
}

func TestSinceAndUntilKeepTheUsualPaceOfTheWholeLog(t *testing.T) {
	options := defaults()
	options.Since, options.Until = at(day+5*time.Hour), at(day+7*time.Hour)
	r := build(t, options, probing{every: 10 * time.Minute, slowdown: slowAfternoon}.records()...)
	if len(r.Episodes) != 1 || r.Groups[0].Requests != 12 || !r.From.Equal(options.Since) {
		t.Fatalf("got %+v", r)
	}
	if e := r.Episodes[0]; !e.From.Equal(options.Since) || !e.To.Equal(options.Until) || !e.Ongoing || e.Requests != 12 || math.Abs(e.SlowdownRatio-1.6) > 1e-4 {
		t.Errorf("got %+v", e)
	}
}

func TestWhatCannotBeJudgedSaysWhy(t *testing.T) {
	cancelled := stream(0, 1, 0.02)
	fail(cancelled, request.Cancelled, 200)
	var busy []*request.Record
	for i := range time.Duration(8) {
		busy = append(busy, stream(i*time.Second/4, 1, 0.02))
	}
	for want, records := range map[string][]*request.Record{
		"it takes 12 replies of like size to show a pace, and there are 6": probing{every: 12 * time.Hour, slowdown: steady}.records(),
		"no request succeeded":           {cancelled},
		"8 requests in 5 s were too few": busy,
	} {
		r := build(t, defaults(), records...)
		for _, output := range []string{textOf(t, r), htmlOf(t, r)} {
			wantAll(t, output, "Nothing could be judged", want)
			wantNone(t, output, "None found", "No episode")
		}
	}
	wantAll(t, textOf(t, build(t, defaults(), probing{every: time.Hour, slowdown: steady}.records()...)), "No episode", "usual pace of 20.0 ms", "None found")
}

func TestChartsShowWhatThereIs(t *testing.T) {
	for want, change := range map[string]func(*request.Record, bool){
		"[Duration of a request Duration of a request Why the pace changed Duration by hour of the day Requests by outcome]": func(rec *request.Record, _ bool) {
			rec.Probe = false
			rec.Stream = false
			rec.TTFT = nil
			rec.TPOT = nil
			rec.Decode = nil
			rec.OutputEvents = 0
		},
		"[Requests by outcome Requests by outcome]": func(rec *request.Record, _ bool) { fail(rec, request.Error, 500) },
	} {
		page := htmlOf(t, build(t, defaults(), probing{every: time.Hour, slowdown: steady, change: change}.records()...))
		var drawn []string
		for _, match := range regexp.MustCompile(`<svg role="img" aria-label="([^"]*)"`).FindAllStringSubmatch(page, -1) {
			drawn = append(drawn, match[1])
		}
		if fmt.Sprint(drawn) != want {
			t.Errorf("got %q, want %s", drawn, want)
		}
		wantNone(t, page, "chart-empty")
	}
}

func TestControlsInNamesCannotReorderText(t *testing.T) {
	const name = "a\u202eb\u2066c\x1b[2Jd\u200f"
	options := defaults()
	options.By = "tenant"
	r := build(t, options, probing{every: time.Hour, slowdown: slowAfternoon, change: func(rec *request.Record, _ bool) {
		rec.Model = name
		rec.Upstream = name
		rec.Instance = name
		rec.BaselineID = name
		rec.RequestID = name
		rec.Labels = map[string]string{"tenant": name}
	}}.records()...)
	wantNone(t, textOf(t, r)+htmlOf(t, r), "\u202e", "\u2066", "\x1b", "\u200f")
}

func TestProbesOfAnotherModelAreNoLoad(t *testing.T) {
	// They overlap only while the first model is slow.
	other := probing{every: 10 * time.Minute, from: 3 * time.Second, slowdown: steady, change: func(rec *request.Record, _ bool) { rec.Model = "other" }}
	r := build(t, defaults(), append(probing{every: 10 * time.Minute, slowdown: slowAfternoon}.records(), other.records()...)...)
	wantAfternoons(t, r, verdict.SlowDecode, 0)
}

func TestRequestsThatOverlapOnlyWhenSlowAreLeftToTheDetector(t *testing.T) {
	var records []*request.Record
	for offset := time.Duration(0); offset < 4*time.Hour; offset += 3 * time.Second {
		records = append(records, stream(offset, 0.3, sim.During(2*time.Hour, 150*time.Minute, 1.6, 1)(offset)*usualPace))
	}
	r := build(t, defaults(), records...)
	if len(r.Episodes) != 1 || r.Servers[0].Method != ByHindsight || (r.Episodes[0].Length()-30*time.Minute).Abs() > 5*time.Minute {
		t.Errorf("got %+v", r.Episodes)
	}
}
