package status

import (
	"cmp"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
)

const (
	maxRequests = 10
	// slowestFor is how long a request can count among the slowest, in two halves.
	slowestFor = time.Hour
	// minPaceTokens keeps out replies so short that one gap is their whole pace.
	minPaceTokens = 8
)

// The ways in which a request can be among the slowest.
const (
	byPace = iota
	byWait
	// byLength is for calls that ran unstreamed, whose time without output is work and not waiting.
	byLength
	rankingCount
)

// requestLists holds the requests worth showing. Lists share records, which never change.
type requestLists struct {
	count  int64
	recent []*request.Record
	// slowest are those since halfSince, and slowestBefore those of the half of slowestFor before it.
	slowest, slowestBefore [rankingCount][]*request.Record
	halfSince              time.Time
}

func (l *requestLists) add(rec *request.Record) {
	l.count++
	l.recent = insert(l.recent, 0, rec, maxRequests)
	if rec.TPOT != nil && (rec.OutputTokens == nil || *rec.OutputTokens >= minPaceTokens) {
		l.rank(byPace, rec)
	}
	switch {
	case rec.Outcome == request.Rejected || rec.Outcome == request.Throttled:
	case rec.TTFT == nil && rec.TimingDisturbed: // a slow client or a starved sidecar hid its wait
	case ranUnstreamed(rec):
		l.rank(byLength, rec)
	default:
		l.rank(byWait, rec)
	}
}

func (l *requestLists) rank(ranking int, rec *request.Record) {
	place, _ := slices.BinarySearchFunc(l.slowest[ranking], rec, orderOf(ranking))
	l.slowest[ranking] = insert(l.slowest[ranking], place, rec, maxRequests)
}

// worst gives the slowest of some rankings, which must share an order.
func (l *requestLists) worst(limit int, rankings ...int) []*request.Record {
	all := []*request.Record{}
	for _, ranking := range rankings {
		all = append(append(all, l.slowest[ranking]...), l.slowestBefore[ranking]...)
	}
	slices.SortStableFunc(all, orderOf(rankings[0]))
	return all[:min(len(all), limit)]
}

func (l *requestLists) tick(now time.Time) {
	if l.halfSince.IsZero() {
		l.halfSince = now
	} else if now.Sub(l.halfSince) >= slowestFor/2 {
		l.slowestBefore = l.slowest
		l.slowest = [rankingCount][]*request.Record{}
		l.halfSince = now
	}
}

func (l *requestLists) clone() requestLists {
	copied := *l
	copied.recent = slices.Clone(l.recent)
	for ranking := range l.slowest {
		copied.slowest[ranking] = slices.Clone(l.slowest[ranking])
	}
	return copied
}

func ranUnstreamed(rec *request.Record) bool { return rec.Outcome == request.OK && !rec.Stream }

// wait is how long a client saw no output.
func wait(rec *request.Record) float64 { return *cmp.Or(rec.TTFT, &rec.Duration) }

func orderOf(ranking int) func(a, b *request.Record) int {
	if ranking == byPace {
		return slowerPace
	}
	return longerWait
}

func longerWait(a, b *request.Record) int { return cmp.Compare(wait(b), wait(a)) }

func slowerPace(a, b *request.Record) int { return cmp.Compare(*b.TPOT, *a.TPOT) }

// detach copies what the board shows of a record.
func detach(r *request.Record) *request.Record {
	return &request.Record{
		V: r.V, Start: r.Start, Model: r.Model, Operation: r.Operation, Stream: r.Stream,
		Status: r.Status, Outcome: r.Outcome, ProxyError: r.ProxyError,
		Probe: r.Probe, RequestID: r.RequestID, TraceID: r.TraceID, Concurrency: r.Concurrency, TimingDisturbed: r.TimingDisturbed,
		InputTokens: clone(r.InputTokens), OutputTokens: clone(r.OutputTokens), TokenSource: r.TokenSource, HiddenWork: r.HiddenWork,
		TTFT: clone(r.TTFT), Decode: clone(r.Decode), Duration: r.Duration, TPOT: clone(r.TPOT), TPOTSource: r.TPOTSource,
		Transit: clone(r.Transit), ModelLoad: clone(r.ModelLoad), Queue: clone(r.Queue), Prefill: clone(r.Prefill), Held: clone(r.Held),
		PhaseSource: r.PhaseSource, PhasesRough: r.PhasesRough,
	}
}

func clone[T any](field *T) *T {
	if field == nil {
		return nil
	}
	return new(*field)
}
