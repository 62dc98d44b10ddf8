package store

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

type process struct {
	*Store
	log   *episode.Log
	notes bytes.Buffer
	open  []episode.Incident
}

func start(t *testing.T, dir string) *process {
	t.Helper()
	p := &process{log: episode.NewLog("", "", episode.Engine, time.Minute)}
	var err error
	p.Store, err = Open(dir, p.log, episode.Engine, slog.New(slog.NewTextHandler(&p.notes, nil)), func(open []episode.Incident) { p.open = open })
	must(t, err)
	t.Cleanup(func() { _ = p.Close() })
	return p
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// suffer plays ten minutes of a state on two replicas.
func (p *process) suffer(state verdict.State, cause verdict.Cause) {
	for range 10 {
		var statuses []verdict.Status
		for _, replica := range []string{"gpu-1:8000", "gpu-2:8000"} {
			p.log.AddRequests(time.Now(), replica, "llama", 5)
			f := verdict.Finding{Instance: replica, Model: "llama", State: state, Cause: cause, Window: 60, Ratio: 1.5, Pace: 0.03, Streams: 8, Queued: 3}
			statuses = append(statuses, verdict.Status{Instance: replica, Model: "llama", Finding: f})
		}
		p.log.Tick(time.Now(), statuses)
		time.Sleep(time.Minute)
	}
}

func (p *process) listed(t *testing.T) string {
	episodes, incidents := p.log.List()
	data, err := json.Marshal([]any{episodes, incidents})
	must(t, err)
	return string(data)
}

func TestWhatWasListedIsListedAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		first := start(t, dir)
		first.suffer(verdict.Contended, verdict.SlowDecode)
		first.suffer(verdict.Healthy, "")
		must(t, first.Save(time.Now()))

		// In a rolling update, the next has the file only once the first has ended.
		second := start(t, dir)
		must(t, second.Save(time.Now()))
		must(t, first.Close())
		must(t, second.Save(time.Now()))
		if got, want := second.listed(t), first.listed(t); got != want || !strings.Contains(got, `"replicas":2`) {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestFormat1OpensWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fixture, err := os.ReadFile("testdata/format1.json")
		must(t, err)
		memory, err := decode(fixture, episode.Engine)
		must(t, err)
		again, err := json.Marshal(encode(memory, time.Now().Add(20*time.Minute)))
		must(t, err)
		if !bytes.Equal(append(again, '\n'), fixture) {
			t.Errorf("it is written again as %s", again)
		}
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, "episodes.json"), fixture, 0o600))
		p := start(t, dir)
		episodes, incidents := p.log.List()
		if len(episodes) != 4 || len(incidents) != 2 || len(p.open) != 1 || incidents[0].EndedBy != episode.Lost ||
			incidents[1].Summary != "Decode was 50% slower than this server's usual 20 ms a token. 100 requests ran in that time." {
			t.Errorf("%d episodes, %d open, and %+v", len(episodes), len(p.open), incidents)
		}
	})
}

func TestAFileThatCannotBeReadIsKept(t *testing.T) {
	for content, note := range map[string]string{
		`{"kind":"tokenpace-episodes","v":1,"episodes":[{"from"`:    "set aside",
		`{"kind":"tokenpace-episodes","v":1,"episodes":[{"x":1}]}`:  "set aside",
		`{"kind":"tokenpace-episodes","v":2,"episodes":"whatever"}`: "left untouched",
	} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, "episodes.json"), []byte(content), 0o600))
		p := start(t, dir)
		must(t, p.Save(time.Now()))
		names, _ := filepath.Glob(filepath.Join(dir, "episodes.json*"))
		kept, err := os.ReadFile(names[len(names)-1])
		if err != nil || string(kept) != content || !strings.Contains(p.notes.String(), note) {
			t.Errorf("%s: %v has %s; %s", content, names, kept, &p.notes)
		}
	}
}
