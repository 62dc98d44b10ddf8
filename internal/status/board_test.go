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

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func at(seconds int) time.Time { return time.Date(2026, 3, 2, 9, 0, seconds, 0, time.UTC) }

func stream(model string, queue float64) *request.Record {
	return &request.Record{
		Start: request.Time{Time: at(0)}, Model: model, Stream: true, Outcome: request.OK, Status: 200, RequestID: "id-of-" + model,
		TTFT: new(queue + 0.25), Queue: new(queue), Prefill: new(0.25), Decode: new(1.0), TPOT: new(0.02), Duration: queue + 1.25,
		PhaseSource: request.PhasesEstimated, GapsMS: []float64{1},
	}
}

func judged(model string, state verdict.State) verdict.Status {
	cause := map[verdict.State]verdict.Cause{verdict.Contended: verdict.SlowDecode, verdict.Saturated: verdict.OwnQueue, verdict.Failing: verdict.Throttled}[state]
	return verdict.Status{
		Model: model, State: state, Cause: cause, Since: at(0),
		Finding: verdict.Finding{Model: model, State: state, Cause: cause, Window: 60, Pace: 0.03, Expected: 0.02, Ratio: 1.5, Streams: 4},
		Pace:    new(0.03), ExpectedPace: new(0.02), Streams: new(4.0), UnexplainedRatio: new(1.5), Headroom: new(12.0), Stability: new(1.1),
		Hours: [24]*float64{9: new(0.03)}, Curve: []verdict.CurvePoint{{Streams: 1, Pace: 0.018}, {Streams: 4, Pace: 0.02}},
	}
}

// rig is a board with the log that it reads.
type rig struct{ *Board }

func newRig(info Info) *rig {
	return &rig{NewBoard(info, episode.NewLog("pod-1", info.Upstream, info.Source(), time.Minute))}
}

func (r *rig) AddRecord(rec *request.Record) {
	r.episodes.AddRecord(rec)
	r.Board.AddRecord(rec)
}

func (r *rig) AddTick(now time.Time, models []verdict.Status, changes []verdict.Change) []episode.Incident {
	r.Board.AddTick(now, models, changes)
	_, incidents := r.episodes.Tick(now, models)
	return incidents
}

func get(b *rig, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	b.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	return w
}

func TestRoutes(t *testing.T) {
	b := newRig(Info{})
	for _, path := range []string{"/", "/api/v1/status", "/assets/page.css", "/assets/page.js", "/assets/morph.js", "/assets/readout.js", "/assets/icon.svg"} {
		if w := get(b, path); w.Code != http.StatusOK || !strings.HasPrefix(w.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s: %d, %v", path, w.Code, w.Header())
		}
	}
	if w := get(b, "/v1/models"); w.Code != http.StatusNotFound || !strings.Contains(w.Body.String(), "--listen") {
		t.Errorf("got %d, %s", w.Code, w.Body)
	}
}

func TestSlowestRequestsAreCopiedAndExpire(t *testing.T) {
	b := newRig(Info{})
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
	b.AddTick(at(3600), nil, nil)
	if len(b.Snapshot().Slowest) != 1 {
		t.Errorf("after an hour: %d requests", len(b.Snapshot().Slowest))
	}
}

