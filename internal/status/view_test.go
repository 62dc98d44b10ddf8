package status

import (
	"html"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/tokenpace/tokenpace/internal/engine"
	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// wantText checks that a page's text has the texts, in order. One that starts with "!" must be nowhere in it.
func wantText(t *testing.T, b *rig, target string, wants ...string) {
	t.Helper()
	w := get(b, target)
	if w.Code != http.StatusOK {
		t.Fatalf("%d: %s", w.Code, w.Body)
	}
	text := strings.Join(strings.Fields(html.UnescapeString(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(w.Body.String(), " "))), " ")
	rest := text
	for _, want := range wants {
		var found bool
		if unwanted, is := strings.CutPrefix(want, "!"); is {
			if strings.Contains(text, unwanted) {
				t.Fatalf("%q is in %s", unwanted, text)
			}
		} else if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("%q is not in its place in %s", want, text)
		}
	}
}

func wantMarkup(t *testing.T, b *rig, target string, wants ...string) {
	t.Helper()
	page := html.UnescapeString(get(b, target).Body.String())
	for _, want := range wants {
		if !strings.Contains(page, want) {
			t.Errorf("no %s in %s", want, page)
		}
	}
}

func sidecarBoard() *rig { return newRig(Info{Upstream: "gpu:8000", ProxyAddress: "[::]:8480"}) }

func TestPageSaysWhatToDoWithNoTraffic(t *testing.T) {
	b := sidecarBoard()
	wantText(t, b, "/", "No traffic yet", "curl -N http://localhost:8480/v1/chat", "!are simulated")
	wantMarkup(t, b, "/api/v1/status", `"models":[]`, `"episodes":[]`, `"slowest_requests":[]`)
	b.AddRecord(&request.Record{Outcome: request.Rejected, Status: 401})
	wantText(t, b, "/", "No request has succeeded", "rejected 401")
	wantText(t, newRig(Info{Simulated: true}), "/", "are simulated")
	wantText(t, newRig(Info{ProxyAddress: "[::]:8480", ProxyTLS: true}), "/", "curl -N https://localhost:8480/", "!http://")
}

func TestNamesStayText(t *testing.T) {
	const hostile = `<img src=x onerror="alert(1)">`
	b := sidecarBoard()
	b.AddTick(at(0), []verdict.Status{judged("a&b", verdict.Healthy), judged(hostile, verdict.Contended)}, []verdict.Change{{Time: at(1), Model: hostile}})
	b.AddRecord(stream(hostile, 1))
	b.UpstreamFailed(at(1), true, hostile)
	b.AddTick(at(2), b.models, nil)
	for _, target := range []string{"/", "/?model=%3Cimg+src%3Dx+onerror%3D%22alert(1)%22%3E", "/?model=%3Cimg+src%3Dx"} {
		if page := get(b, target).Body.String(); strings.Contains(page, "<img src=x") || !strings.Contains(page, `href="?model=a%26b"`) {
			t.Errorf("got %s", page)
		}
	}
}

func TestEverythingIsInTheReadersZone(t *testing.T) {
	b := sidecarBoard()
	slow := judged("m", verdict.Contended)
	slow.Finding.Since = at(0)
	b.AddTick(at(0), []verdict.Status{slow}, []verdict.Change{{Time: at(0), Model: "m", State: slow.State, Finding: slow.Finding}})
	b.AddRecord(stream("m", 1))
	b.AddRecord(stream("m", 2))
	b.AddTick(at(1), []verdict.Status{slow}, nil)
	wantText(t, b, "/?utc_offset=330", "since 14:30;", "Episodes", "since 14:30:00", "Changes of state", "since 14:30;", "times in UTC+05:30", "!09:00")
	wantMarkup(t, b, "/?utc_offset=330", `"14:30:00 · contended",[["queue","queue","1.50 s"]`, `"the hour from 14:30"`, "since Mar 2, 14:30 UTC+05:30")
	wantText(t, b, "/?tz=No/Where&utc_offset=60", "since 10:00;")
}

func TestAChoiceNarrowsEverythingAndOutlastsItsModel(t *testing.T) {
	b := sidecarBoard()
	b.AddTick(at(0), []verdict.Status{judged("calm", verdict.Healthy), judged("slow", verdict.Contended)}, []verdict.Change{{Model: "slow"}})
	b.AddRecord(stream("calm", 1))
	for range 2 * maxRequests {
		b.AddRecord(stream("slow", 2))
	}
	wantText(t, b, "/", "1 contended 1 healthy", "Episodes of all models", "contended slow decode slow", "id-of-slow")
	wantText(t, b, "/?keep=model%3Dcalm", "Episodes of all models", "healthy calm for", "id-of-slow")
	wantText(t, b, "/?model=calm", "Show all", "healthy calm for", "Recent requests of calm", "of 1 request.", "id-of-calm", "!id-of-slow", "!Episodes", "!Changes of state")
	b.AddTick(at(1), b.models[1:], nil)
	wantText(t, b, "/?model=calm", "calm is not listed now", "!id-of-slow", "!Episodes")
	wantText(t, b, "/?keep=model%3Dcalm", "contended slow decode slow for")
	b.AddTick(at(2), nil, nil)
	wantText(t, b, "/?model=slow", "slow is not listed now", "Episodes of slow", "id-of-slow")
}

