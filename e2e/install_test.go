package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

// The clone is deleted before either binary runs, so each must hold all that it needs.
func TestInstalledAndReleasedBinariesWorkAlone(t *testing.T) {
	t.Parallel()
	clone, installed, dist := t.TempDir(), t.TempDir(), t.TempDir()
	toolOutput(t, harness.Command{Name: "git", Args: []string{"clone", "--quiet", harness.Root(), clone}})
	for _, build := range []harness.Command{
		{Name: "go", Args: []string{"install", "./cmd/tokenpace"}, Env: []string{"GOBIN=" + installed}, Dir: clone},
		{Name: filepath.Join(clone, "scripts", "dist.sh"), Args: []string{dist, runtime.GOOS + "/" + runtime.GOARCH}},
	} {
		process := harness.Start(t, build)
		harness.Within(t, 10*time.Minute, func() error { return harness.Want(process.Exited(), "%s is still building", build.Name) })
		if code := process.Wait(); code != 0 {
			t.Fatalf("%s exited with %d", build.Name, code)
		}
	}
	harness.Check(t, os.RemoveAll(clone))
	toolOutput(t, harness.Command{Name: "sh", Args: []string{"-c", "sha256sum -c checksums.txt && tar -xzf *.tar.gz --strip-components=1"}, Dir: dist})

	for name, dir := range map[string]string{"go install": installed, "archive": dist} {
		t.Run(name, func(t *testing.T) {
			binary := filepath.Join(dir, "tokenpace")
			demo := harness.StartSidecar(t, harness.Command{Name: binary, Args: []string{"demo"}, Dir: t.TempDir()})
			for path, want := range map[string]string{"/": "are simulated", "/assets/page.css": ".verdict", "/assets/page.js": "fetchPage"} {
				if !strings.Contains(string(harness.Get(t, demo.WebURL+path)), want) {
					t.Errorf("no %q in %s", want, path)
				}
			}
			work := t.TempDir()
			for _, step := range [][2]string{
				{"probe --model m --rounds 1 --output-tokens 10 --request-log log --upstream " + demo.URL, " 1/1 "},
				{"report log --timezone Asia/Kolkata --html -", "<svg"},
				{"replay log", "Records replayed: 1 "},
				{"estimate --ttft 200ms --tpot 20ms --tokens 500", "10.18 s"},
			} {
				if output := toolOutput(t, harness.Command{Name: binary, Args: strings.Fields(step[0]), Dir: work}); !strings.Contains(output, step[1]) {
					t.Errorf("%s: no %q in %s", step[0], step[1], output)
				}
			}
		})
	}
}
