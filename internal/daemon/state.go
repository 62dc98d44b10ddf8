package daemon

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/episode/store"
)

const (
	saveEvery = time.Minute
	// KeepStateFor is how long the stored baselines of a replica that has gone are kept. Pods seldom return under one name.
	KeepStateFor = 30 * 24 * time.Hour
)

// replicaDir names a folder that stays inside the state directory, and within a file system's bound on names.
func replicaDir(instance string) string {
	const longest = 100
	name := url.QueryEscape(instance)
	if len(name) > longest {
		digest := sha256.Sum256([]byte(instance))
		name = fmt.Sprintf("%s-%x", name[:longest], digest[:8])
	}
	return "replica-" + name
}

func (d *Daemon) openEpisodes() (err error) {
	if d.options.StateDir == "" {
		return nil
	}
	d.episodeStore, err = store.Open(d.options.StateDir, d.Episodes, d.source, d.options.Logger, func(open []episode.Incident) {
		if d.notifier != nil {
			d.notifier.Recall(open)
		}
	})
	return err
}

// keepState saves the episodes within a second of a start or an end, and everything at an interval.
func (d *Daemon) keepState(ctx context.Context) {
	if d.options.StateDir == "" {
		return
	}
	d.Metrics.ExportFailures.Add(0, "state")
	savedAt, savedChanges := time.Now(), 0
	saveEpisodes := func() {
		savedChanges = d.Episodes.Changes()
		if err := d.episodeStore.Save(time.Now()); err != nil {
			d.Metrics.ExportFailures.Add(1, "state")
			d.WarnIf("cannot save the episodes", err)
		}
	}
	saveAll := func() {
		savedAt = time.Now()
		saveEpisodes()
		for _, t := range d.listTargets() {
			d.save(t)
		}
	}
	// A short window learns quickly, so it is saved as quickly.
	interval := min(saveEvery, d.options.Pipeline.Detector.Window)
	d.Every(ctx, time.Second, func() {
		if time.Since(savedAt).Round(time.Second) >= interval {
			saveAll()
		} else if d.Episodes.Changes() != savedChanges {
			saveEpisodes()
		}
	})
	d.Safely(saveAll)
}

func (d *Daemon) save(t *target) {
	if err := t.keeper.Save(); err != nil {
		d.Metrics.ExportFailures.Add(1, "state")
		d.WarnIf("cannot save the baselines", err)
	}
}

// PruneState deletes the folders of replicas that have long gone, and are not among the known. Each save renews a folder's time.
func (d *Daemon) PruneState(now time.Time, known []string) {
	dir := d.options.StateDir
	if dir == "" {
		return
	}
	inUse := map[string]bool{}
	for _, instance := range known {
		inUse[replicaDir(instance)] = true
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() || !strings.HasPrefix(name, replicaDir("")) || inUse[name] {
			continue
		}
		if info, err := entry.Info(); err == nil && now.Sub(info.ModTime()) >= KeepStateFor {
			d.options.Logger.Info("deleting the baselines of a replica that has long gone", "folder", name)
			d.WarnIf("cannot delete a replica's baselines", os.RemoveAll(filepath.Join(dir, name)))
		}
	}
}