func TestAnUpstreamThatCannotBeReachedComesFirstUntilItAnswers(t *testing.T) {
	b := sidecarBoard()
	healthy := []verdict.Status{judged("m", verdict.Healthy)}
	b.UpstreamFailed(at(5), true, "connect: connection refused")
	b.AddRecord(&request.Record{Start: request.Time{Time: at(5)}, Model: "m", Outcome: request.Error, Status: 503, ProxyError: "unreachable"})
	b.AddRecord(&request.Record{Start: request.Time{Time: at(4)}, Model: "m", Outcome: request.Interrupted, Status: 200})
	b.AddTick(at(600), healthy, nil)
	wantText(t, b, "/", "unreachable · tokenpace", "cannot reach gpu:8000: connection refused", "1 request failed", "Start the server", "Outcomes", "!healthy", "!error 503")
	wantMarkup(t, b, "/", `in <code class="flag">--upstream</code>.`)
	wantMarkup(t, b, "/", `["error","error","1"]`)
	wantMarkup(t, b, "/api/v1/status", `"upstream_problem":{"kind":"unreachable"`)

	b.AddRecord(&request.Record{Start: request.Time{Time: at(601)}, Model: "m", Outcome: request.Error, Status: 503})
	wantText(t, b, "/", "error 503", "!cannot reach")
}

func TestAFailedHealthCheckIsSoonForgotten(t *testing.T) {
	b := sidecarBoard()
	b.UpstreamFailed(at(0), false, "it closed the connection")
	b.AddTick(at(1), nil, nil)
	wantText(t, b, "/", "no reply from gpu:8000: it closed the connection", "!No traffic yet")
	b.AddTick(at(31), nil, nil)
	wantText(t, b, "/", "No traffic yet", "!no reply")
}

func TestTheBannerShowsTheDetectorsSilence(t *testing.T) {
	second := 0
	pass := func(b *rig, seconds int, activity Activity) {
		b.SetActivity(map[string]Activity{"_other": activity})
		for range seconds {
			second++
			b.AddTick(at(second), nil, nil)
		}
	}
	b := sidecarBoard()
	pass(b, 3, Activity{Waiting: 2})
	wantText(t, b, "/", "Waiting for the first answer", "2 requests in flight with no output", "Requests in flight", "!No traffic yet")
	pass(b, 8, Activity{Waiting: 1})
	b.SetSilence(&verdict.Silence{Since: at(1), GivenUp: 1})
	wantText(t, b, "/", "no answer from gpu:8000 for 10 s", "1 request in flight with no output; 1 request given up")
	wantMarkup(t, b, "/", `["waiting","waiting","2"]`)
	b.SetSilence(nil)
	wantText(t, b, "/", "!no answer")
}

func TestRowsTellWaitingFromWork(t *testing.T) {
	b := sidecarBoard()
	b.AddRecord(&request.Record{Outcome: request.OK, Stream: true, TimingDisturbed: true, Duration: 9})
	b.AddRecord(&request.Record{Outcome: request.OK, Duration: 9})
	wantText(t, b, "/", "timing disturbed", "Unstreamed calls, by their length", "unstreamed 9.00 s", "!waited", "!By the wait")
	if got := b.Snapshot().Slowest; len(got) != 1 || got[0].TimingDisturbed {
		t.Errorf("the slowest are %+v", got)
	}
	held := stream("m", 1)
	held.Held, held.TTFT = new(2.0), new(3.25)
	b.AddRecord(held)
	b.AddTick(at(1), []verdict.Status{judged("m", verdict.Healthy)}, nil)
	wantMarkup(t, b, "/", `["prefill","prefill","250 ms"],["held","held","2.00 s"],["","in all","3.25 s"]`, `<rect class="held"`)
}

func TestTheSlowestPacesAreListedThoughTheyDidNotWait(t *testing.T) {
	b := sidecarBoard()
	slow, short := stream("slow", 0), stream("short", 0)
	slow.TPOT = new(0.08)
	short.TPOT = new(0.5)
	short.OutputTokens = new(int64(2))
	b.AddRecord(slow)
	b.AddRecord(short)
	for range 2 * maxRequests {
		b.AddRecord(stream("m", 1))
	}
	wantText(t, b, "/", "Slowest requests", "80.0 ms", "id-of-slow", "!id-of-short")
}

func TestModelsPastTheCapGetANote(t *testing.T) {
	b := newRig(Info{MaxModels: 2})
	b.AddTick(at(0), []verdict.Status{judged("a", verdict.Healthy)}, nil)
	b.AddRecord(stream("b", 0))
	b.AddTick(at(1), []verdict.Status{judged("a", verdict.Healthy), judged("b", verdict.Healthy)}, nil)
	b.AddRecord(stream("b", 0))
	wantText(t, b, "/", "!max-models")
	b.AddRecord(stream("c", 0))
	wantText(t, b, "/", "Only 2 models get a verdict", "1 request went to others, such as c", "--metrics.max-models")
}

