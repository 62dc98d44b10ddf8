package episode

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// Log follows the episodes and incidents of a running process, over all its replicas, and keeps the last that have ended.
// It is safe for concurrent use.
type Log struct {
	instance, upstream string
	source             Source
	// gap is as in Join.
	gap time.Duration

	mu       sync.Mutex
	trackers map[string]*Tracker // by replica; a sidecar's has no name
	ongoing  []Episode
	ended    Archive
	// news are the episodes that ended in this tick.
	news []Episode
	// endedAt has the time of the last end in each kind of incident, until the incident's own end has been told.
	endedAt map[Kind]time.Time
	// cut are the episodes that were open when the last process stopped.
	cut []*cutEpisode
	// changes counts the starts and the ends of episodes.
	changes int
}

// NewLog returns an empty log. The instance and the upstream name a sidecar's episodes.
func NewLog(instance, upstream string, source Source, window time.Duration) *Log {
	return &Log{
		instance: instance, upstream: upstream, source: source, gap: TouchWindows * window,
		trackers: map[string]*Tracker{}, endedAt: map[Kind]time.Time{},
	}
}

func (l *Log) tracker(replica string) *Tracker {
	t := l.trackers[replica]
	if t == nil {
		t = &Tracker{Instance: cmp.Or(replica, l.instance), Upstream: l.upstream, Source: l.source}
		t.OnEnd = func(e Episode) { l.news = append(l.news, e) }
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

// Tick takes every model's status. It returns the episodes that ended with it, and the incidents whose end has not been told before.
func (l *Log) Tick(now time.Time, models []verdict.Status) (ended []Episode, incidents []Incident) {
	l.mu.Lock()
	defer l.mu.Unlock()
	wereOpen := len(l.ongoing)
	l.news, l.ongoing = nil, nil
	listed, present, replicas := map[subject]bool{}, map[string]bool{"": true}, map[string]int{}
	for i := range models {
		s := &models[i]
		listed[subject{s.Instance, s.Model}], present[s.Instance] = true, true
		replicas[s.Model]++
		l.tracker(s.Instance).Observe(now, &s.Finding)
	}
	for replica, t := range l.trackers {
		t.Keep(func(model string) bool { return listed[subject{replica, model}] })
		l.ongoing = append(l.ongoing, t.Ongoing()...)
		if !present[replica] {
			delete(l.trackers, replica)
		}
	}
	l.followCut(now)
	slices.SortFunc(l.ongoing, newerFirst)
	for i := range l.news {
		l.ended.add(&l.news[i], l.gap)
		l.endedAt[l.news[i].Kind()] = now
	}
	l.ended.forget(now)
	if len(l.news) > 0 || len(l.ongoing) != wereOpen {
		l.changes++
	}
	return l.news, l.untold(now, replicas)
}

// unfinished gives the incidents whose end has yet to be told, oldest first.
func (l *Log) unfinished() (incidents []Incident) {
	if len(l.endedAt)+len(l.ongoing)+len(l.cut) == 0 {
		return nil
	}
	seen := map[Kind]bool{}
	for _, in := range l.incidents() {
		if _, pending := l.endedAt[in.Kind]; !seen[in.Kind] && (in.Ongoing || pending || l.mayResume(in.Kind)) {
			seen[in.Kind] = true
			incidents = append(incidents, in)
		}
	}
	slices.Reverse(incidents)
	return incidents
}

func (l *Log) mayResume(kind Kind) bool {
	return slices.ContainsFunc(l.cut, func(c *cutEpisode) bool { return c.Kind() == kind })
}

// untold holds back the end of an incident for as long as another of its model's replicas may yet join it.
func (l *Log) untold(now time.Time, replicas map[string]int) []Incident {
	incidents := l.unfinished()
	for i := range incidents {
		in := &incidents[i]
		mayGoOn := replicas[in.Model] > 1 && in.EndedBy != Change && now.Sub(l.endedAt[in.Kind]) < l.gap
		in.Final = !in.Ongoing && !l.mayResume(in.Kind) && !mayGoOn
		if in.Final || in.Ongoing {
			delete(l.endedAt, in.Kind)
		}
		if in.Final {
			l.changes++
		}
		in.Word(time.UTC)
	}
	return incidents
}

// open gives the episodes that the archive does not have yet.
func (l *Log) open() []Episode {
	open := slices.Clone(l.ongoing)
	for _, c := range l.cut {
		if !c.resumed {
			open = append(open, c.lost())
		}
	}
	return open
}

// incidents gives those that go on, then those that have ended, each with the newest first. They are not worded.
func (l *Log) incidents() []Incident {
	all := slices.Clone(l.ended.Incidents)
	for _, e := range l.open() {
		all = Join(all, &e, l.gap)
	}
	slices.SortStableFunc(all, func(a, b Incident) int { return cmp.Or(ongoingFirst(a.Ongoing, b.Ongoing), b.From.Compare(a.From)) })
	return all
}

// List gives the episodes and the incidents: those that go on, then those that have ended, each with the newest first.
// Their times are in UTC.
func (l *Log) List() (episodes []Episode, incidents []Incident) {
	l.mu.Lock()
	episodes, incidents = append(l.open(), l.ended.Episodes...), l.incidents()
	l.mu.Unlock()
	slices.SortStableFunc(episodes, func(a, b Episode) int { return cmp.Or(ongoingFirst(a.Ongoing, b.Ongoing), newerFirst(a, b)) })
	for i := range episodes {
		episodes[i] = episodes[i].In(time.UTC)
	}
	for i := range incidents {
		incidents[i].Word(time.UTC)
	}
	return append([]Episode{}, episodes...), append([]Incident{}, incidents...)
}

func ongoingFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func newerFirst(a, b Episode) int {
	return cmp.Or(b.From.Compare(a.From), cmp.Compare(a.Instance, b.Instance), cmp.Compare(a.Model, b.Model))
}
