package episode

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

const maxEpisodes = 100

// Log follows the episodes of a running process, over all its replicas, and keeps the last that have ended.
// It is safe for concurrent use.
type Log struct {
	instance, upstream string
	source             Source

	mu       sync.Mutex
	trackers map[string]*Tracker // by replica; a sidecar's has no name
	ongoing  []Episode
	ended    []Episode // oldest first
	// news are those that ended in this tick.
	news []Episode
}

// NewLog returns an empty log. The instance and the upstream name a sidecar's episodes.
func NewLog(instance, upstream string, source Source) *Log {
	return &Log{instance: instance, upstream: upstream, source: source, trackers: map[string]*Tracker{}}
}

func (l *Log) tracker(replica string) *Tracker {
	t := l.trackers[replica]
	if t == nil {
		t = &Tracker{Instance: cmp.Or(replica, l.instance), Upstream: l.upstream, Source: l.source, OnEnd: l.keep}
		l.trackers[replica] = t
	}
	return t
}

// AddRecord takes a sidecar's request at its end.
func (l *Log) AddRecord(rec *request.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tracker("").AddRecord(rec)
}

// AddRequests counts requests of which an engine's metrics tell only that they ended.
func (l *Log) AddRequests(at time.Time, replica, model string, count int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tracker(replica).AddRequests(at, model, count)
}

// subject names a model on a replica.
type subject struct{ replica, model string }

// Tick takes every model's status. It returns the episodes that ended with it, then those that go on.
func (l *Log) Tick(now time.Time, models []verdict.Status) []Episode {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.news, l.ongoing = nil, nil
	listed, present := map[subject]bool{}, map[string]bool{"": true}
	for i := range models {
		s := &models[i]
		listed[subject{s.Instance, s.Model}], present[s.Instance] = true, true
		l.tracker(s.Instance).Observe(now, &s.Finding)
	}
	for replica, t := range l.trackers {
		t.Keep(func(model string) bool { return listed[subject{replica, model}] })
		l.ongoing = append(l.ongoing, t.Ongoing()...)
		if !present[replica] {
			delete(l.trackers, replica)
		}
	}
	slices.SortFunc(l.ongoing, newerFirst)
	return slices.Concat(l.news, l.ongoing)
}

// List gives the episodes that go on, then those that have ended, each with the newest first.
func (l *Log) List() []Episode {
	l.mu.Lock()
	all := append(append([]Episode{}, l.ongoing...), l.ended...)
	firstEnded := len(l.ongoing)
	l.mu.Unlock()
	slices.SortStableFunc(all[firstEnded:], newerFirst)
	return all
}

// keep makes room at the cost of the model that has the most episodes, so that one that flaps pushes out only its own.
func (l *Log) keep(e Episode) {
	l.news = append(l.news, e)
	l.ended = append(l.ended, e)
	if len(l.ended) <= maxEpisodes {
		return
	}
	of := func(i int) subject { return subject{l.ended[i].Instance, l.ended[i].Model} }
	counts := map[subject]int{}
	for i := range l.ended {
		counts[of(i)]++
	}
	most := 0
	for i := range l.ended {
		if counts[of(i)] > counts[of(most)] {
			most = i
		}
	}
	l.ended = slices.Delete(l.ended, most, most+1)
}

func newerFirst(a, b Episode) int {
	return cmp.Or(b.From.Compare(a.From), cmp.Compare(a.Instance, b.Instance), cmp.Compare(a.Model, b.Model))
}
