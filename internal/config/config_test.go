package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func flags() Settings {
	return Settings{Measure: true, Limits: verdict.DefaultConfig().Limits, StallThreshold: time.Second}
}

func TestFormat1(t *testing.T) {
	const ms = time.Millisecond
	defaults := Settings{true, verdict.Limits{Objective: request.Objective{TTFT: 1500 * ms, TPOT: 50 * ms}, UnexplainedRatio: 1.3}, 2 * time.Second}
	llama, qwen := defaults, defaults
	llama.Limits.Objective.TPOT = 20 * ms
	llama.Limits.PinnedTPOT = 12 * ms
	qwen.Measure = false
	want := &Config{defaults, map[string]Settings{"meta-llama/Llama-3.1-8B": llama, "qwen3:8b": qwen}}

	data, err := os.ReadFile("testdata/format1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	text := string(data)
	utf16 := "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
	for _, saved := range []string{text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"), "---\n" + text + "---\n", utf16} {
		if got, err := Parse([]byte(saved), flags()); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%.20q: got %+v (%v), want %+v", saved, got, err, want)
		}
	}
}

func TestAnEmptyFileKeepsTheFlags(t *testing.T) {
	for _, text := range []string{"", "# nothing yet\n", "models:\n"} {
		if got, err := Parse([]byte(text), flags()); err != nil || got.For("m") != flags() {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
}

func TestErrorsNameTheLineAndTheKey(t *testing.T) {
	for text, want := range map[string]string{
		"slo:\n  tpot: 50\n":                   `line 2: slo.tpot: want a positive duration with its unit, such as 50ms or 2s, not "50"`,
		"slo: {ttft: -1s}":                     "line 1: slo.ttft: want a positive duration",
		"\nmodels:\n  m:\n    mesure: false\n": "line 4: models.m.mesure: unknown key",
		"measure: maybe":                       "line 1: measure: want true or false",
		"measure:":                             "line 1: measure: want true or false",
		"unexplained_ratio: 1,2":               "line 1: unexplained_ratio: want a number above 1",
		"unexplained_ratio: 0.9":               "line 1: unexplained_ratio: want a number above 1",
		"measure: true\nmeasure: false\n":      "line 2: measure: already set on line 1",
		"models: [a, b]":                       "line 1: models: want keys with values",
		"version: 2":                           "line 1: version: this build reads version 1",
		"just text":                            "line 1: want keys with values",
		"slo:\n\ttpot: 1s\n":                   `line 2: found character that cannot start any token, at or after "\ttpot: 1s"; line 2 has a tab`,
		"version:\u00a01\nmeasure: true\n":     `line 2: mapping values are not allowed in this context, at or after "measure: true"; line 1 has a tab or a no-break space`,
		"capacity_streams: 1.5":                "line 1: capacity_streams: want a whole number",
		"```yaml":                              "line 1: found character",
		"measure: true\n---\nmeasure: false\n": "line 2: a second YAML document",
	} {
		if _, err := Parse([]byte(text), flags()); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestAChangeCountsOnceItHasSettled(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	write := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("stall_threshold: 1s")
	file, _, err := Open(path, flags())
	if err != nil {
		t.Fatal(err)
	}
	var polls []string
	for _, text := range []string{"", "stall_threshold: 2s", "stall_threshold: 2s", "stall_threshold: 2s", "bad", "bad", "bad"} {
		write(text)
		switch cfg, err := file.Poll(); {
		case err != nil:
			polls = append(polls, "refused")
		case cfg != nil:
			polls = append(polls, cfg.Defaults.StallThreshold.String())
		default:
			polls = append(polls, "-")
		}
	}
	if got := strings.Join(polls, " "); got != "- - 2s - - refused -" {
		t.Errorf("polls gave %s", got)
	}
}

func TestTheDetectorGetsTheStatedCapacityAndTheStallThreshold(t *testing.T) {
	cfg, err := Parse([]byte("stall_threshold: 3s\nmodels: {m: {capacity_streams: 48}}"), flags())
	if got := cfg.For("m").VerdictLimits(); err != nil || got.CapacityStreams != 48 || got.Stall != 3*time.Second || cfg.Defaults.Limits.CapacityStreams != 0 {
		t.Errorf("got %+v, %v", got, err)
	}
}
