package exporter

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
)

func writeLine(l *LineLog, line string) {
	_, _ = io.WriteString(l, line+"\n")
	synctest.Wait()
}

func TestALogFileIsAppendedToAndReopened(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	if err := os.WriteFile(path, []byte("old\ntorn"), 0o600); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		l, err := OpenLineLog(path, func(_ int, cause error) { t.Error(cause) })
		if err != nil {
			t.Fatal(err)
		}
		writeLine(l, "one")
		if err := os.Rename(path, path+".1"); err != nil {
			t.Fatal(err)
		}
		l.Reopen()
		_, _ = io.WriteString(l, "two\n")
		if err := l.Close(context.Background()); err != nil {
			t.Fatal(err)
		}
	})
	for name, want := range map[string]string{path + ".1": "old\ntorn\none\n", path: "two\n"} {
		if got, _ := os.ReadFile(name); string(got) != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
}

type disk struct {
	bytes.Buffer
	size int
}

func (d *disk) Write(p []byte) (int, error) {
	n, _ := d.Buffer.Write(p[:min(len(p), d.size-d.Len())])
	if n < len(p) {
		return n, syscall.ENOSPC
	}
	return n, nil
}

func TestAFullDiskSpoilsNoLaterLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out, lost := &disk{size: 6}, 0
		l := NewLineLog(out, func(lines int, _ error) { lost += lines })
		for _, line := range []string{"one", "two", "three"} {
			writeLine(l, line)
		}
		out.size = 100
		writeLine(l, "four")
		_ = l.Close(context.Background())
		if out.String() != "one\ntw\nfour\n" || lost != 2 {
			t.Errorf("wrote %q and lost %d", out.String(), lost)
		}
	})
}

func TestABlockedOutputNeverBlocksTheWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, blocked := io.Pipe()
		lost := 0
		l := NewLineLog(blocked, func(lines int, _ error) { lost += lines })
		const lines = 40
		for range lines {
			writeLine(l, strings.Repeat("x", maxBacklog/16))
		}
		go func() { _ = blocked.CloseWithError(l.Close(context.Background())) }()
		out, _ := io.ReadAll(reader)
		if written := bytes.Count(out, []byte("\n")); lost == 0 || written+lost != lines {
			t.Errorf("%d lines were written and %d counted as lost, of %d", written, lost, lines)
		}
	})
}
