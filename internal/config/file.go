package config

import (
	"bytes"
	"fmt"
	"os"
)

// File follows a config file by its content, which also works when the file is
// replaced through a link, as Kubernetes does with a ConfigMap.
type File struct {
	path  string
	flags Settings
	// judged is the content last loaded or refused, and sighted the one last read.
	judged, sighted content
}

type content struct {
	data []byte
	err  error
}

func (c content) equal(other content) bool {
	return bytes.Equal(c.data, other.data) && (c.err == nil) == (other.err == nil)
}

// Open reads a config file for the first time.
func Open(path string, flags Settings) (*File, *Config, error) {
	f := &File{path: path, flags: flags}
	f.sighted = f.read()
	cfg, err := f.judge()
	return f, cfg, err
}

// Poll returns a new configuration, or why it is refused, or neither if nothing
// changed. A change must be seen twice in a row, so that a half-written file is not taken.
func (f *File) Poll() (*Config, error) {
	before := f.sighted
	f.sighted = f.read()
	if !f.sighted.equal(before) || f.sighted.equal(f.judged) {
		return nil, nil
	}
	return f.judge()
}

func (f *File) read() (c content) {
	c.data, c.err = os.ReadFile(f.path)
	return c
}

func (f *File) judge() (*Config, error) {
	f.judged = f.sighted
	if f.judged.err != nil {
		return nil, f.judged.err
	}
	cfg, err := Parse(f.judged.data, f.flags)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	return cfg, nil
}
