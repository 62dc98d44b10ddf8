// Package baseline keeps what the detector has learned across restarts, and exports, seeds and resets it.
package baseline

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/tokenpace/tokenpace/internal/verdict"
)

// DefaultID is the id of a baseline that was given none.
const DefaultID = "default"

// Source holds the baselines in use.
type Source interface {
	Baselines() verdict.Baselines
	Restore(verdict.Baselines, time.Time)
	// Reset drops the baselines and returns them.
	Reset(time.Time) verdict.Baselines
}

// Options say where baselines are kept.
type Options struct {
	// Dir is the state directory; with "" nothing is written.
	Dir string
	// ID names the hardware and engine. Each id has a file of its own.
	ID string
	// SeedFile, if set, is an export to start from. It is only read.
	SeedFile string
	Logger   *slog.Logger
}

// Keeper stores the baselines of one Source. It is safe for concurrent use.
type Keeper struct {
	id     string
	source Source
	log    *slog.Logger

	mu sync.Mutex
	// path is the state file, or "" if there is none that may be written.
	path string
	// lock is held while the state file is ours. taken means that another process had it at the last try.
	lock  *flock.Flock
	taken bool
}

// Open gives the source its stored baselines, and the seed's for the models that have none.
func Open(o Options, source Source, now time.Time) (*Keeper, error) {
	k := &Keeper{id: cmp.Or(o.ID, DefaultID), source: source, log: cmp.Or(o.Logger, slog.New(slog.DiscardHandler))}
	var seed, stored contents
	var err error
	if o.SeedFile != "" {
		seed, err = k.readSeed(o.SeedFile)
		if err != nil {
			return nil, fmt.Errorf("--baseline.seed: %w", err)
		}
	}
	if o.Dir != "" {
		stored, err = k.openState(o.Dir, now)
		if err != nil {
			return nil, fmt.Errorf("--state-dir: %w", err)
		}
	}
	baselines, fromSeed := stored.Baselines, 0
	for _, seeded := range seed.Models {
		switch i := slices.IndexFunc(baselines.Models, func(m verdict.ModelBaseline) bool { return m.Model == seeded.Model }); {
		case i < 0:
			baselines.Models = append(baselines.Models, seeded)
		case !baselines.Models[i].Ready():
			baselines.Models[i] = seeded
		default:
			continue
		}
		fromSeed++
	}
	source.Restore(baselines, now)
	if len(baselines.Models) > 0 {
		k.log.Info("baselines loaded", "id", k.id, "stored", len(baselines.Models)-fromSeed, "seeded", fromSeed)
	}
	return k, nil
}

// readSeed gives nothing for a seed that describes other hardware.
func (k *Keeper) readSeed(path string) (contents, error) {
	seed, err := readFile(path)
	if err == nil && seed.id != k.id && seed.id != DefaultID && k.id != DefaultID {
		k.log.Warn("the baseline seed is not used, since its id is not --baseline.id", "file", path, "seed_id", seed.id, "id", k.id)
		return contents{}, nil
	}
	return seed, err
}

func (k *Keeper) openState(dir string, now time.Time) (contents, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return contents{}, err
	}
	k.path = filepath.Join(dir, fileName(k.id))
	k.lock = flock.New(filepath.Join(dir, "."+fileName(k.id)+".lock"))
	owned := k.own()
	if err := k.checkWritable(owned); err != nil {
		return contents{}, err
	}
	doc, err := readFile(k.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case errors.Is(err, errNewer):
		k.log.Warn("the baseline file is left untouched, and what is learned now will not be saved", "error", err)
		k.path = ""
	case errors.Is(err, errDamaged) && !owned:
	case errors.Is(err, errDamaged):
		aside := k.sidePath("damaged", now)
		if err := os.Rename(k.path, aside); err != nil {
			return contents{}, err
		}
		k.log.Warn("the baseline file is damaged and has been set aside", "error", err, "kept_as", aside)
	case err != nil:
		return contents{}, err
	}
	return doc, nil
}

// own says whether the state file may be written. While another process has it, as
// in a rolling update, this one only reads it, and takes it over when that one ends.
func (k *Keeper) own() bool {
	locked, err := k.lock.TryLock()
	taken := !locked && err == nil // not every file system has locks
	if taken && !k.taken {
		k.log.Warn("another tokenpace keeps its baselines in this file, so ours are not saved while it runs: "+
			"give each its own --state-dir or --baseline.id", "file", k.path)
	} else if k.taken && !taken {
		k.log.Info("the baseline file is free, and is now saved by this process", "file", k.path)
	}
	k.taken = taken
	return !taken
}

// checkWritable also clears away the files that a crash left half written, if they are ours.
func (k *Keeper) checkWritable(owned bool) error {
	dir, name := filepath.Split(k.path)
	probe, err := os.CreateTemp(filepath.Clean(dir), name+".*"+partSuffix)
	if err != nil {
		return err
	}
	probe.Close()
	if !owned {
		return os.Remove(probe.Name())
	}
	entries, err := os.ReadDir(filepath.Clean(dir))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), name+".") && strings.HasSuffix(entry.Name(), partSuffix) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	return err
}

var notInFileName = regexp.MustCompile(`[^a-z0-9_-]+`)

// fileName is readable, stays inside the directory, and differs between ids even where case does not count.
func fileName(id string) string {
	if id == DefaultID {
		return "baseline.json"
	}
	readable := notInFileName.ReplaceAllString(strings.ToLower(id), "_")
	digest := sha256.Sum256([]byte(id))
	return fmt.Sprintf("baseline-%.48s-%x.json", readable, digest[:4])
}

// sidePath is an unused name beside the state file.
func (k *Keeper) sidePath(reason string, now time.Time) string {
	stem := k.path + "." + reason + "-" + now.UTC().Format("20060102T150405Z")
	path := stem
	for n := 2; ; n++ {
		if _, err := os.Lstat(path); err != nil {
			return path
		}
		path = fmt.Sprintf("%s-%d", stem, n)
	}
}

// Save writes the baselines to the state directory, if there is one.
func (k *Keeper) Save() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.write(k.path, k.source.Baselines())
}

func (k *Keeper) write(path string, baselines verdict.Baselines) error {
	if k.path == "" || !k.own() {
		return nil
	}
	data, err := encode(k.id, baselines, time.Now())
	if err == nil {
		err = writeFile(path, data)
	}
	if err != nil {
		return fmt.Errorf("saving baselines to %s: %w", path, err)
	}
	return nil
}

// reset starts afresh, but only once the old baselines are safe. It returns
// them, and the file that keeps them, if any.
func (k *Keeper) reset(now time.Time) (old verdict.Baselines, keptAs string, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	old = k.source.Baselines()
	if k.path != "" && len(old.Models) > 0 && k.own() {
		keptAs = k.sidePath("reset", now)
		if err := k.write(keptAs, old); err != nil {
			return old, "", fmt.Errorf("nothing was reset: %w", err)
		}
	}
	old = k.source.Reset(now)
	if err := k.write(k.path, k.source.Baselines()); err != nil {
		return old, keptAs, fmt.Errorf("the baselines were reset, but a restart would bring them back: %w", err)
	}
	return old, keptAs, nil
}

// Close gives up the state directory. It does not save.
func (k *Keeper) Close() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.path = ""
	if k.lock == nil {
		return nil
	}
	return k.lock.Unlock()
}
