package sidecar

import (
	"context"
	"time"

	"github.com/tokenpace/tokenpace/internal/status"
)

// keepTime runs the watchdog and, each second, the detector. They share a
// goroutine so that a pause is always set aside before it could be judged.
func (s *Sidecar) keepTime(ctx context.Context) {
	nextTick := time.Now().Add(time.Second)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		var woken <-chan struct{}
		if s.watchdog.asleep() {
			woken = s.watchdog.wake
		}
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-woken:
		}
		now := time.Now()
		busy := s.active.size() > 0
		if from, starved := s.watchdog.beat(now, busy); starved {
			s.noteStarved(from, now)
		}
		if !now.Before(nextTick) {
			s.tick(now)
			nextTick = nextTick.Add(time.Second)
			if nextTick.Before(now) {
				nextTick = now.Add(time.Second)
			}
		}
		wait := nextTick.Sub(now)
		if busy {
			wait = min(wait, beatEvery)
		}
		timer.Reset(wait)
	}
}

func (s *Sidecar) noteStarved(from, to time.Time) {
	defer s.SurvivePanic()
	s.Metrics.Starved.Add(to.Sub(from).Seconds())
	s.Warn("the sidecar was paused or starved of CPU; that time is set aside", "for", to.Sub(from).Round(time.Millisecond))
	s.pipeline.Starved(from, to)
}

func (s *Sidecar) tick(now time.Time) {
	defer s.SurvivePanic()
	for _, e := range s.active.list() {
		e.noteIfHeld(now)
	}
	s.budget.Reconcile()
	s.tenants.expire(now)
	s.Board.SetActivity(s.activityByModel(now))
	s.Judge(now)
	s.Board.SetSilence(s.pipeline.Silence())
}

func (s *Sidecar) activityByModel(now time.Time) map[string]status.Activity {
	byModel := map[string]status.Activity{}
	for key, counts := range s.active.count(now) {
		sum := byModel[key.model]
		sum.Waiting += counts.Waiting
		sum.Decoding += counts.Decoding
		sum.Unstreamed += counts.Unstreamed
		byModel[key.model] = sum
	}
	return byModel
}