func TestAnEpisodeIsInTheAPIAndIsHandedOnOnceAtItsEnd(t *testing.T) {
	b := newRig(Info{Upstream: "gpu:8000", ProxyAddress: ":8480"})
	b.AddTick(at(0), []verdict.Status{judged("m", verdict.Contended)}, nil)
	b.AddRecord(stream("m", 1))
	if got := b.AddTick(at(5), []verdict.Status{judged("m", verdict.Contended)}, nil); len(got) != 1 || !got[0].Ongoing {
		t.Errorf("while it lasts: %+v", got)
	}
	if got := b.AddTick(at(6), []verdict.Status{judged("m", verdict.Healthy)}, nil); len(got) != 1 || got[0].Ongoing {
		t.Errorf("at its end: %+v", got)
	}
	if got := b.AddTick(at(7), nil, nil); len(got) > 0 {
		t.Errorf("after its end: %+v", got)
	}
	var api struct{ Episodes []map[string]any }
	if err := json.Unmarshal(get(b, "/api/v1/status").Body.Bytes(), &api); err != nil || len(api.Episodes) != 1 {
		t.Fatalf("%v, %v", err, api)
	}
	for name, want := range map[string]any{
		"from": "2026-03-02T09:00:00Z", "to": "2026-03-02T09:00:06Z", "ongoing": false, "ended_by": "recovery", "instance": "pod-1", "model": "m",
		"state": "contended", "cause": "slow_decode", "requests": 1.0, "slowdown_ratio": 1.5, "peak_ratio": 1.5,
	} {
		if got := api.Episodes[0][name]; got != want {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
}

func TestMemoryIsBounded(t *testing.T) {
	b := newRig(Info{MaxModels: 1})
	var readers sync.WaitGroup
	for second := range 8000 {
		for i := range 2 * maxUnlisted {
			b.AddRecord(stream(fmt.Sprint(second, i), 0))
		}
		if len(b.pasts) > 1+maxUnlisted {
			t.Fatalf("%d pasts", len(b.pasts))
		}
		b.AddTick(at(second), []verdict.Status{judged("m", verdict.Healthy)}, []verdict.Change{{}})
		if second%1000 == 0 {
			readers.Go(func() { get(b, "/") })
		}
	}
	readers.Wait()
	h := b.pastOf(&key{model: "m"}).history
	if len(h.bins) != maxBins || h.step() != lastStep || h.bins[0].pace.Weight != lastStep.Seconds() || len(b.changes) != maxChanges || len(b.pastCap.Models) != maxPastCap {
		t.Errorf("%d bins of %v, the first %+v; %d changes", len(h.bins), h.step(), h.bins[0], len(b.changes))
	}
	b.AddTick(at(8001), []verdict.Status{replica("gone:1", verdict.Healthy)}, nil)
	b.AddTick(at(8002), nil, nil)
	if len(b.pasts) > 0 {
		t.Error("a model or a replica that is no longer listed was kept")
	}
}

func TestEveryOutcomeHasAPlaceInTheHistory(t *testing.T) {
	if got := len(request.Outcomes()); got != outcomeCount {
		t.Errorf("there are %d outcomes", got)
	}
}

func replica(instance string, state verdict.State) verdict.Status {
	s := judged("meta-llama/Llama-3.1-70B-Instruct", state)
	s.Instance, s.Finding.Instance = instance, instance
	return s
}

// fullFleet has watched 200 replicas for over an hour, of which a tenth are contended.
func fullFleet() (*rig, []verdict.Status) {
	b := newRig(Info{Watching: "200 engines"})
	var fleet []verdict.Status
	for i := range 200 {
		fleet = append(fleet, replica(fmt.Sprintf("10.0.0.%d:8000", i), verdict.Healthy))
		if i%10 == 0 {
			fleet[i] = replica(fleet[i].Instance, verdict.Contended)
		}
	}
	for second := 0; second < 4000; second += 5 {
		b.AddTick(at(second), fleet, nil)
	}
	return b, fleet
}

func BenchmarkAddRecord(b *testing.B) {
	board, rec := newRig(Info{}), stream("m", 1)
	for b.Loop() {
		board.AddRecord(rec)
	}
}

func BenchmarkFleetTick(b *testing.B) {
	board, fleet := fullFleet()
	for second := 4000; b.Loop(); second++ {
		board.AddTick(at(second), fleet, nil)
	}
}

func BenchmarkFleetPage(b *testing.B) {
	board, _ := fullFleet()
	for b.Loop() {
		b.ReportMetric(float64(get(board, "/").Body.Len()), "bytes/page")
	}
}

// BenchmarkServe has 32 busy models with an hour's history.
func BenchmarkServe(b *testing.B) {
	board := newRig(Info{ProxyAddress: ":8480"})
	var models []verdict.Status
	for i := range 32 {
		models = append(models, judged(fmt.Sprint("model-", i), verdict.Healthy))
	}
	board.SetActivity(map[string]Activity{"model-0": {Waiting: 1, Decoding: 9}})
	for second := 0; second < 4000; second += 5 {
		board.AddRecord(stream("model-0", 1))
		board.AddTick(at(second), models, nil)
	}
	for name, target := range map[string]string{"page": "/", "api": "/api/v1/status"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(float64(get(board, target).Body.Len()), "bytes")
			}
		})
	}
	b.Run("locked", func(b *testing.B) {
		for b.Loop() {
			board.copyState()
			board.pastOf(nil)
		}
	})
}
