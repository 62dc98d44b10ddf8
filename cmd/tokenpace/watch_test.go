package main

import (
	"io"
	"strings"
	"testing"
)

func TestWatchNamesWhatIsWrongWithItsCall(t *testing.T) {
	for args, want := range map[string]string{
		"":                                      "metrics pages or --prometheus",
		"a:1 --prometheus b:2":                  "not both",
		"a:1 a:1":                               "a:1 is given twice",
		"a:1 --interval=-1s":                    "--interval",
		"a:1 --selector job=\"a\"":              "need --prometheus",
		"--prometheus ftp://b":                  "--prometheus: the scheme",
		"--prometheus b:2 --selector job=a":     "--selector: want label matchers",
		"a:1 --http.config.file /no/such/file":  "--http.config.file",
		"a:1 --verdict.unexplained-ratio 0.5":   "--verdict.unexplained-ratio",
		"a:1 --web.listen-address not-an-entry": "--web.listen-address",
	} {
		var stderr strings.Builder
		code := run(t.Context(), append([]string{"watch"}, strings.Fields(args)...), console{stdout: io.Discard, stderr: &stderr})
		if code != exitUsage || !strings.Contains(stderr.String(), want) {
			t.Errorf("watch %s: exit code %d, %s", args, code, stderr.String())
		}
	}
}
