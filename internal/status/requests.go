package status

import (
	"cmp"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/record"
)

const (
	maxRequests = 10
	// slowestFor is how long a request can count among the slowest, in two halves.
	slowestFor = time.Hour
	// minPaceTokens keeps out replies so short that one gap is their whole pace.
	minPaceTokens = 8
)

// requestLists holds the requests worth showing. Lists share records, which never change.
type requestLists struct {
	count          int64
	recent         []*record.Record
	byWait, byPace ranking
	halfSince      time.Time
}

// ranking holds the worst requests of this half of slowestFor, and of the one before.
type ranking struct{ current, before []*record.Record }

func (r *ranking) add(rec *record.Record, worse func(a, b *record.Record) int) {
	place, _ := slices.BinarySearchFunc(r.current, rec, worse)
	r.current = insert(r.current, place, rec, maxRequests)
}

func (r *ranking) list(worse func(a, b *record.Record) int) []*record.Record {
	all := append(append([]*record.Record{}, r.current...), r.before...)
	slices.SortStableFunc(all, worse)
	return all[:min(len(all), maxRequests)]
}

func (l *requestLists) add(rec *record.Record) {
	l.count++
	l.recent = insert(l.recent, 0, rec, maxRequests)
	if waitIsKnown(rec) && rec.Outcome != record.Rejected && rec.Outcome != record.Throttled {
		l.byWait.add(rec, longerWait)
	}
	if rec.TPOT != nil && (rec.OutputTokens == nil || *rec.OutputTokens >= minPaceTokens) {
		l.byPace.add(rec, slowerPace)
	}
}

func (l *requestLists) tick(now time.Time) {
	if l.halfSince.IsZero() {
		l.halfSince = now
	} else if now.Sub(l.halfSince) >= slowestFor/2 {
		l.byWait, l.byPace, l.halfSince = ranking{before: l.byWait.current}, ranking{before: l.byPace.current}, now
	}
}

func (l *requestLists) clone() requestLists {
	copied := *l
	copied.recent, copied.byWait.current, copied.byPace.current = slices.Clone(l.recent), slices.Clone(l.byWait.current), slices.Clone(l.byPace.current)
	return copied
}

// waitIsKnown is false where a slow client or a starved sidecar hid the wait,
// and for a call that ran unstreamed, whose length is work and not waiting.
func waitIsKnown(rec *record.Record) bool {
	if rec.TTFT != nil {
		return true
	}
	if rec.Outcome == record.OK && !rec.Stream {
		return rec.Queue != nil
	}
	return !rec.TimingDisturbed
}

// wait is how long a client saw no output or, for an unstreamed reply, how long the server took to start it.
func wait(rec *record.Record) float64 {
	switch {
	case rec.TTFT != nil:
		return *rec.TTFT
	case rec.Outcome == record.OK && !rec.Stream:
		return record.Value(rec.Transit) + record.Value(rec.ModelLoad) + record.Value(rec.Queue) + record.Value(rec.Prefill)
	}
	return rec.Duration
}

func longerWait(a, b *record.Record) int { return cmp.Compare(wait(b), wait(a)) }

func slowerPace(a, b *record.Record) int { return cmp.Compare(*b.TPOT, *a.TPOT) }

// detach copies what the board shows of a record.
func detach(r *record.Record) *record.Record {
	return &record.Record{
		V: r.V, Start: r.Start, Model: r.Model, Operation: r.Operation, Stream: r.Stream, Status: r.Status, Outcome: r.Outcome, ProxyError: r.ProxyError,
		Probe: r.Probe, RequestID: r.RequestID, TraceID: r.TraceID, Concurrency: r.Concurrency, TimingDisturbed: r.TimingDisturbed,
		InputTokens: clone(r.InputTokens), OutputTokens: clone(r.OutputTokens), TokenSource: r.TokenSource, HiddenWork: r.HiddenWork,
		TTFT: clone(r.TTFT), Decode: clone(r.Decode), Duration: r.Duration, TPOT: clone(r.TPOT), TPOTSource: r.TPOTSource,
		Transit: clone(r.Transit), ModelLoad: clone(r.ModelLoad), Queue: clone(r.Queue), Prefill: clone(r.Prefill), Held: clone(r.Held),
		PhaseSource: r.PhaseSource,
	}
}

func clone[T any](field *T) *T {
	if field == nil {
		return nil
	}
	return new(*field)
}
