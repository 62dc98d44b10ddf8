package episode

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func at(seconds int) time.Time { return time.Date(2026, 3, 2, 9, 0, seconds, 0, time.UTC) }

func finding(state verdict.State, cause verdict.Cause, ratio float64) verdict.Finding {
	return verdict.Finding{
		Model: "m", State: state, Cause: cause, Window: 60, Objective: request.Objective{TTFT: 2 * time.Second, TPOT: 100 * time.Millisecond},
		Ratio: ratio, Expected: 0.02, Pace: 0.02 * ratio, Reference: verdict.Usual, Streams: 8,
	}
}

// reply starts at a second and ends within it.
func reply(second int, tpot float64) *request.Record {
	return &request.Record{
		Start: request.Time{Time: at(second)}, Model: "m", Stream: true, Outcome: request.OK, Status: 200,
		RequestID: fmt.Sprint("id-", second), TTFT: new(0.1), TPOT: &tpot, Duration: 0.5,
	}
}

func collect(t *Tracker) *[]Episode {
	var ended []Episode
	t.OnEnd = func(e Episode) { ended = append(ended, e) }
	return &ended
}

func near(got, want, within float64) bool { return math.Abs(got-want) <= within }

// The verdict comes 45 s after the slowdown begins, and goes 90 s after it ends.
func TestAnEpisodeIsTheSlowdownAndNotTheVerdict(t *testing.T) {
	for _, length := range []int{120, 4 * 3600} {
		const from, peakAt = 301, 360
		to := from + length
		var tracker Tracker
		ended := collect(&tracker)
		for second := range to + 300 {
			ratio := 1.0
			if second >= from && second < to {
				ratio = 1.6
			}
			if second == peakAt {
				ratio = 3.99
			}
			f := finding(verdict.Healthy, "", ratio)
			f.Recovered = at(to)
			if second >= from+45 && second < to+90 {
				f.State, f.Cause, f.Onset = verdict.Contended, verdict.SlowDecode, at(from)
			}
			tracker.Observe(at(second), &f)
			tracker.AddRecord(reply(second, 0.02*ratio))
			if second == from+100 {
				if e := tracker.Ongoing(); len(e) != 1 || !e[0].Ongoing || e[0].To != at(second) || e[0].Requests != 101 {
					t.Errorf("while it lasts: %+v", e)
				}
			}
		}
		if len(*ended) != 1 || len(tracker.Ongoing()) > 0 {
			t.Fatalf("got %+v", *ended)
		}
		e := (*ended)[0]
		if e.From != at(from) || e.To != at(to) || e.Ongoing || !near(e.SlowdownRatio, 1.6, 0.005) || e.PeakRatio != 3.99 || !near(e.Pace, 0.032, 1e-4) {
			t.Errorf("got %+v", e)
		}
		if e.Requests != int64(length) || e.Hurt != int64(length) || len(e.Examples) != maxExamples || e.Examples[0].RequestID != "id-360" {
			t.Errorf("of %d requests: %+v", length, e)
		}
		if tr := tracker.tracks["m"]; len(tr.slices) > maxSlices {
			t.Errorf("%d slices", len(tr.slices))
		}
	}
}

func TestSparseFailuresAreCountedByStatusFromTheFirst(t *testing.T) {
	tracker := Tracker{Source: Probes}
	ended := collect(&tracker)
	for probe, status := range []int{200, 429, 429, 503, 429, 0, 200, 200} {
		rec, f := reply(600*probe, 0.02), finding(verdict.Healthy, "", 0)
		rec.Probe, rec.Status = true, status
		switch status {
		case 429:
			rec.Outcome = request.Throttled
		case 503:
			rec.Outcome = request.Error
		case 0:
			rec.Outcome = request.Error
			rec.Status = 503
			rec.ProxyError = "unreachable"
			rec.RequestID = ""
		}
		f.Recovered = at(3600)
		if probe >= 3 && probe <= 6 {
			f.State, f.Cause, f.Onset = verdict.Failing, verdict.Throttled, at(600)
		}
		tracker.AddRecord(rec)
		tracker.Observe(at(600*probe+1), &f)
	}
	e := (*ended)[0]
	const want = "m was failing (throttled), Mar 2, 10:10 to 11:00 CET (50 min). The server refused requests as too many. " +
		"5 of 5 requests failed: 3 × throttled 429, 1 × error 503, 1 × unreachable. Send less or retry later, or ask for a higher rate limit or quota."
	if got := e.Text(time.FixedZone("CET", 3600)); got != want || e.SlowdownRatio != 0 {
		t.Errorf("got %s", got)
	}
	if e.Examples[0].RequestID != "id-600" || e.Examples[4].RequestID != "" {
		t.Errorf("examples with an id do not come first: %+v", e.Examples)
	}
}

