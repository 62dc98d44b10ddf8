package sidecar

import (
	"context"
	"time"

	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/traffic"
)

const (
	configPoll = 500 * time.Millisecond
	saveEvery  = time.Minute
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
			if nextTick = nextTick.Add(time.Second); nextTick.Before(now) {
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
	defer s.survivePanic()
	s.store.Add("tokenpace_starved_seconds_total", to.Sub(from).Seconds())
	s.warnings.warn("the sidecar was paused or starved of CPU; that time is set aside", "for", to.Sub(from).Round(time.Millisecond))
	s.pipeline.Starved(from, to)
}

func (s *Sidecar) tick(now time.Time) {
	defer s.survivePanic()
	for _, e := range s.active.list() {
		e.noteIfHeld(now)
	}
	changes := s.pipeline.Tick(now)
	s.tenants.expire(now)
	s.board.AddTick(now, s.pipeline.Status(), changes)
	for _, change := range changes {
		s.options.Logger.Info("state changed", "model", change.Model, "state", change.State, "evidence", change.Evidence)
		if s.options.OnChange != nil {
			s.options.OnChange(change)
		}
	}
}

// every calls step at an interval until ctx ends.
func (s *Sidecar) every(ctx context.Context, interval time.Duration, step func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			s.safely(step)
		}
	}
}

func (s *Sidecar) safely(step func()) {
	defer s.survivePanic()
	step()
}

func (s *Sidecar) followConfig(ctx context.Context) {
	if s.configFile == nil {
		return
	}
	s.every(ctx, configPoll, func() {
		switch cfg, err := s.configFile.Poll(); {
		case err != nil:
			s.configRefused.Store(true)
			s.options.Logger.Error("--config was not reloaded; the running configuration stays", "cause", err)
		case cfg != nil:
			s.applyConfig(cfg)
			s.configRefused.Store(false)
			s.options.Logger.Info("--config reloaded")
		}
	})
}

func (s *Sidecar) followEngine(ctx context.Context) {
	if s.engine == nil {
		return
	}
	read := func() {
		reading, err := s.engine.Read(ctx)
		if s.warnIf("cannot read --upstream.metrics-url", err); err == nil {
			s.pipeline.Engine(traffic.Engine{At: time.Now(), Running: *reading.Running, Waiting: record.Value(reading.Waiting)})
		}
	}
	s.safely(read)
	s.every(ctx, s.options.EngineInterval, read)
}

func (s *Sidecar) keepState(ctx context.Context) {
	if s.options.StateDir == "" {
		return
	}
	s.store.Add(exportFailures, 0, "state")
	save := func() {
		if err := s.keeper.Save(); err != nil {
			s.store.Add(exportFailures, 1, "state")
			s.warnIf("cannot save the baselines", err)
		}
	}
	// A short window learns quickly, so it is saved as quickly.
	s.every(ctx, min(saveEvery, s.options.Pipeline.Drift.Window), save)
	s.safely(save)
}
