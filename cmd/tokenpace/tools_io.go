package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/tokenpace/tokenpace/internal/requestlog"
)

const (
	stdoutPath = "-"
	clearLine  = "\r\x1b[K"
)

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	if !ok {
		return false
	}
	// Unlike Fd, this is safe while the file is being closed.
	terminal := false
	if conn, err := file.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { terminal = term.IsTerminal(int(fd)) })
	}
	return terminal
}

// progress is one line on a terminal. It is nil, and shows nothing, where standard error is no terminal.
type progress struct {
	out   io.Writer
	drawn time.Time
}

func newProgress(con console) *progress {
	if !isTerminal(con.stderr) {
		return nil
	}
	return &progress{con.stderr, time.Now()}
}

// show tells of a stage, and of the share of it that is done unless that is negative.
func (p *progress) show(stage string, share float64) {
	const redrawEvery = 200 * time.Millisecond
	if p == nil || time.Since(p.drawn) < redrawEvery {
		return
	}
	p.drawn = time.Now()
	if share >= 0 {
		stage += fmt.Sprintf(", %.0f%%", 100*share)
	}
	_, _ = io.WriteString(p.out, clearLine+stage)
}

func (p *progress) clear() {
	if p != nil {
		_, _ = io.WriteString(p.out, clearLine)
	}
}

// logSource reads paths, with progress on a terminal. Call done before printing anything.
func logSource(paths []string, con console) (source requestlog.Source, done func()) {
	p := newProgress(con)
	return requestlog.Source{Paths: paths, Stdin: con.stdin, OnProgress: func(stage string, records int64, share float64) {
		p.show(fmt.Sprintf("%s: %d records", stage, records), share)
	}}, p.clear
}

func warn(con console, warnings ...string) {
	for _, warning := range warnings {
		_, _ = fmt.Fprintf(con.stderr, "tokenpace: %s\n", warning)
	}
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// output is a file that a command will fill. It is opened before the work, so
// that a wrong path fails at once, and emptied only when the result is ready.
// A nil output is one that was not asked for.
type output struct {
	flag    string
	stdout  io.Writer
	file    *os.File
	info    fs.FileInfo
	discard bool // the file is ours and holds nothing yet
}

// openOutput refuses a path that is one of the inputs, under any name.
func openOutput(flag, path string, inputs []string, con console) (*output, error) {
	switch path {
	case "":
		return nil, nil
	case stdoutPath:
		return &output{flag: flag, stdout: con.stdout}, nil
	}
	_, err := os.Lstat(path)
	o := &output{flag: flag, discard: errors.Is(err, fs.ErrNotExist)}
	o.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	o.info, err = o.file.Stat()
	if err != nil {
		o.close()
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	for _, input := range inputs {
		info, err := os.Stat(input)
		if stdin, ok := con.stdin.(*os.File); ok && input == requestlog.StdinPath {
			info, err = stdin.Stat()
		}
		if err == nil && o.is(info) {
			o.close()
			return nil, usagef("%s %s would overwrite a log that is being read: name another file", flag, path)
		}
	}
	return o, nil
}

func (o *output) is(info fs.FileInfo) bool {
	return o.info != nil && o.info.Mode().IsRegular() && os.SameFile(o.info, info)
}

func (o *output) isStdout() bool { return o != nil && o.file == nil }

// fill replaces the output's content with what write writes.
func (o *output) fill(write func(io.Writer) error) error {
	if o == nil {
		return nil
	}
	var err error
	target := o.stdout
	if o.file != nil {
		target = o.file
		if o.info.Mode().IsRegular() {
			err = o.file.Truncate(0)
		}
	}
	buffered := bufio.NewWriter(target)
	if err == nil {
		err = write(buffered)
	}
	if err == nil {
		err = buffered.Flush()
	}
	if err == nil && o.file != nil {
		err = o.file.Close()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", o.flag, err)
	}
	o.discard = false
	return nil
}

func (o *output) close() {
	if o == nil || o.file == nil {
		return
	}
	_ = o.file.Close()
	if o.discard {
		_ = os.Remove(o.file.Name())
	}
}

// proseOut is where text for people goes: stdout, unless the request log has taken it.
func (f outputFlags) proseOut(con console) io.Writer {
	if f.RequestLog == stdoutPath {
		return con.stderr
	}
	return con.stdout
}