func TestFailingAndCapacityAreShown(t *testing.T) {
	b := sidecarBoard()
	s := judged("m", verdict.Failing)
	s.Finding.Ended, s.Finding.Failed = 10, load.Failures{Throttled: 4}
	s.Capacity = new(48.0)
	s.Limit = verdict.LimitSlots
	s.Utilization = new(0.83)
	b.AddTick(at(0), []verdict.Status{s}, nil)
	wantText(t, b, "/", "failing · tokenpace", "failing throttled m", "40% of requests fail", "quota", "Failed 40%", "Carries 48 streams", "83% is in use", "Outcomes", "Episodes")
	wantMarkup(t, b, "/api/v1/status", `"cause":"throttled"`, `"capacity_streams":48`, `"utilization_ratio":0.83`, `"capacity":"carries 48 streams`)
}

func TestTheFleetComesWorstFirst(t *testing.T) {
	b := newRig(Info{Watching: "8 engines"})
	wantText(t, b, "/", "watching 8 engines", "No engine yet")
	worse := replica("d:1", verdict.Contended)
	worse.Finding.Ratio = 2
	b.SetTargets([]engine.Health{
		{Instance: "a:1", Condition: engine.Up},
		{Instance: "e:1", Condition: engine.Down, Detail: "Connection refused.", Since: at(-100)},
		{Instance: "f:1", Condition: engine.Slow, Detail: "No whole page in 4 s."},
		{Instance: "g:1", Condition: engine.Huge, Detail: "Its page is over 8 MB."},
		{Instance: "h:1", Condition: engine.Up, Detail: "Its metrics give no pace.", Gauges: engine.Gauges{Running: new(3.0), Waiting: new(7.0)}},
	})
	b.AddTick(at(0), []verdict.Status{
		replica("a:1", verdict.Healthy), replica("b:1", verdict.Saturated), replica("c:1", verdict.Contended), worse, replica("f:1", verdict.Healthy),
	}, nil)
	wantText(t, b, "/", "down · tokenpace", "Fleet 1 down 1 metrics time out 1 metrics too large 2 contended 1 saturated 1 healthy",
		"Replicas that have shown no model", "down e:1 Since 08:58:20. Connection refused.", "metrics too large g:1", "h:1 Its metrics give no pace. 3 7",
		"Instruct", "metrics time out f:1", "No whole page in 4 s.", "contended d:1", "the GPU is shared", "2.00×", "contended c:1", "saturated b:1", "healthy a:1",
		"Incidents", "on 2 replicas", "!Recent requests", "!Time to first token", "!provider")
	wantText(t, b, "/?model=meta-llama%2FLlama-3.1-70B-Instruct&instance=b%3A1", "Instruct on b:1 for", "Requests queued", "!Decode was")
	wantMarkup(t, b, "/api/v1/status", `"targets":[{"instance":"a:1"`, `"ongoing":true,"instance":"b:1"`)
}

func TestASidecarShowsTheNoteOnItsEngine(t *testing.T) {
	b := sidecarBoard()
	b.SetTargets([]engine.Health{{Instance: "gpu:8000", Condition: engine.Up, Detail: "None has passed <here>. Run `tokenpace watch URL`."}})
	wantText(t, b, "/", "None has passed <here>. Run tokenpace watch URL", "No traffic yet", "!Fleet", "!Models")
}

func TestALargeFleetShowsItsReplicasOnDemand(t *testing.T) {
	b, _ := fullFleet()
	wantText(t, b, "/", "20 contended 180 healthy", "Show 200 replicas", "10.0.0.0:8000", "10.0.0.10:8000", "10.0.0.20:8000", "!10.0.0.30:8000", "on 20 replicas")
	wantText(t, b, "/?open=meta-llama%2FLlama-3.1-70B-Instruct", "Hide replicas", "10.0.0.190:8000", "10.0.0.2:8000", "10.0.0.11:8000", "10.0.0.199:8000")
	wantText(t, b, "/?filter=0.0.19", "10.0.0.190:8000", "10.0.0.19:8000", "10.0.0.199:8000", "!10.0.0.20:8000")
	wantText(t, b, "/?filter=%3Cb%3E", "Nothing matches the filter")
}

func TestAModelShowsItsOwnRequestsAsRunning(t *testing.T) {
	b, one, other := sidecarBoard(), judged("one", verdict.Healthy), judged("other", verdict.Healthy)
	one.Finding.OtherStreams, other.Finding.OtherStreams = 1, 3
	b.AddTick(at(0), []verdict.Status{one, other}, nil)
	wantText(t, b, "/", "healthy one", "1.50× 3 ", "healthy other", "1.50× 1 ", "Running 3 ")
}

func TestTheBannerGoesOnceAConnectionCanBeMadeUnlessTLSFails(t *testing.T) {
	for reason, want := range map[string]string{"connection refused": "!cannot reach", "its certificate is not trusted": "cannot reach"} {
		b := sidecarBoard()
		b.UpstreamFailed(at(0), true, reason)
		b.UpstreamAccepted()
		wantText(t, b, "/", want)
	}
}
