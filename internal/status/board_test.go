package status

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/record"
)

func at(seconds int) time.Time { return time.Date(2026, 3, 2, 9, 0, seconds, 0, time.UTC) }

func stream(model string, queue float64) *record.Record {
	return &record.Record{
		Start: record.Time{Time: at(0)}, Model: model, Stream: true, Outcome: record.OK, RequestID: model,
		TTFT: new(queue + 0.25), Queue: new(queue), Prefill: new(0.25), Decode: new(1.0), Duration: queue + 1.25,
		PhaseSource: record.PhasesEstimated, GapsMS: []float64{1},
	}
}

func judged(model string, state drift.State) drift.Status {
	return drift.Status{
		Model: model, State: state, Since: at(0), Evidence: "because of " + model,
		Pace: new(0.03), ExpectedPace: new(0.02), Streams: new(4.0), UnexplainedRatio: new(1.5), Headroom: new(12.0), Stability: new(1.1),
		Hours: [24]*float64{9: new(0.03)}, Curve: []drift.CurvePoint{{Streams: 1, Pace: 0.018}, {Streams: 4, Pace: 0.02}},
	}
}

func get(b *Board, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	b.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	return w
}

func wantInPage(t *testing.T, b *Board, target string, wants ...string) string {
	t.Helper()
	w := get(b, target)
	for _, want := range wants {
		if w.Code != http.StatusOK || !strings.Contains(w.Body.String(), want) {
			t.Fatalf("%d, and no %q in %s", w.Code, want, w.Body)
		}
	}
	return w.Body.String()
}

func TestPageSaysWhatToDoWithNoTraffic(t *testing.T) {
	b := NewBoard(Info{ProxyAddress: "[::]:8480"})
	if page := wantInPage(t, b, "/", "No traffic yet", "curl -N http://localhost:8480/v1/chat"); strings.Contains(page, "are simulated") {
		t.Error("a real engine is called simulated")
	}
	wantInPage(t, b, "/api/v1/status", `"models":[]`, `"slowest_requests":[]`)
	b.AddRecord(&record.Record{Outcome: record.Rejected, Status: 401})
	wantInPage(t, b, "/", "No request has succeeded", "rejected 401")
	wantInPage(t, NewBoard(Info{Simulated: true}), "/", "are simulated")
}

func TestPageChartsTheWorstModelAndKeepsNamesAsText(t *testing.T) {
	const hostile = `<img src=x onerror="alert(1)">`
	b := NewBoard(Info{})
	b.AddRecord(stream(hostile, 1))
	b.AddRecord(stream(hostile, 2))
	b.AddTick(at(1), []drift.Status{judged("a&b", drift.Healthy), judged(hostile, drift.Contended)}, []drift.Change{{Time: at(1), Model: hostile, State: drift.Contended}})
	page := wantInPage(t, b, "/?utc_offset=330", "Charts for <bdi>&lt;img", "14:30:00: queue 1.50 s, the mean of 2 requests", "1.50×", `href="?model=a%26b"`, "UTC&#43;05:30")
	if strings.Contains(page, "<img src=x") || strings.Count(page, `<svg role="img"`) != 4 {
		t.Errorf("got %s", page)
	}
	wantInPage(t, b, "/?model=a%26b", "Charts for <bdi>a&amp;b", "No streamed reply has ended yet")
}

func TestADisturbedRequestIsNotShownAsALongWait(t *testing.T) {
	b := NewBoard(Info{})
	b.AddRecord(&record.Record{Outcome: record.OK, Stream: true, TimingDisturbed: true, Duration: 9})
	if page := wantInPage(t, b, "/", "timing disturbed"); strings.Contains(page, "waited") || len(b.Snapshot().Slowest) > 0 {
		t.Errorf("got %s", page)
	}
}

func TestRoutes(t *testing.T) {
	b := NewBoard(Info{})
	for _, path := range []string{"/", "/api/v1/status", "/assets/page.css", "/assets/page.js", "/assets/icon.svg"} {
		if w := get(b, path); w.Code != http.StatusOK || !strings.HasPrefix(w.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s: %d, %v", path, w.Code, w.Header())
		}
	}
	if w := get(b, "/v1/models"); w.Code != http.StatusNotFound || !strings.Contains(w.Body.String(), "--listen") {
		t.Errorf("got %d, %s", w.Code, w.Body)
	}
}

func TestSlowestRequestsAreCopiedAndExpire(t *testing.T) {
	b := NewBoard(Info{})
	b.AddTick(at(0), nil, nil)
	for i := range 100 {
		rec := stream("m", float64(i*37%100))
		b.AddRecord(rec)
		*rec.Queue = -1
	}
	b.AddTick(at(1800), nil, nil)
	b.AddRecord(stream("m", 98.5))
	var got Snapshot
	if err := json.Unmarshal(get(b, "/api/v1/status").Body.Bytes(), &got); err != nil {
		t.Fatal(err)
	}
	if len(got.Slowest) != maxRequests || *got.Slowest[0].Queue != 99 || *got.Slowest[1].Queue != 98.5 || *got.Recent[1].Queue != 63 || got.Recent[0].GapsMS != nil || got.Requests != 101 {
		t.Errorf("got %+v", got)
	}
	if b.AddTick(at(3600), nil, nil); len(b.Snapshot().Slowest) != 1 {
		t.Errorf("after an hour: %d requests", len(b.Snapshot().Slowest))
	}
}

func TestMemoryIsBounded(t *testing.T) {
	b := NewBoard(Info{})
	var readers sync.WaitGroup
	for second := range 8000 {
		for i := range 2 * maxUnlisted {
			b.AddRecord(stream(fmt.Sprint(second, i), 0))
		}
		if len(b.histories) > 1+maxUnlisted {
			t.Fatalf("%d histories", len(b.histories))
		}
		b.AddTick(at(second), []drift.Status{judged("m", drift.Healthy)}, []drift.Change{{}})
		if second%1000 == 0 {
			readers.Go(func() { get(b, "/") })
		}
	}
	readers.Wait()
	h := b.historyOf("m")
	if len(h.bins) != maxBins || h.step != lastStep || h.bins[0].pace.count != lastStep.Seconds() || len(b.changes) != maxChanges {
		t.Errorf("%d bins of %v, the first %+v; %d changes", len(h.bins), h.step, h.bins[0], len(b.changes))
	}
	if b.AddTick(at(8001), nil, nil); len(b.histories) > 0 {
		t.Error("a model that is no longer listed was kept")
	}
}

func BenchmarkAddRecord(b *testing.B) {
	board, rec := NewBoard(Info{}), stream("m", 1)
	for b.Loop() {
		board.AddRecord(rec)
	}
}
