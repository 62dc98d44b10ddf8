package status

import (
	"cmp"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

const maxEpisodes = 100

// episodeLog follows every replica's episodes, and keeps the last that have ended.
type episodeLog struct {
	info     Info
	trackers map[string]*episode.Tracker // by instance
	ongoing  []episode.Episode
	ended    []episode.Episode // oldest first
	// news are those that ended in this tick.
	news []episode.Episode
}

func (l *episodeLog) tracker(instance string) *episode.Tracker {
	t := l.trackers[instance]
	if t == nil {
		t = &episode.Tracker{Instance: cmp.Or(instance, l.info.Instance), Upstream: l.info.Upstream, Source: l.info.Source(), OnEnd: l.keep}
		l.trackers[instance] = t
	}
	return t
}

// tick returns the episodes that ended with it, then those that go on.
func (l *episodeLog) tick(now time.Time, models []verdict.Status, listed func(key) bool) []episode.Episode {
	l.news, l.ongoing = nil, nil
	present := map[string]bool{"": true}
	for i := range models {
		present[models[i].Instance] = true
		l.tracker(models[i].Instance).Observe(now, &models[i].Finding)
	}
	for instance, t := range l.trackers {
		t.Keep(func(model string) bool { return listed(key{instance, model}) })
		l.ongoing = append(l.ongoing, t.Ongoing()...)
		if !present[instance] {
			delete(l.trackers, instance)
		}
	}
	slices.SortFunc(l.ongoing, newerFirst)
	return slices.Concat(l.news, l.ongoing)
}

// keep makes room at the cost of the model that has the most episodes, so that one that flaps pushes out only its own.
func (l *episodeLog) keep(e episode.Episode) {
	l.news, l.ended = append(l.news, e), append(l.ended, e)
	if len(l.ended) <= maxEpisodes {
		return
	}
	counts, most := map[key]int{}, 0
	of := func(i int) key { return key{l.ended[i].Instance, l.ended[i].Model} }
	for i := range l.ended {
		counts[of(i)]++
	}
	for i := range l.ended {
		if counts[of(i)] > counts[of(most)] {
			most = i
		}
	}
	l.ended = slices.Delete(l.ended, most, most+1)
}

// newerFirst puts the episodes that go on first.
func newerFirst(a, b episode.Episode) int {
	if a.Ongoing != b.Ongoing {
		if a.Ongoing {
			return -1
		}
		return 1
	}
	return cmp.Or(b.From.Compare(a.From), cmp.Compare(a.Instance, b.Instance), cmp.Compare(a.Model, b.Model))
}
