package fleet

import (
	"cmp"
	"errors"
	"time"

	"github.com/tokenpace/tokenpace/internal/engine"
	"github.com/tokenpace/tokenpace/internal/promquery"
)

var errScrapeFails = errors.New("the scrape by Prometheus fails")

// Roster decides when the replicas in a Prometheus come and go, live and in history alike.
// It is not safe for concurrent use.
type Roster struct {
	// OnArrive, if set, is told of a replica before its first scrape, and again whenever it returns. It may refuse it.
	OnArrive func(*Replica) bool
	// OnLeave, if set, is told of a replica that has been retired.
	OnLeave func(*Replica)

	fleet *Fleet
	keep  time.Duration
	// members also has the replicas that have gone, whose baselines wait for their return.
	members map[string]*member
}

type member struct {
	*Replica
	present bool
	// scraped is the time of its last scrape, if any, and tried that of the last attempt at one.
	scraped, tried time.Time
	interval       time.Duration
}

// NewRoster returns a roster that keeps the baselines of a replica for some time after it has gone.
func (f *Fleet) NewRoster(keep time.Duration) *Roster {
	return &Roster{fleet: f, keep: keep, members: map[string]*member{}}
}

// Enter gives the replica that is to observe a scrape, or nil if it was refused.
func (r *Roster) Enter(scrape *engine.Scrape) *Replica {
	m := r.member(scrape.Instance, scrape.At)
	r.retireIfGone(m, scrape.At)
	m.interval = scrape.At.Sub(cmp.Or(m.scraped, scrape.At))
	m.scraped, m.tried = scrape.At, scrape.At
	r.arrive(m)
	if !m.present {
		return nil
	}
	return m.Replica
}

func (r *Roster) member(instance string, now time.Time) *member {
	if r.members[instance] == nil {
		r.members[instance] = &member{Replica: r.fleet.Replica(instance, now)}
	}
	return r.members[instance]
}

func (r *Roster) arrive(m *member) {
	if !m.present {
		m.present = r.OnArrive == nil || r.OnArrive(m.Replica)
	}
}

// Sweep tells the replicas that are down, as Cursor.Down lists them, from those that have gone.
func (r *Roster) Sweep(now time.Time, down map[string]bool) {
	for instance, isEngine := range down {
		if isEngine {
			r.arrive(r.member(instance, now))
		}
	}
	for instance, m := range r.members {
		// Another job may fail to scrape the same address, so the engine's own series must have stopped too.
		if _, listed := down[instance]; m.present && listed && now.Sub(m.scraped) > m.interval*3/2 {
			m.tried = now
			m.Miss(now, errScrapeFails)
		}
		r.retireIfGone(m, now)
		if !m.present && now.Sub(m.scraped) > r.keep {
			delete(r.members, instance)
		}
	}
}

func (r *Roster) retireIfGone(m *member, now time.Time) {
	if !m.present || now.Sub(m.tried) <= promquery.Patience(m.interval) {
		return
	}
	m.present = false
	m.Retire()
	if r.OnLeave != nil {
		r.OnLeave(m.Replica)
	}
}

// Replicas yields each one that is there, or whose baselines are kept.
func (r *Roster) Replicas(yield func(*Replica) bool) {
	for _, m := range r.members {
		if !yield(m.Replica) {
			return
		}
	}
}
