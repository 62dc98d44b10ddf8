package requestlog

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSorterMergesSpilledRuns(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	const count = 5000
	s := &Sorter{limit: 4096}
	for file := range int32(2) {
		for _, n := range rand.New(rand.NewPCG(1, uint64(file))).Perm(count) {
			if err := s.Add(Key{First: int64(n / 100), Second: int64(n / 10), File: file}, fmt.Appendf(nil, "%05d", n)); err != nil {
				t.Fatal(err)
			}
		}
	}
	for range 2 {
		next := 0
		duplicates, err := s.Each(func(_ Key, value []byte) error {
			if want := fmt.Sprintf("%05d", next); string(value) != want {
				return fmt.Errorf("got %s, want %s", value, want)
			}
			next++
			return nil
		})
		if err != nil || next != count || duplicates != count || len(s.runs) < 2 {
			t.Errorf("%d items, %d duplicates, %d runs, %v", next, duplicates, len(s.runs), err)
		}
	}
	s.Close()
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left behind %v", left)
	}
}

func TestSorterSaysWhenItCannotSpill(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	s := &Sorter{limit: 1}
	defer s.Close()
	_ = s.Add(Key{}, []byte("a"))
	if err := s.Add(Key{}, []byte("b")); err == nil || !strings.Contains(err.Error(), "TMPDIR") {
		t.Errorf("got %v", err)
	}
}
