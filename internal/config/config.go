// Package config reads the settings that can change while the sidecar runs.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/tokenpace/tokenpace/exporter/labels"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// Version is the newest format that this build reads.
const Version = 1

// Settings are those of one model.
type Settings struct {
	// Measure off leaves plain forwarding.
	Measure        bool
	Limits         verdict.Limits
	StallThreshold time.Duration
}

// VerdictLimits gives the detector the same rule for a stall as the request log has.
func (s Settings) VerdictLimits() verdict.Limits {
	s.Limits.Stall = s.StallThreshold
	return s.Limits
}

// Config is the settings of every model.
type Config struct {
	Defaults Settings
	Models   map[string]Settings
}

// For gives a model's settings.
func (c *Config) For(model string) Settings {
	if settings, ok := c.Models[model]; ok {
		return settings
	}
	return c.Defaults
}

// MeasuresAny says whether there is a model that is measured.
func (c *Config) MeasuresAny() bool {
	if c.Defaults.Measure {
		return true
	}
	for _, settings := range c.Models {
		if settings.Measure {
			return true
		}
	}
	return false
}

// Parse lays a YAML file over the settings that the flags gave. Its errors name the line and the key.
func Parse(data []byte, flags Settings) (*Config, error) {
	cfg := &Config{Defaults: flags, Models: map[string]Settings{}}
	root, err := parseDocument(data)
	if err != nil || root == nil {
		return cfg, err
	}
	var models entry
	err = entry{node: root}.each(func(e entry) error {
		switch e.key {
		case "version":
			if e.node.Value != strconv.Itoa(Version) {
				return e.errorf("this build reads version %d, not %q", Version, e.node.Value)
			}
			return nil
		case "models":
			models = e
			return nil
		}
		return cfg.Defaults.set(e, ", models, version")
	})
	if err != nil || models.node == nil {
		return cfg, err
	}
	return cfg, models.each(func(model entry) error {
		settings := cfg.Defaults
		err := model.each(func(e entry) error { return settings.set(e, "") })
		cfg.Models[labels.Clean(model.key)] = settings
		return err
	})
}

// parseDocument returns nil for a file without content.
func parseDocument(data []byte) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var root *yaml.Node
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(err, data)
		case document.Content[0].Tag == "!!null":
		case root != nil:
			return nil, fmt.Errorf("line %d: a second YAML document; there must be only one", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

// syntaxError shows the line, with escapes, since the cause is often a tab or a space that does not look like one.
func syntaxError(err error, data []byte) error {
	message, number := strings.TrimPrefix(err.Error(), "yaml: "), 1
	if _, missing := fmt.Sscanf(message, "line %d:", &number); missing != nil {
		message = "line 1: " + message // the parser names every line but the first
	}
	lines := strings.Split(string(data), "\n")
	if number >= 1 && number <= len(lines) {
		message += fmt.Sprintf(", at or after %+.80q", strings.TrimSuffix(lines[number-1], "\r"))
	}
	// The parser may stop a line or more after one of these.
	for i, line := range lines[:min(max(number, 0), len(lines))] {
		if strings.HasPrefix(strings.TrimLeft(line, " "), "\t") || strings.Contains(line, "\u00a0") {
			return fmt.Errorf("%s; line %d has a tab or a no-break space where YAML needs plain spaces", message, i+1)
		}
	}
	return errors.New(message)
}

func (s *Settings) set(e entry, otherKeys string) error {
	switch e.key {
	case "measure":
		if e.node.Tag == "!!null" || e.node.Decode(&s.Measure) != nil {
			return e.errorf("want true or false, not %q", e.node.Value)
		}
		return nil
	case "slo":
		return e.each(func(e entry) error {
			switch e.key {
			case "ttft":
				return e.duration(&s.Limits.Objective.TTFT, time.Nanosecond)
			case "tpot":
				return e.duration(&s.Limits.Objective.TPOT, time.Nanosecond)
			}
			return e.errorf("unknown key; the keys here are ttft, tpot")
		})
	case "unexplained_ratio":
		ratio, err := strconv.ParseFloat(e.node.Value, 64)
		if err != nil || !(ratio > 1) || math.IsInf(ratio, 0) {
			return e.errorf("want a number above 1, such as 1.2, not %q", e.node.Value)
		}
		s.Limits.UnexplainedRatio = ratio
		return nil
	case "baseline_tpot":
		return e.duration(&s.Limits.PinnedTPOT, 0)
	case "capacity_streams":
		streams, err := strconv.ParseUint(e.node.Value, 10, 31)
		if err != nil {
			return e.errorf("want a whole number of streams, or 0 to learn it, not %q", e.node.Value)
		}
		s.Limits.CapacityStreams = float64(streams)
		return nil
	case "stall_threshold":
		return e.duration(&s.StallThreshold, time.Nanosecond)
	}
	return e.errorf("unknown key; the keys here are measure, slo, unexplained_ratio, baseline_tpot, capacity_streams, stall_threshold%s",
		otherKeys)
}

// entry is a key of a mapping, with its value.
type entry struct {
	key, path string
	line      int
	node      *yaml.Node
}

func (e entry) errorf(format string, args ...any) error {
	if e.path == "" {
		return fmt.Errorf("line %d: %s", e.node.Line, fmt.Sprintf(format, args...))
	}
	return fmt.Errorf("line %d: %s: %s", e.line, e.path, fmt.Sprintf(format, args...))
}

func (e entry) each(visit func(entry) error) error {
	if e.node.Tag == "!!null" {
		return nil
	}
	if e.node.Kind != yaml.MappingNode {
		return e.errorf("want keys with values, each written as key: value")
	}
	seen := map[string]int{}
	for i := 0; i < len(e.node.Content); i += 2 {
		key, value := e.node.Content[i], e.node.Content[i+1]
		if value.Kind == yaml.AliasNode {
			value = value.Alias
		}
		child := entry{key: key.Value, path: strings.TrimPrefix(e.path+"."+labels.Clean(key.Value), "."), line: key.Line, node: value}
		if line, repeated := seen[key.Value]; repeated {
			return child.errorf("already set on line %d", line)
		}
		seen[key.Value] = key.Line
		if err := visit(child); err != nil {
			return err
		}
	}
	return nil
}

func (e entry) duration(into *time.Duration, least time.Duration) error {
	d, err := time.ParseDuration(strings.ReplaceAll(e.node.Value, " ", ""))
	if err != nil || d < least {
		return e.errorf("want a positive duration with its unit, such as 50ms or 2s, not %q", e.node.Value)
	}
	*into = d
	return nil
}
