package harness

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tokenpace/tokenpace/internal/request"
)

var buildOnce = sync.OnceValues(func() (string, error) {
	path := filepath.Join(Root(), "bin", "e2e", "tokenpace")
	build := exec.Command("go", "build", "-o", path, "./cmd/tokenpace")
	build.Dir = Root()
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building tokenpace: %w\n%s", err, output)
	}
	return path, nil
})

// Binary is the path of tokenpace, built once a run. TOKENPACE_E2E_BINARY names
// another to use, such as a release or a build with the race detector.
func Binary(t T) string {
	t.Helper()
	if path := os.Getenv("TOKENPACE_E2E_BINARY"); path != "" {
		return path
	}
	path, err := buildOnce()
	Check(t, err)
	return path
}

// Sidecar is a running tokenpace.
type Sidecar struct {
	*Process
	// URL and WebURL are the proxy and the web port, as http://host:port.
	URL, WebURL string
	// LogPath is the request log, unless a flag names another.
	LogPath string
}

// Serve starts `tokenpace serve` on free ports, with a request log.
func Serve(t T, upstream string, flags ...string) *Sidecar {
	t.Helper()
	return StartSidecar(t, Command{Args: append([]string{"serve", "--upstream", upstream}, flags...)})
}

// StartSidecar starts any command of tokenpace that listens. The free ports and
// the request log are set in the environment, so that c overrides them.
func StartSidecar(t T, c Command) *Sidecar {
	t.Helper()
	s := &Sidecar{LogPath: filepath.Join(t.TempDir(), "requests.jsonl")}
	if c.Name == "" {
		c.Name = Binary(t)
	}
	c.Env = slices.Concat([]string{
		"TOKENPACE_LISTEN=127.0.0.1:0", "TOKENPACE_WEB_LISTEN_ADDRESS=127.0.0.1:0", "TOKENPACE_REQUEST_LOG=" + s.LogPath,
	}, c.Env)
	s.Process = Start(t, c)
	listening := regexp.MustCompile(`tokenpace is listening.*proxy\W+([\d.]+:\d+).*web\W+([\d.]+:\d+).*\n`)
	s.Await(func() error {
		ports := listening.FindStringSubmatch(s.Output())
		if ports == nil {
			return errors.New("tokenpace has not named its ports")
		}
		s.URL, s.WebURL = "http://"+ports[1], "http://"+ports[2]
		return nil
	})
	t.Cleanup(func() {
		if strings.Contains(s.Output(), "WARNING: DATA RACE") {
			t.Errorf("tokenpace has a data race:\n%s", s.Output())
		}
	})
	return s
}

// Scrape reads /metrics.
func (s *Sidecar) Scrape() Metrics {
	s.t.Helper()
	return Scrape(s.t, s.WebURL+"/metrics")
}

// AwaitSum waits until the matching series, as in Metrics.Sum, add up to want.
func (s *Sidecar) AwaitSum(want float64, name string, labels ...string) {
	s.t.Helper()
	s.Await(func() error {
		got := s.Scrape().Sum(name, labels...)
		return Want(got == want, "%s%q is %v, want %v", name, labels, got, want)
	})
}

// AwaitAbove waits until the matching series add up to more than floor.
func (s *Sidecar) AwaitAbove(floor float64, name string, labels ...string) {
	s.t.Helper()
	s.Await(func() error {
		got := s.Scrape().Sum(name, labels...)
		return Want(got > floor, "%s%q is %v, want more than %v", name, labels, got, floor)
	})
}

// Records waits for n lines in the request log, and fails if there are more.
func (s *Sidecar) Records(n int) (records []request.Record) {
	s.t.Helper()
	s.Await(func() error {
		records = ReadLog(s.t, s.LogPath)
		return Want(len(records) >= n, "the request log has %d records, want %d", len(records), n)
	})
	if len(records) > n {
		s.t.Fatalf("the request log has %d records, want %d", len(records), n)
	}
	return records
}

// ReadLog reads the complete lines of a request log. A missing file has none.
func ReadLog(t T, path string) (records []request.Record) {
	t.Helper()
	content, err := os.ReadFile(path)
	if !errors.Is(err, os.ErrNotExist) {
		Check(t, err)
	}
	for line := range bytes.Lines(content[:bytes.LastIndexByte(content, '\n')+1]) {
		var r request.Record
		if err := json.Unmarshal(line, &r); err != nil {
			t.Fatalf("%s: %v in %.300s", path, err, line)
		}
		records = append(records, r)
	}
	return records
}
