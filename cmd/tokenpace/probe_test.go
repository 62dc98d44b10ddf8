package main

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokenpace/tokenpace/internal/sim"
)

func TestProbeThenReport(t *testing.T) {
	const key = "sk-not-for-logs"
	engine := sim.NewServer(sim.Config{Steps: sim.H100().AtPace(time.Millisecond)})
	defer engine.Close()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+key {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		engine.ServeHTTP(w, r)
	}))
	defer server.Close()
	log := filepath.Join(t.TempDir(), "log")
	args := []string{"probe", "--upstream", server.URL + "/v1/", "--model", "m", "--output-tokens", "10", "--rounds", "2", "--concurrency", "1,3"}

	t.Setenv("OPENAI_API_KEY", key)
	if got := runTool(t, "", args...); got.code != exitFailure || !strings.Contains(got.stderr, "401 Unauthorized: check the key") {
		t.Errorf("got %+v", got)
	}
	got := runTool(t, "", append(args, "--api-key-env", "OPENAI_API_KEY", "--json", "--request-log", log)...)
	if got.code != 0 || gjson.Get(got.stdout, "rows.#.ok").Raw != "[2,6]" || gjson.Get(got.stdout, "rows.1.output_tokens.p50").Num != 10 {
		t.Errorf("got %+v", got)
	}
	if strings.Contains(got.stdout+got.stderr+contentOf(t, log), key) {
		t.Error("the key got out")
	}
	if got := runTool(t, "", "report", log, "--json"); gjson.Get(got.stdout, "groups.#.[probe,requests]").Raw != "[[true,8]]" {
		t.Errorf("got %+v", got)
	}

	server.Close()
	if got := runTool(t, "", args...); got.code != exitFailure || !strings.Contains(got.stderr, "refused") {
		t.Errorf("with the server gone: %+v", got)
	}
}

func TestProbeNamesTheWrongFlag(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a wrong call sent a request") }))
	defer server.Close()
	for args, flag := range map[string]string{
		"probe":                                                    "--model",
		"probe --model m --concurrency 1,0":                        "--concurrency",
		"probe --model m --input-tokens 1":                         "--input-tokens",
		"probe --model m --token-budget 100":                       "--token-budget",
		"probe --model m --header api-key":                         "--header",
		"probe --model m --header api-key:env:NO_SUCH_VARIABLE":    "--header",
		"probe --model m --search --concurrency 4":                 "--search",
		"probe --model m --every 1ms":                              "--every",
		"probe --model m --api-key-file missing":                   "--api-key-file",
		"probe --model m --api-key-env NO_SUCH_VARIABLE":           "--api-key-env",
		"probe --model m --extra-body [1]":                         "--extra-body",
		`probe --model m --extra-body {"max_tokens":9999}`:         "--extra-body",
		"serve --probe.every 1m":                                   "--probe.model",
		"serve --probe.every 1m --probe.model m --probe.timeout 0": "--probe.timeout",
	} {
		if got := runTool(t, "", append(strings.Fields(args), "--upstream", server.URL)...); got.code != exitUsage || !strings.Contains(got.stderr, flag) {
			t.Errorf("%s: got %+v", args, got)
		}
	}
}
