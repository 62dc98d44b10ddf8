// Command grafana writes tokenpace's dashboards. Run it in its own directory.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

// outputDirs get the same files: a chart can read only what is inside it.
func outputDirs() []string {
	return []string{"dashboards", "../deploy/helm/tokenpace/files/dashboards"}
}

func main() {
	if err := write(); err != nil {
		fmt.Fprintln(os.Stderr, "grafana:", err)
		os.Exit(1)
	}
}

func write() error {
	files, err := generate()
	if err != nil {
		return err
	}
	for _, dir := range outputDirs() {
		for name, content := range files {
			if err := os.WriteFile(filepath.Join(dir, name), content, 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

// generate returns each dashboard's JSON by its file name.
func generate() (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, builder := range []*boardBuilder{overview(), whereTimeGoes(), stability()} {
		board, err := builder.Build()
		if err != nil {
			return nil, err
		}
		numberPanels(board.Panels)
		markSidecarPanels(board.Panels)
		// The builder's only placement hides the links to the other dashboards in a menu.
		board.Links[0].Placement = nil
		var out bytes.Buffer
		encoder := json.NewEncoder(&out)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(board); err != nil {
			return nil, err
		}
		files[*board.Uid+".json"] = out.Bytes()
	}
	return files, nil
}

// numberPanels gives the ids that links to a single panel need.
func numberPanels(panels []dashboard.PanelOrRowPanel) {
	for i, panel := range panels {
		id := uint32(i + 1)
		if panel.RowPanel != nil {
			panel.RowPanel.Id = id
		} else {
			panel.Panel.Id = &id
		}
	}
}
