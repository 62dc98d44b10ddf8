package episode

import (
	"slices"
	"time"
)

const (
	maxEpisodes, maxIncidents = 100, 200
	// keepFor is how long after its end an episode or an incident is kept.
	keepFor = 30 * 24 * time.Hour
)

// Archive holds what has ended, oldest first. An incident stays whole when its episodes have made room for others.
type Archive struct {
	Episodes  []Episode
	Incidents []Incident
}

func (a *Archive) add(e *Episode, gap time.Duration) {
	a.Episodes, a.Incidents = append(a.Episodes, *e), Join(a.Incidents, e, gap)
	a.trim()
}

// trim makes room at the cost of whatever has the most, so that a wide incident, or a model that flaps, pushes out only its own.
func (a *Archive) trim() {
	for len(a.Episodes) > maxEpisodes {
		place, count := commonest(a.Episodes, func(e *Episode) int {
			return slices.IndexFunc(a.Incidents, func(in Incident) bool {
				return in.Kind == e.Kind() && !e.From.Before(in.From) && !e.From.After(in.To)
			})
		})
		if count == 1 {
			place, _ = commonest(a.Episodes, func(e *Episode) subject { return subject{e.Instance, e.Model} })
		}
		a.Episodes = slices.Delete(a.Episodes, place, place+1)
	}
	for len(a.Incidents) > maxIncidents {
		place, _ := commonest(a.Incidents, func(in *Incident) Kind { return in.Kind })
		a.Incidents = slices.Delete(a.Incidents, place, place+1)
	}
}

// commonest finds the first of the items whose key is that of the most.
func commonest[T any, K comparable](items []T, keyOf func(*T) K) (place, count int) {
	keys, counts := make([]K, len(items)), map[K]int{}
	for i := range items {
		keys[i] = keyOf(&items[i])
		counts[keys[i]]++
	}
	for i, key := range keys {
		if counts[key] > count {
			place, count = i, counts[key]
		}
	}
	return place, count
}

func (a *Archive) forget(now time.Time) {
	a.Episodes = slices.DeleteFunc(a.Episodes, func(e Episode) bool { return now.Sub(e.To) > keepFor })
	a.Incidents = slices.DeleteFunc(a.Incidents, func(in Incident) bool { return now.Sub(in.To) > keepFor })
}
