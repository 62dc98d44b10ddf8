package main

import (
	"log"
	"log/slog"
	"strings"
	"testing"
)

func TestTheStandardLogQuotesNothing(t *testing.T) {
	for _, line := range []string{`Unsolicited response received on idle HTTP channel starting with "secret"`, "secret"} {
		var out strings.Builder
		standard := log.New(&standardLog{logger: slog.New(slog.NewTextHandler(&out, nil))}, "", 0)
		standard.Print(line)
		standard.Print(line)
		if strings.Contains(out.String(), "secret") || strings.Count(out.String(), "WARN") != 1 {
			t.Errorf("logged %q", out.String())
		}
	}
}

func TestMemorySizes(t *testing.T) {
	for text, want := range map[string]memorySize{"200MiB": 200 << 20, "4Gi": 4 << 30, "200": 0, "8MiB": 0, "-1GiB": 0, "lots": 0} {
		var got memorySize
		if err := got.UnmarshalText([]byte(text)); got != want || (err != nil) != (want == 0) {
			t.Errorf("%s gave %d, %v", text, got, err)
		}
	}
}
