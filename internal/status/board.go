// Package status keeps a little recent history, and serves it as the status page and its API.
package status

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/record"
)

const (
	maxRequests = 10
	maxChanges  = 20
	// maxUnlisted bounds the histories of models that the detector has not named yet.
	maxUnlisted = 8
	// slowestFor is how long a request can count among the slowest, in two halves.
	slowestFor = time.Hour
)

// Info describes the sidecar.
type Info struct {
	Version      string `json:"version"`
	Upstream     string `json:"upstream"`
	ProxyAddress string `json:"proxy_address,omitempty"`
	BaselineID   string `json:"baseline_id,omitempty"`
	// Simulated says that the upstream is the demo's engine.
	Simulated bool `json:"simulated"`
}

// Snapshot is the body of /api/v1/status. Its lists of requests and changes have the newest, or slowest, first.
type Snapshot struct {
	Info
	Time     time.Time        `json:"time"`
	Requests int64            `json:"requests_total"`
	Models   []drift.Status   `json:"models"`
	Changes  []drift.Change   `json:"changes"`
	Recent   []*record.Record `json:"recent_requests"`
	Slowest  []*record.Record `json:"slowest_requests"`
}

// Board is safe for concurrent use, and its memory is bounded.
type Board struct {
	info Info
	site *site

	mu        sync.Mutex
	now       time.Time
	requests  int64
	models    []drift.Status
	histories map[string]*history
	changes   []drift.Change
	recent    []*record.Record
	slowest   []*record.Record
	// slowestBefore holds those of the half that ended at slowestSince.
	slowestBefore []*record.Record
	slowestSince  time.Time
}

// NewBoard returns a board that has seen nothing.
func NewBoard(info Info) *Board {
	return &Board{info: info, site: newSite(), histories: map[string]*history{}}
}

// AddRecord notes a request that has ended.
func (b *Board) AddRecord(rec *record.Record) {
	kept := detach(rec)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests++
	b.recent = insert(b.recent, 0, kept, maxRequests)
	if waitIsKnown(kept) && kept.Outcome != record.Rejected && kept.Outcome != record.Throttled {
		place, _ := slices.BinarySearchFunc(b.slowest, kept, slowerFirst)
		b.slowest = insert(b.slowest, place, kept, maxRequests)
	}
	if kept.Outcome != record.OK || kept.TTFT == nil {
		return
	}
	if b.histories[kept.Model] == nil && len(b.histories) < len(b.models)+maxUnlisted {
		b.histories[kept.Model] = newHistory()
	}
	if h := b.histories[kept.Model]; h != nil {
		h.addRecord(kept)
	}
}

// AddTick notes the detector's view, which the board keeps: the caller must not change it afterwards.
func (b *Board) AddTick(now time.Time, models []drift.Status, changes []drift.Change) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.now, b.models = now, models
	listed := make(map[string]*history, len(models))
	for i := range models {
		h := b.histories[models[i].Model]
		if h == nil {
			h = newHistory()
		}
		h.addStatus(now, &models[i])
		listed[models[i].Model] = h
	}
	b.histories = listed
	for _, change := range changes {
		b.changes = insert(b.changes, 0, change, maxChanges)
	}
	if b.slowestSince.IsZero() {
		b.slowestSince = now
	} else if now.Sub(b.slowestSince) >= slowestFor/2 {
		b.slowestBefore, b.slowest, b.slowestSince = b.slowest, nil, now
	}
}

// Snapshot returns the present state.
func (b *Board) Snapshot() Snapshot {
	b.mu.Lock()
	defer b.mu.Unlock()
	slowest := append(append([]*record.Record{}, b.slowest...), b.slowestBefore...)
	slices.SortStableFunc(slowest, slowerFirst)
	return Snapshot{
		Info: b.info, Time: b.now.UTC(), Requests: b.requests,
		Models:  append([]drift.Status{}, b.models...),
		Changes: append([]drift.Change{}, b.changes...),
		Recent:  append([]*record.Record{}, b.recent...),
		Slowest: slowest[:min(len(slowest), maxRequests)],
	}
}

func (b *Board) historyOf(model string) history {
	b.mu.Lock()
	defer b.mu.Unlock()
	if h := b.histories[model]; h != nil {
		return history{step: h.step, bins: slices.Clone(h.bins)}
	}
	return *newHistory()
}

func insert[T any](list []T, place int, item T, limit int) []T {
	if place >= limit {
		return list
	}
	return slices.Insert(list[:min(len(list), limit-1)], place, item)
}

func waitIsKnown(rec *record.Record) bool { return rec.TTFT != nil || !rec.TimingDisturbed }

// wait is how long a client saw no output.
func wait(rec *record.Record) float64 {
	if rec.TTFT != nil {
		return *rec.TTFT
	}
	return rec.Duration
}

func slowerFirst(a, b *record.Record) int { return cmp.Compare(wait(b), wait(a)) }

// detach copies what the board shows of a record.
func detach(r *record.Record) *record.Record {
	return &record.Record{
		V: r.V, Start: r.Start, Model: r.Model, Operation: r.Operation, Stream: r.Stream, Status: r.Status, Outcome: r.Outcome,
		Probe: r.Probe, RequestID: r.RequestID, TraceID: r.TraceID, Concurrency: r.Concurrency, TimingDisturbed: r.TimingDisturbed,
		InputTokens: clone(r.InputTokens), OutputTokens: clone(r.OutputTokens), TokenSource: r.TokenSource,
		TTFT: clone(r.TTFT), Decode: clone(r.Decode), Duration: r.Duration, TPOT: clone(r.TPOT),
		Transit: clone(r.Transit), ModelLoad: clone(r.ModelLoad), Queue: clone(r.Queue), Prefill: clone(r.Prefill), PhaseSource: r.PhaseSource,
	}
}

func clone[T any](field *T) *T {
	if field == nil {
		return nil
	}
	return new(*field)
}
