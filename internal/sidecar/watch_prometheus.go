package sidecar

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/engine"
	"github.com/tokenpace/tokenpace/internal/promquery"
	"github.com/tokenpace/tokenpace/internal/ui"
)

const (
	// catchUpWindows of history are read at the start, so that there are verdicts at once.
	catchUpWindows = 15
	// pollTimeout bounds one poll with its retries.
	pollTimeout = time.Minute
	// keepStateFor is how long the stored baselines of a replica that has gone are kept. Pods seldom return under one name.
	keepStateFor = 30 * 24 * time.Hour
)

var errScrapeFails = errors.New("the scrape by Prometheus fails")

// follower keeps a Watcher's replicas in step with those that a Prometheus knows.
type follower struct {
	*Watcher
	cursor *promquery.Cursor
	// known also has the replicas that have gone, whose baselines wait for their return.
	known map[string]*followed
	// readTo is the end of the last poll that went well.
	readTo   time.Time
	prunedAt time.Time
}

type followed struct {
	*watched
	seen     time.Time
	interval time.Duration
}

func (w *Watcher) followPrometheus(ctx context.Context) {
	f := &follower{Watcher: w, cursor: w.watching.Prometheus.NewCursor(), known: map[string]*followed{}}
	f.cursor.Live = true
	poll := func() { f.poll(ctx, time.Now()) }
	w.safely(poll)
	w.every(ctx, w.watching.Interval, poll)
}

func (f *follower) poll(running context.Context, now time.Time) {
	ctx, cancel := context.WithTimeout(running, pollTimeout)
	defer cancel()
	from := now.Add(-max(catchUpWindows*f.options.Pipeline.Detector.Window, promquery.Lag))
	catchingUp := !f.readTo.After(from)
	if !catchingUp {
		from = f.readTo.Add(-promquery.Lag)
	}
	// What is over by now is no news, so a replica's changes are held back until the present is reached.
	behind := map[*followed]bool{}
	err := f.cursor.Read(ctx, from, now, func(scrape *engine.Scrape) {
		r := f.replica(scrape.Instance)
		if r == nil {
			return
		}
		if catchingUp && !behind[r] {
			behind[r] = true
			r.Hush()
		}
		if !r.seen.IsZero() {
			r.interval = scrape.At.Sub(r.seen)
		}
		r.seen = scrape.At
		r.Observe(scrape)
	}, func(share float64) { f.readTo = from.Add(time.Duration(share * float64(now.Sub(from)))) })
	var down map[string]bool
	if err == nil {
		down, err = f.watching.Prometheus.Down(ctx, now)
	}
	if running.Err() != nil {
		return
	}
	f.sweep(time.Now(), down)
	for r := range behind {
		r.Speak()
	}
	for _, warning := range f.cursor.TakeWarnings() {
		f.options.Logger.Warn(warning)
	}
	f.noteTrouble(from, now, err)
	if err == nil && now.Sub(f.prunedAt) > 24*time.Hour {
		f.prunedAt = now
		f.pruneState(now)
	}
}

// replica gives nil if its state cannot be opened.
func (f *follower) replica(instance string) *followed {
	r := f.known[instance]
	if r == nil {
		r = &followed{watched: f.newWatched(instance)}
		f.known[instance] = r
	}
	if f.lookUp(instance) == nil {
		if err := f.show(r.watched); err != nil {
			f.warnIf("cannot watch a replica", err)
			return nil
		}
	}
	return r
}

// sweep tells the replicas that are down from those that have gone, or of which Prometheus can no longer tell.
func (f *follower) sweep(now time.Time, down map[string]bool) {
	for instance, r := range f.known {
		silence, shown := now.Sub(r.seen), f.lookUp(instance) != nil
		switch {
		case !shown && silence > f.options.Pipeline.ModelTTL:
			delete(f.known, instance)
		case !shown:
		// Another job may fail to scrape the same address, so the engine's own series must have stopped too.
		case down[instance] && silence > r.interval*3/2:
			r.Miss(now, errScrapeFails)
		case silence > promquery.Patience(r.interval):
			f.options.Logger.Info("a replica's series have stopped", "instance", instance)
			f.hide(r.watched)
		}
	}
}

func (f *follower) noteTrouble(from, now time.Time, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	trouble := &engine.Health{Instance: f.watching.Prometheus.String(), Engine: "Prometheus", Condition: engine.Down, Since: now}
	if err == nil && len(f.shown) == 0 {
		trouble.Condition, err = engine.Unknown, f.cursor.NothingFound(from, now)
	}
	switch {
	case err == nil:
		f.trouble = nil
		return
	case f.trouble != nil && f.trouble.Condition == trouble.Condition:
		trouble.Since = f.trouble.Since
	default:
		f.options.Logger.Warn("nothing to judge by", "cause", err)
	}
	trouble.Detail, f.trouble = ui.Sentence(err.Error()), trouble
}

// pruneState deletes the folders of replicas that have long gone. Each save renews a folder's time.
func (f *follower) pruneState(now time.Time) {
	if f.options.StateDir == "" {
		return
	}
	inUse := map[string]bool{}
	for instance := range f.known {
		inUse[replicaDir(instance)] = true
	}
	entries, _ := os.ReadDir(f.options.StateDir)
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || !entry.IsDir() || !strings.HasPrefix(entry.Name(), replicaDir("")) || inUse[entry.Name()] || now.Sub(info.ModTime()) < keepStateFor {
			continue
		}
		f.options.Logger.Info("deleting the baselines of a replica that has long gone", "folder", entry.Name())
		f.warnIf("cannot delete a replica's baselines", os.RemoveAll(filepath.Join(f.options.StateDir, entry.Name())))
	}
}
