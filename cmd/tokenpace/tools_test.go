package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const format1Log = "../../internal/requestlog/testdata/format1.jsonl"

type toolResult struct {
	code           int
	stdout, stderr string
}

func runTool(t *testing.T, stdin string, args ...string) toolResult {
	t.Helper()
	var stdout, stderr strings.Builder
	code := run(t.Context(), args, console{stdin: strings.NewReader(stdin), stdout: &stdout, stderr: &stderr})
	return toolResult{code, stdout.String(), stderr.String()}
}

func contentOf(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func fileWith(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEachToolShowsAnExample(t *testing.T) {
	for _, name := range []string{"demo", "probe", "replay", "report", "estimate"} {
		got := runTool(t, "", name, "--help")
		if _, examples, _ := strings.Cut(got.stdout, "Examples:"); got.code != 0 || !strings.Contains(examples, "tokenpace "+name) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