func TestARequestThatAStallHeldCountsThoughItEndsLater(t *testing.T) {
	var tracker Tracker
	ended := collect(&tracker)
	stalled := finding(verdict.Contended, verdict.Stalled, 0)
	healthy := finding(verdict.Healthy, "", 1)
	stalled.Onset, stalled.Silence, healthy.Recovered = at(10), 50, at(60)
	tracker.Observe(at(60), &stalled)
	held := reply(5, 0.6)
	held.Duration = 60
	tracker.AddRecord(held)
	tracker.AddRecord(reply(80, 0.02))
	tracker.Observe(at(90), &healthy)
	if e := (*ended)[0]; e.Summary != "Nothing came out, for up to 50 s. It hurt 1 of 1 request." || e.Examples[0].RequestID != "id-5" {
		t.Errorf("got %+v", e)
	}
}

func TestOneStateIsOneEpisodeOfItsLongestCauseAndEpisodesNeverOverlap(t *testing.T) {
	var tracker Tracker
	ended := collect(&tracker)
	for second := range 400 {
		f := finding(verdict.Contended, verdict.SlowDecode, 1.5)
		switch {
		case second >= 300:
			f = finding(verdict.Saturated, verdict.OwnQueue, 1)
			f.Recovered, f.Onset, f.Queued, f.Wait = at(280), at(0), float64(second-300), 4
		case second >= 50:
			f.Cause, f.Bypassing = verdict.Bypass, 7
		}
		tracker.Observe(at(second), &f)
		rec := reply(second, 0.02)
		rec.TTFT = new(float64(second%350) / 100)
		tracker.AddRecord(rec)
	}
	tracker.Keep(func(string) bool { return false })
	if len(*ended) != 2 || len(tracker.tracks) > 0 {
		t.Fatalf("got %+v", *ended)
	}
	first, second := (*ended)[0], (*ended)[1]
	if first.Cause != verdict.Bypass || first.Bypassing != 7 || first.To != at(280) || second.From != at(280) || second.To != at(399) || second.Ongoing {
		t.Errorf("got %+v and %+v", first, second)
	}
	if second.PeakQueued != 99 || second.Examples[0].RequestID != "id-349" {
		t.Errorf("a queue's examples are not its longest waits: %+v", second)
	}
}

func TestRequestsKnownOnlyByNumber(t *testing.T) {
	tracker := Tracker{Source: Engine}
	f := finding(verdict.Contended, verdict.SlowDecode, 1.3)
	f.Onset = at(100)
	tracker.AddRequests(at(90), "m", 7)
	tracker.AddRequests(at(120), "m", 1200)
	tracker.Observe(at(150), &f)
	if got := tracker.Ongoing()[0].Summary; got != "Decode was 30% slower than this server's usual 20 ms a token. 1,200 requests ran in that time." {
		t.Errorf("got %s", got)
	}
}

func TestMadeUpNamesAndStatusesAreBounded(t *testing.T) {
	var tracker Tracker
	f := finding(verdict.Failing, verdict.ServerError, 0)
	tracker.Observe(at(0), &f)
	for i := range 1000 {
		rec := reply(0, 0)
		rec.Outcome, rec.Status = request.Error, 500+i
		tracker.AddRecord(rec)
		rec.Model = fmt.Sprint(i)
		tracker.AddRecord(rec)
	}
	e := tracker.Ongoing()[0]
	if len(tracker.tracks) != 1+maxUnjudged || len(e.Failures) != maxEndings+1 || e.Failed() != 1000 {
		t.Errorf("%d tracks, and %+v", len(tracker.tracks), e.Failures)
	}
}

