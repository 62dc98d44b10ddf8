package wire

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func scan(path, body string, pieceSize int) *RequestScanner {
	s := ScanRequest(MatchRoute(path), http.Header{}.Get, Unlimited{})
	for piece := range slices.Chunk([]byte(body), pieceSize) {
		s.Write(piece)
	}
	return s
}

func TestRequests(t *testing.T) {
	type basics struct {
		model   string
		stream  bool
		choices int
	}
	for _, c := range []struct {
		path, body string
		want       basics
	}{
		{"/v1/chat/completions", `{"model":"org\/m","stream":true,"n":3}`, basics{"org/m", true, 3}},
		{"/v1/chat/completions", `{"messages":[{"model":"no","content":"\"model\":\"no\\"}], "stream" : false ,"model" : "m"}`, basics{"m", false, 1}},
		{"/v1/chat/completions", `{"model":"first","model":"last","n":1e9}`, basics{"last", false, MaxChoices}},
		{"/v1/chat/completions", `{"a":` + strings.Repeat("[", 1e5) + strings.Repeat("]", 1e5) + `,"model":"m"}`, basics{"m", false, 1}},
		{"/v1/chat/completions", "\uFEFF" + `{"model":"m","stream":true,"messages":[{"content":"cut`, basics{"m", true, 1}},
		{"/v1/chat/completions", `model=m`, basics{"", false, 1}},
		{"/api/chat", `{"model":"m"}`, basics{"m", true, 1}},
		{"/api/chat", `{"model":"m","stream":false}`, basics{"m", false, 1}},
		{"/openai/deployments/d/chat/completions", `{}`, basics{"d", false, 1}},
		{"/openai/deployments/d/chat/completions", `{"model":"m"}`, basics{"m", false, 1}},
		{"/v1beta/models/g:streamGenerateContent", `{"model":"models/g","generationConfig":{"candidateCount":2}}`, basics{"g", true, 2}},
		{"/v2/models/t/versions/1/generate_stream", `{}`, basics{"t", true, 1}},
	} {
		for _, size := range []int{1, 1 << 20} {
			if got := scan(c.path, c.body, size).Request(); (basics{got.Model, got.Stream, got.Choices}) != c.want {
				t.Errorf("%s %.60s: got %+v, want %+v", c.path, c.body, got, c.want)
			}
		}
	}
}

func TestALargeRequestIsNotKept(t *testing.T) {
	s := scan("/v1/chat/completions", `{"messages":"secret`+strings.Repeat("A", 8<<20)+`","model":"m"}`, 32<<10)
	if kept := string(s.skim.out); kept != `{"messages":"","model":"m"}` {
		t.Errorf("kept %.80q", kept)
	}
}

func TestRoutes(t *testing.T) {
	for path, want := range map[string]string{
		"/a/b/v1/chat/completions/": "chat", "/v1/completions": "text_completion", "/responses": "chat", "/anthropic/v1/messages": "chat",
		"/v1/embeddings": "embeddings", "/api/embed": "embeddings", "/infill": "text_completion", "/v1/models/g:generateContent": "generate_content",
		"/v1/messages/count_tokens": "", "/v1/responses/resp_1/cancel": "", "/v1/threads/t/messages": "", "/tokenize": "", "/": "", "": "",
	} {
		if got := MatchRoute(path).Operation; got != want {
			t.Errorf("%q is %q, want %q", path, got, want)
		}
	}
}

// FuzzRequestScanner compares the scanner with encoding/json.
func FuzzRequestScanner(f *testing.F) {
	f.Add(`{"messages":[{"model":"x\\"}],"model":"m\u00e9","stream":true,"n":2}`, uint8(3))
	f.Add(`{"generationConfig":{"n":{"n":{"n":{"n":[]}}}},"stream":null}`, uint8(0))
	f.Fuzz(func(t *testing.T, body string, size uint8) {
		s := scan("/v1/completions", body, int(size)+1)
		got := s.Request()
		if whole := scan("/v1/completions", body, len(body)+1).Request(); got != whole {
			t.Fatalf("split %+v, whole %+v", got, whole)
		}
		var members map[string]any
		// Keys that repeat or are escaped, and names past the limit, are read differently on purpose.
		if json.Unmarshal([]byte(body), &members) != nil || !utf8.ValidString(body) || len(body) > maxSkimString ||
			strings.Count(body, `"stream"`) != 1 || strings.Count(body, `"model"`) > 1 || strings.Contains(body, `\u006`) || strings.Contains(body, `\u007`) {
			return
		}
		if model, _ := members["model"].(string); got.Model != model || got.Stream != (members["stream"] == true) {
			t.Fatalf("got %+v from %v", got, members)
		}
	})
}
