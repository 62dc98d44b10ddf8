package main

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

const hostedKey = "azure-key-0123456789"

func answer(status int, contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func TestProbeOfAnAzureDeploymentOverTLS(t *testing.T) {
	const path = "/openai/deployments/d/chat/completions?api-version=2024-10-21"
	token := `data: {"choices":[{"delta":{"content":"a"}}]}` + "\n\n"
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.RequestURI != path || r.Header.Get("Api-Key") != hostedKey || r.Header.Get("X-List") != "a, b" {
			t.Errorf("got %s with %v", r.RequestURI, r.Header)
		}
		answer(http.StatusOK, "text/event-stream", token+token+`data: {"choices":[{"finish_reason":"length"}]}`+"\n\n")(w, r)
	}))
	defer server.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("AZURE_KEY", hostedKey)
	args := []string{"probe", "--upstream", server.URL + path, "--model", "m", "--rounds", "1", "--json", "--header", "api-key: env:AZURE_KEY", "--header", "X-List: a, b"}
	if got := runTool(t, "", append(args, "--upstream.ca-file", ca)...); got.code != 0 || gjson.Get(got.stdout, "rows.0.ok").Int() != 1 {
		t.Errorf("got %+v", got)
	}
	got := runTool(t, "", args...)
	if got.code != exitFailure || !strings.Contains(got.stderr, "certificate") || strings.Contains(got.stderr, "asks for") || strings.Contains(got.stderr, "tokenpace: tokenpace:") {
		t.Errorf("with an unknown certificate: %+v", got)
	}
}

func TestProbeSaysWhyItFailed(t *testing.T) {
	const reasoning = `data: {"choices":[{"delta":{"role":"assistant","content":""}}]}

data: {"choices":[{"delta":{},"finish_reason":"length"}]}

data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":128,"completion_tokens_details":{"reasoning_tokens":128}}}

data: [DONE]

`
	t.Setenv("TOKENPACE_API_KEY", hostedKey)
	for name, c := range map[string]struct {
		server             http.HandlerFunc
		want, not, outcome string
	}{
		"credit":      {answer(400, "application/json", `{"error":{"message":"your credit balance is too low\u001b[2J"}}`), "your credit balance is too low", "model's name", "rejected"},
		"echo":        {answer(401, "text/plain", "your key "+hostedKey+" has expired"), "your key [secret] has expired", hostedKey, "rejected"},
		"in a stream": {answer(200, "text/event-stream", `data: {"error":{"message":"your engine is dead"}}`+"\n\n"), "your engine is dead", "check", "error"},
		"html":        {answer(200, "text/html", "<html>your login</html>"), "an HTML page", "interrupted", ""},
		"reasoning":   {answer(200, "text/event-stream", reasoning), "spent all 128 tokens on reasoning", "check", "ok"},
		"hangs": {func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}, "did not end within", "cancelled", "error"},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(c.server)
			defer server.Close()
			log, timeout := filepath.Join(t.TempDir(), "log"), "1m"
			if name == "hangs" {
				timeout = "200ms"
			}
			got := runTool(t, "", "probe", "--upstream", server.URL, "--model", "m", "--rounds", "1", "--timeout", timeout, "--json", "--request-log", log)
			if got.code != exitFailure || !strings.Contains(got.stderr, c.want) || strings.Contains(got.stderr, c.not) || strings.Contains(got.stderr, "\x1b") {
				t.Errorf("got %+v", got)
			}
			if kept := contentOf(t, log); strings.Contains(kept+got.stdout, "your") || !strings.Contains(kept, `"outcome":"`+c.outcome) {
				t.Errorf("the log has %s", kept)
			}
		})
	}
}