func TestWhoIsHurt(t *testing.T) {
	var got []bool
	for _, change := range []func(*request.Record){
		func(*request.Record) {},
		func(r *request.Record) { r.Outcome = request.Rejected },
		func(r *request.Record) { r.Outcome = request.Cancelled },
		func(r *request.Record) { r.Outcome = request.Interrupted },
		func(r *request.Record) { r.TPOT = new(0.025) },
		func(r *request.Record) { r.TTFT = new(3.0) },
		func(r *request.Record) { r.TTFT, r.Probe = new(3.0), true },
	} {
		rec := reply(0, 0.023)
		change(rec)
		got = append(got, IsHurt(rec, finding("", "", 0).Objective, 0.02))
	}
	if want := []bool{false, false, false, true, true, true, true}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func BenchmarkAddRecord(b *testing.B) {
	var tracker Tracker
	f := finding(verdict.Contended, verdict.SlowDecode, 1.5)
	rec := reply(0, 0.03)
	tracker.Observe(at(0), &f)
	for b.Loop() {
		rec.Start.Time = rec.Start.Add(600 * time.Millisecond)
		tracker.AddRecord(rec)
	}
}

func BenchmarkObserve(b *testing.B) {
	var tracker Tracker
	f, now := finding(verdict.Contended, verdict.SlowDecode, 1.5), at(0)
	for b.Loop() {
		now = now.Add(time.Second)
		tracker.Observe(now, &f)
	}
}

func TestAHangIsAnEpisodeOfItsOwn(t *testing.T) {
	var tracker Tracker
	ended := collect(&tracker)
	for i, cause := range []verdict.Cause{verdict.SlowDecode, verdict.SlowDecode, verdict.Stalled} {
		tracker.Observe(at(60*i), new(finding(verdict.Contended, cause, 1.5)))
	}
	if len(*ended) != 1 || (*ended)[0].EndedBy != Change || tracker.Ongoing()[0].Cause != verdict.Stalled {
		t.Errorf("%+v, and then %+v", *ended, tracker.Ongoing())
	}
}

func TestRefusedRequestsAreFailuresOnlyOfARejectedEpisode(t *testing.T) {
	for cause, want := range map[verdict.Cause]int64{verdict.Rejected: 3, verdict.ServerError: 0} {
		var tracker Tracker
		tracker.Observe(at(0), new(finding(verdict.Failing, cause, 0)))
		for i := range 3 {
			tracker.AddRecord(&request.Record{Start: request.Time{Time: at(1 + i)}, Model: "m", Outcome: request.Rejected, Status: 401})
		}
		if e := tracker.Ongoing()[0]; e.Failed() != want || e.Hurt != want || (len(e.Examples) > 0) != (want > 0) {
			t.Errorf("%+v", e)
		}
	}
}

func TestEachDearerCauseIsAnEpisodeThatLeadsWithWhatUsersFelt(t *testing.T) {
	var tracker Tracker
	ended := collect(&tracker)
	work := &verdict.WorkChange{}
	for measure, means := range map[load.Measure][2]float64{load.TTFT: {0.4, 3.1}, load.CacheHits: {0.94, 0.02}, load.Pace: {0.02, 0.021}} {
		work.Usual[measure].Add(means[0], 1)
		work.Recent[measure].Add(means[1], 1)
	}
	for i, cause := range []verdict.Cause{verdict.Unknown, verdict.Unknown, verdict.Unknown, verdict.CacheMisses, verdict.KVPressure} {
		f := finding(verdict.Degraded, cause, 1)
		f.Work, f.Engine, f.DrivenBy = work, "vLLM", []verdict.Driver{{Name: "tenant", Value: "agents", Share: 0.91}}
		f.Baseline, f.PaceChange, f.Recovered = 0.02, &verdict.PaceChange{Prompts: 0.001}, at(60*i)
		tracker.Observe(at(60*i), &f)
	}
	const want = "TTFT was 3.1 s (up from 400 ms). Prefix-cache hits fell from 94% to 2%; 91% of the added work was tenant=agents."
	if len(*ended) != 1 || (*ended)[0].Summary != want || (*ended)[0].DrivenBy["tenant"] != "agents" {
		t.Fatalf("got %+v", *ended)
	}
	if e := (*ended)[0]; math.Abs(e.Pace-e.UsualPace-e.PaceChange.Total()) > 1e-12 || e.Pace == 0 {
		t.Errorf("%+v is not %g less %g", e.PaceChange, e.Pace, e.UsualPace)
	}
	if advice := tracker.Ongoing()[0].Advice; !strings.Contains(advice, "--max-num-seqs") {
		t.Errorf("the advice for vLLM's cache is %q", advice)
	}
}

func TestABriefCauseDoesNotNameALongEpisode(t *testing.T) {
	for minutes, want := range map[int]verdict.Cause{3: verdict.Unknown, 60: verdict.LongPrompts} {
		tracker := &Tracker{}
		for minute := range 180 {
			f, prompt := finding(verdict.Degraded, verdict.Unknown, 1), 4000.0
			if minute >= 30 && minute < 30+minutes {
				f.Cause, prompt = verdict.LongPrompts, 20000
			}
			f.Work = &verdict.WorkChange{}
			f.Work.Usual[load.PromptTokens].Add(4000, 1)
			f.Work.Recent[load.PromptTokens].Add(prompt, 1)
			tracker.Observe(at(60*minute), &f)
		}
		e := tracker.Ongoing()[0]
		if e.Cause != want || want == verdict.LongPrompts && !strings.Contains(e.Summary, "from 4,000 to 20,000") {
			t.Errorf("after %d minutes of long prompts: %s. %s", minutes, e.Cause, e.Summary)
		}
	}
}
