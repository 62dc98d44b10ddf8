// Package requestlog reads request logs as people really have them: compressed,
// re-encoded, torn, in any order, and mixed with other log lines. It replays them in their own time.
package requestlog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/tokenpace/tokenpace/exporter/labels"
	"github.com/tokenpace/tokenpace/internal/request"
)

// StdinPath stands for standard input in a list of paths.
const StdinPath = "-"

// Source is a set of logs to read.
type Source struct {
	Paths []string
	Stdin io.Reader
	// OnProgress, if set, is called every few thousand records. Share is the part
	// of the work that is done, from 0 to 1, or negative where that is unknown.
	OnProgress func(stage string, records int64, share float64)
}

// Summary says what was read and what was not.
type Summary struct {
	Records int64 `json:"records"`
	// Duplicates are records that more than one file holds. Each is used once.
	Duplicates   int64  `json:"duplicate_records"`
	SkippedLines int64  `json:"skipped_lines"`
	FirstSkipped string `json:"first_skipped,omitempty"`
	// FirstDamaged is the first skipped line that looks like a record, if that is not FirstSkipped.
	FirstDamaged string `json:"first_damaged,omitempty"`

	sawDamage bool
	unusable  []string // of each file that has lines and no record
}

// Warnings describes what was left out, a sentence each.
func (s Summary) Warnings() []string {
	warnings := slices.Clone(s.unusable)
	if s.SkippedLines == 1 {
		warnings = append(warnings, "skipped 1 line, at "+s.FirstSkipped)
	} else if s.SkippedLines > 1 {
		warnings = append(warnings, fmt.Sprintf("skipped %d lines, the first at %s", s.SkippedLines, s.FirstSkipped))
	}
	if s.FirstDamaged != "" {
		warnings = append(warnings, "the first that looks like a record is at "+s.FirstDamaged)
	}
	if s.Duplicates > 0 {
		warnings = append(warnings, fmt.Sprintf("records that more than one file holds were used once: %d left out", s.Duplicates))
	}
	return warnings
}

// Keep adds to buffer what is worth keeping of a record and its JSON object while they are sorted.
type Keep func(buffer []byte, rec *request.Record, object string) ([]byte, error)

// Sorted holds the records of all the logs, in bounded memory. It must be closed.
type Sorted struct {
	// Summary counts duplicates as records until Each has run.
	Summary Summary

	source Source
	sorter *Sorter
}

// Sort reads the logs.
func (s Source) Sort(ctx context.Context, keep Keep) (*Sorted, error) {
	r := &reading{Source: s, appendKept: keep, sorter: NewSorter()}
	if err := r.all(ctx); err != nil {
		r.sorter.Close()
		return nil, err
	}
	return &Sorted{r.summary, s, r.sorter}, nil
}

// Each visits what was kept of each record, in order of start; visit must not hold on to it.
// Its key has the start and the duration, in nanoseconds.
// The order does not depend on that of the files or their lines. Stage names the work in progress reports.
func (s *Sorted) Each(ctx context.Context, stage string, visit func(key Key, kept []byte) error) (err error) {
	var visited int64
	s.Summary.Duplicates, err = s.sorter.Each(func(key Key, kept []byte) error {
		visited++
		if visited%progressEvery == 0 {
			s.source.progress(stage, visited, float64(visited)/float64(s.Summary.Records))
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
		}
		return visit(key, kept)
	})
	s.Summary.Records = visited
	return err
}

// Close frees the temporary file.
func (s *Sorted) Close() { s.sorter.Close() }

// HoldsRecords says whether path is a file with a record among its first lines.
func HoldsRecords(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	in, err := plainText(file)
	for lines := 0; err == nil && lines < 100; lines++ {
		var line string
		line, _, err = readLine(in)
		if found, _ := parseLine(nil, line); len(found) > 0 {
			return true
		}
	}
	return false
}

const progressEvery = 4096

// reading is the state of one Sort.
type reading struct {
	Source
	appendKept Keep
	sorter     *Sorter
	summary    Summary
	kept       []byte
	// barren says why each file with no records has none. Rotation leaves such files beside the others.
	barren []error

	bytesRead, bytesInAll int64
}

func (r *reading) all(ctx context.Context) error {
	if err := r.measure(); err != nil {
		return err
	}
	for i, path := range r.Paths {
		if err := r.file(ctx, i, path); err != nil {
			return err
		}
	}
	if r.summary.Records == 0 {
		return errors.Join(r.barren...)
	}
	return nil
}

