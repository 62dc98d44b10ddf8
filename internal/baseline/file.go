package baseline

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/tokenpace/tokenpace/internal/verdict"
)

const (
	// Version is the format that this build writes, and the newest that it reads.
	Version = 2
	// kind tells a baseline from other JSON.
	kind = "tokenpace-baseline"
	// maxFileBytes is far above what the detector's bounds allow.
	maxFileBytes = 256 << 20
	// partSuffix marks a file that is still being written.
	partSuffix = ".part"
)

var (
	errNewer   = errors.New("written by a newer version of tokenpace")
	errDamaged = errors.New("not a whole baseline")
)

// document is a state file, an export and a seed alike.
type document struct {
	Kind    string        `json:"kind"`
	Version int           `json:"v"`
	ID      string        `json:"id"`
	Saved   time.Time     `json:"saved"`
	Models  []storedModel `json:"models"`
}

// contents is what a document holds.
type contents struct {
	id string
	verdict.Baselines
}

func encode(id string, baselines verdict.Baselines, now time.Time) ([]byte, error) {
	doc := document{Kind: kind, Version: Version, ID: id, Saved: now.UTC(), Models: []storedModel{}}
	for i := range baselines.Models {
		doc.Models = append(doc.Models, store(&baselines.Models[i]))
	}
	data, err := json.Marshal(doc)
	return append(data, '\n'), err
}

func decode(data []byte) (contents, error) {
	// A newer format may change the type of any other field.
	var header struct {
		Version int `json:"v"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return contents{}, fmt.Errorf("%w: %w", errDamaged, err)
	}
	if header.Version > Version {
		return contents{}, fmt.Errorf("%w: format %d, where this one reads up to %d", errNewer, header.Version, Version)
	}
	var doc document
	if err := json.Unmarshal(data, &doc); err != nil {
		return contents{}, fmt.Errorf("%w: %w", errDamaged, err)
	}
	if doc.Kind != kind || doc.Version < 1 {
		return contents{}, fmt.Errorf(`%w: it lacks "kind": %q or "v"`, errDamaged, kind)
	}
	all := contents{id: doc.ID}
	for i := range doc.Models {
		stored := &doc.Models[i]
		if doc.Version == 1 {
			stored.migrateFormat1()
		}
		model := stored.load()
		if err := model.Validate(); err != nil {
			return contents{}, fmt.Errorf("%w: model %q: %w", errDamaged, model.Model, err)
		}
		all.Models = append(all.Models, model)
	}
	return all, nil
}

func readFile(path string) (contents, error) {
	file, err := os.Open(path)
	if err != nil {
		return contents{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes))
	if err != nil {
		return contents{}, err
	}
	all, err := decode(data)
	if err != nil {
		return contents{}, fmt.Errorf("%s: %w", path, err)
	}
	return all, nil
}

// writeFile replaces a file so that a crash leaves either the old or the new, whole.
func writeFile(path string, data []byte) error {
	dir := filepath.Dir(path)
	part, err := os.CreateTemp(dir, filepath.Base(path)+".*"+partSuffix)
	if err != nil {
		return err
	}
	defer os.Remove(part.Name())
	_, err = part.Write(data)
	if err := errors.Join(err, part.Sync(), part.Close()); err != nil {
		return err
	}
	if err := os.Rename(part.Name(), path); err != nil {
		return err
	}
	// Not every system can sync a directory, and the file is whole either way.
	if d, err := os.Open(dir); err == nil {
		_ = d.Sync()
		d.Close()
	}
	return nil
}
