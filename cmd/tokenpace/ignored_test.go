package main

import (
	"io"
	"strings"
	"testing"
)

func TestAFlagThatDoesNotApplyGetsAWarning(t *testing.T) {
	for call, want := range map[string]string{
		"serve --upstream a:1": "",
		"serve --upstream a:1 --probe.model m --probe.every 1m --inject-usage --inject-usage.max-body 1MB": "",
		"serve --upstream a:1 --probe.model m":                                                     "--probe.model is ignored: it needs --probe.every",
		"serve --upstream a:1 --upstream.metrics-interval 1s":                                      "",
		"serve --upstream a:1 --upstream.metrics-url off --upstream.metrics-interval 1s":           "--upstream.metrics-interval is ignored",
		"serve --upstream a:1 --inject-usage.max-body 1MB":                                         "--inject-usage.max-body is ignored",
		"serve --upstream a:1 --request-log.gaps":                                                  "--request-log.gaps is ignored",
		"serve --upstream a:1 --metrics.max-label-values 5":                                        "--metrics.max-label-values is ignored",
		"demo --notify.after 1s":                                                                   "--notify.after is ignored",
		"probe --upstream a:1 --model m --upstream.metrics-url off --upstream.metrics-interval 1s": "--upstream.metrics-interval is ignored",
		"watch a:1 --visibility full":                                                              "",
		"watch a:1 --visibility partial":                                                           "--visibility is ignored",
		"watch a:1 --hardware-label gpu":                                                           "--hardware-label is ignored",
		"watch a:1 --notify.after 1s":                                                              "--notify.after is ignored",
		"probe --upstream a:1 --model m --state-dir d":                                             "--state-dir is ignored",
		"probe --upstream a:1 --model m --every 1m --rounds 2":                                     "--rounds is ignored",
		"report log --visibility partial":                                                          "",
		"report log --http.config.file f":                                                          "--http.config.file is ignored",
		"report --prometheus http://a:1 --visibility partial":                                      "--visibility is ignored",
		"report --prometheus http://a:1 --itl-with-first-token":                                    "--itl-with-first-token is ignored",
	} {
		parsed, err := newParser(console{stdout: io.Discard, stderr: io.Discard}, func(int) {}).Parse(strings.Fields(call))
		if err != nil {
			t.Fatal(err)
		}
		got := strings.Join(ignoredFlags(parsed, parsed.Selected().Target.Addr().Interface().(conditional)), "\n")
		if !strings.HasPrefix(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q, want %q", call, got, want)
		}
	}
}