// measure finds a missing file before any time is spent on the others.
func (r *reading) measure() error {
	known := !slices.Contains(r.Paths, StdinPath)
	for _, path := range r.Paths {
		if path == StdinPath {
			continue
		}
		info, err := os.Stat(path)
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			return fmt.Errorf("cannot read %s: %w", path, pathErr.Err)
		}
		if info.IsDir() {
			return fmt.Errorf("%s is a directory: name the log files in it", path)
		}
		r.bytesInAll += info.Size()
		known = known && info.Mode().IsRegular()
	}
	if !known {
		r.bytesInAll = 0
	}
	return nil
}

func (s Source) progress(stage string, records int64, share float64) {
	if s.OnProgress != nil {
		s.OnProgress(stage, records, share)
	}
}

func (r *reading) file(ctx context.Context, index int, path string) error {
	if path == StdinPath {
		// A read of standard input cannot be interrupted, but one of this pipe can.
		in, out := io.Pipe()
		defer in.Close()
		defer context.AfterFunc(ctx, func() { _ = out.CloseWithError(context.Cause(ctx)) })()
		go func() {
			_, err := io.Copy(out, r.Stdin)
			_ = out.CloseWithError(err)
		}()
		return r.lines(ctx, index, "stdin", in)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return r.lines(ctx, index, path, file)
}

func (r *reading) lines(ctx context.Context, index int, name string, raw io.Reader) error {
	in, err := plainText(&watchedReader{ctx, raw, &r.bytesRead})
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", name, err)
	}
	var here Summary
	number := 0
	for line := range parsedLines(in, &err) {
		number++
		if line.fault != nil {
			here.skip(name, number, line.fault)
			r.summary.skip(name, number, line.fault)
		}
		for _, e := range line.found {
			here.Records++
			if err := r.keep(index, e); err != nil {
				return err
			}
		}
	}
	if !errors.Is(err, io.EOF) {
		return fmt.Errorf("cannot read %s: %w", name, err)
	}
	if here.Records == 0 {
		why := here.whyNoRecords(labels.Clean(name))
		r.barren = append(r.barren, why)
		if here.SkippedLines > 0 {
			r.summary.unusable = append(r.summary.unusable, why.Error())
		}
	}
	return nil
}

func (s *Summary) whyNoRecords(name string) error {
	switch {
	case s.SkippedLines == 0:
		return fmt.Errorf("%s has no records: it is empty", name)
	case s.FirstDamaged != "":
		return fmt.Errorf("%s has no records that can be used: %s", name, s.FirstDamaged)
	}
	return fmt.Errorf("%s has no records: %s (a log is what `tokenpace serve --request-log` writes)", name, s.Warnings()[0])
}

func (r *reading) keep(file int, e entry) error {
	r.summary.Records++
	if r.summary.Records%progressEvery == 0 {
		share := -1.0
		if r.bytesInAll > 0 {
			share = min(1, float64(r.bytesRead)/float64(r.bytesInAll))
		}
		r.progress("reading", r.summary.Records, share)
	}
	var err error
	r.kept, err = r.appendKept(r.kept[:0], e.rec, e.object)
	if err != nil {
		return err
	}
	return r.sorter.Add(Key{First: e.rec.Start.UnixNano(), Second: int64(request.Span(e.rec.Duration)), File: int32(file)}, r.kept)
}

func (s *Summary) skip(name string, line int, fault error) {
	damaged := !errors.Is(fault, errNoJSON) && !errors.Is(fault, errOtherJSON)
	s.SkippedLines++
	if s.SkippedLines > 1 && (s.sawDamage || !damaged) {
		return
	}
	place := fmt.Sprintf("line %d of %s: %v", line, labels.Clean(name), fault)
	if s.SkippedLines == 1 {
		s.FirstSkipped = place
	} else {
		s.FirstDamaged = place
	}
	s.sawDamage = damaged
}

// watchedReader counts bytes, and gives up when its context ends.
type watchedReader struct {
	ctx   context.Context
	in    io.Reader
	count *int64
}

func (w *watchedReader) Read(p []byte) (int, error) {
	if w.ctx.Err() != nil {
		return 0, context.Cause(w.ctx)
	}
	n, err := w.in.Read(p)
	*w.count += int64(n)
	return n, err
}
