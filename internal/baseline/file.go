package baseline

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/tokenpace/tokenpace/internal/statefile"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// Version is the format that this build writes, and the newest that it reads.
const Version = 2

func header() statefile.Header { return statefile.Header{Kind: "tokenpace-baseline", Version: Version} }

// document is a state file, an export and a seed alike.
type document struct {
	statefile.Header
	ID     string        `json:"id"`
	Saved  time.Time     `json:"saved"`
	Models []storedModel `json:"models"`
}

// contents is what a document holds.
type contents struct {
	id string
	verdict.Baselines
}

func encode(id string, baselines verdict.Baselines, now time.Time) ([]byte, error) {
	doc := document{Header: header(), ID: id, Saved: now.UTC(), Models: []storedModel{}}
	for i := range baselines.Models {
		doc.Models = append(doc.Models, store(&baselines.Models[i]))
	}
	data, err := json.Marshal(doc)
	return append(data, '\n'), err
}

func decode(data []byte) (contents, error) {
	var doc document
	if err := header().Unmarshal(data, &doc); err != nil {
		return contents{}, err
	}
	all := contents{id: doc.ID}
	for i := range doc.Models {
		stored := &doc.Models[i]
		if doc.Version == 1 {
			stored.migrateFormat1()
		}
		model := stored.load()
		if err := model.Validate(); err != nil {
			return contents{}, fmt.Errorf("%w: model %q: %w", statefile.ErrDamaged, model.Model, err)
		}
		all.Models = append(all.Models, model)
	}
	return all, nil
}

func (c *contents) decode(data []byte) (err error) {
	*c, err = decode(data)
	return err
}
