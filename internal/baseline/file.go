package baseline

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/tokenpace/tokenpace/internal/drift"
)

const (
	// Version is the format that this build writes, and the newest that it reads.
	Version = 1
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
	Kind    string    `json:"kind"`
	Version int       `json:"v"`
	ID      string    `json:"id"`
	Saved   time.Time `json:"saved"`
	drift.Baselines
}

func encode(id string, baselines drift.Baselines, now time.Time) ([]byte, error) {
	data, err := json.Marshal(document{kind, Version, id, now.UTC(), baselines})
	return append(data, '\n'), err
}

func decode(data []byte) (document, error) {
	// A newer format may change the type of any other field.
	var header struct {
		Version int `json:"v"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return document{}, fmt.Errorf("%w: %w", errDamaged, err)
	}
	if header.Version > Version {
		return document{}, fmt.Errorf("%w: format %d, where this one reads up to %d", errNewer, header.Version, Version)
	}
	var doc document
	err := json.Unmarshal(data, &doc)
	if err == nil && (doc.Kind != kind || doc.Version < 1) {
		err = fmt.Errorf(`it lacks "kind": %q or "v"`, kind)
	}
	if err == nil {
		err = doc.Validate()
	}
	if err != nil {
		return document{}, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return doc, nil
}

func readFile(path string) (document, error) {
	file, err := os.Open(path)
	if err != nil {
		return document{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes))
	if err != nil {
		return document{}, err
	}
	doc, err := decode(data)
	if err != nil {
		return document{}, fmt.Errorf("%s: %w", path, err)
	}
	return doc, nil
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
