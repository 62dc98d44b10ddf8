package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/plugins"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

func generated(t *testing.T) map[string][]byte {
	t.Helper()
	files, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	if len(files) != 3 {
		t.Fatalf("%d dashboards with distinct uids, want 3", len(files))
	}
	return files
}

func TestCommittedDashboardsMatchTheirSource(t *testing.T) {
	files := generated(t)
	for _, dir := range outputDirs() {
		entries, err := os.ReadDir(dir)
		if err != nil {
			t.Fatal(err)
		}
		if len(entries) != len(files) {
			t.Errorf("%s holds %d files, want %d", dir, len(entries), len(files))
		}
		for name, want := range files {
			path := filepath.Join(dir, name)
			if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
				t.Errorf("%s is out of date: run `go run -C grafana .`", path)
			}
		}
	}
}

//nolint:staticcheck // see boardBuilder
func checkSchema(content []byte) error {
	// The strict decoder reports success as an empty list of errors, and may leave panels unset.
	var problems cog.BuildErrors
	if err := new(dashboard.Dashboard).UnmarshalJSONStrict(content); err != nil && (!errors.As(err, &problems) || len(problems) > 0) {
		return err
	}
	var board dashboard.Dashboard
	if err := json.Unmarshal(content, &board); err != nil {
		return err
	}
	// It also lets unknown field settings pass, but those do not survive a round trip.
	if again, err := json.MarshalIndent(board, "", "  "); err != nil || !bytes.Equal(again, bytes.TrimSpace(content)) {
		return errors.Join(errors.New("the JSON changes when it is read and written"), err)
	}
	return board.Validate()
}

func TestDashboardsFitTheSchema(t *testing.T) {
	plugins.RegisterDefaultPlugins()
	for name, content := range generated(t) {
		if err := checkSchema(content); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		for sound, faulty := range map[string]string{
			`"gridPos"`: `"gridPosition"`, `"unit"`: `"units"`, `"legendFormat"`: `"legendForm"`, `"showLegend"`: `"show"`, `"w": 24`: `"w": 25`,
		} {
			if checkSchema(bytes.ReplaceAll(content, []byte(sound), []byte(faulty))) == nil {
				t.Errorf("%s: the check misses %s in place of %s", name, faulty, sound)
			}
		}
	}
}

func TestPanelsFillTheGridWithoutOverlap(t *testing.T) {
	for name, content := range generated(t) {
		var board lintedDashboard
		if err := json.Unmarshal(content, &board); err != nil {
			t.Fatal(err)
		}
		owners := map[[2]uint32]string{}
		var bottom uint32
		for _, panel := range board.Panels {
			at := panel.GridPos
			if at.W == 0 || at.H == 0 || at.X+at.W > full {
				t.Errorf("%s: %q is at %+v", name, panel.Title, at)
			}
			bottom = max(bottom, at.Y+at.H)
			for i := range at.W * at.H {
				cell := [2]uint32{at.X + i%at.W, at.Y + i/at.W}
				if owner, taken := owners[cell]; taken {
					t.Errorf("%s: %q overlaps %q", name, panel.Title, owner)
					break
				}
				owners[cell] = panel.Title
			}
		}
		if holes := int(bottom)*full - len(owners); holes != 0 {
			t.Errorf("%s has %d empty cells", name, holes)
		}
	}
}
