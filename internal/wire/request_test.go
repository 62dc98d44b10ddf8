package wire

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"io"
	"mime/multipart"
	"net/http"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/klauspost/compress/zstd"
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
		{"/model/arn:aws:bedrock:r:1:inference-profile/p/converse-stream", `{}`, basics{"arn:aws:bedrock:r:1:inference-profile/p", true, 1}},
		{"/v1/projects/p/publishers/anthropic/models/c@1:streamRawPredict", `{"stream":true}`, basics{"c@1", true, 1}},
		{"/v2/models/t/versions/1/generate_stream", `{}`, basics{"t", true, 1}},
	} {
		for _, size := range []int{1, 1 << 20} {
			if got := scan(c.path, c.body, size).Request(); (basics{got.Model, got.Stream, got.Choices}) != c.want {
				t.Errorf("%s %.60s: got %+v, want %+v", c.path, c.body, got, c.want)
			}
		}
	}
}

func TestChoicesAreThoseOfAllPrompts(t *testing.T) {
	for body, want := range map[string]int{
		`{"prompt":"a"}`: 1, `{"prompt":["a","b,\"c"],"n":3}`: 6, `{"prompt":[1,2,3]}`: 1, `{"prompt":[[1,2],[3]]}`: 2, `{"prompt":["a",7]}`: 1,
		`{"messages":[{},{}]}`: 1, `{"messages":[[{},{}],[{}],[{}]]}`: 3, `{"text":["a","b"],"sampling_params":{"n":2}}`: 4, `{"text":{"format":{}}}`: 1,
	} {
		if got := scan("/v1/completions", body, 1).Request().Choices; got != want {
			t.Errorf("%s has %d choices, want %d", body, got, want)
		}
	}
}

func TestRequestsThatMayHoldOutput(t *testing.T) {
	for body, want := range map[string]bool{
		`{"tools":[{"type":"function"}]}`: true, `{"tools":[]}`: false, `{"tools":null}`: false, `{"tools":[{}],"tool_choice":"none"}`: false,
		`{"toolConfig":{"tools":[]}}`: true, `{"include_reasoning":false}`: true, `{"include_reasoning":true}`: false,
		`{"reasoning":{"exclude":true}}`: true, `{"reasoning":false}`: false, `{"reasoning_format":"hidden"}`: true,
	} {
		if got := scan("/v1/chat/completions", body, 1).Request().MayHold(); got != want {
			t.Errorf("%s may hold: %v", body, got)
		}
	}
}

func TestTheBodyTellsTheOperationWhereThePathCannot(t *testing.T) {
	for body, want := range map[string]string{
		`{"messages":[]}`: "chat", `{"prompt":"a"}`: "text_completion", `{"input":["a"]}`: "embeddings", `{"query":"a","documents":[]}`: "rerank",
	} {
		if got := scan("/invocations", body, 1).Request().Operation; got != want {
			t.Errorf("%s is %s, want %s", body, got, want)
		}
	}
}

type noBudget struct{ Unlimited }

func (noBudget) Take(int) bool { return false }

func scanWith(header http.Header, budget Budget, body []byte) Request {
	s := ScanRequest(MatchRoute("/v1/audio/transcriptions"), header.Get, budget)
	for piece := range slices.Chunk(body, 7) {
		s.Write(piece)
	}
	return s.Request()
}

func TestAFormNamesItsModel(t *testing.T) {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, _ := form.CreateFormFile("file", "model")
	_, _ = file.Write([]byte("\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nno\r\n" + strings.Repeat("x", 1<<16)))
	_ = form.WriteField("stream", "True")
	_ = form.WriteField("model", "org/ear")
	_ = form.WriteField("prompt", "no")
	_ = form.Close()
	if got := scanWith(http.Header{"Content-Type": {form.FormDataContentType()}}, noBudget{}, body.Bytes()); got.Model != "org/ear" || !got.Stream {
		t.Errorf("got %+v", got)
	}
}

func TestACompressedRequestNamesItsModel(t *testing.T) {
	for encoding, compress := range map[string]func(io.Writer) io.WriteCloser{
		"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		"zstd":    func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z },
	} {
		model := func(padding int, budget Budget) string {
			var body bytes.Buffer
			writer := compress(&body)
			_, _ = io.WriteString(writer, `{"prompt":"`+strings.Repeat("a", padding)+`","model":"m"}`)
			_ = writer.Close()
			return scanWith(http.Header{"Content-Encoding": {encoding}}, budget, body.Bytes()).Model
		}
		if model(1<<20, Unlimited{}) != "m" || model(2*maxDecodedRequest, Unlimited{}) != "" || model(10, noBudget{}) != "" {
			t.Errorf("%s: the model must be read within the limits, and only within them", encoding)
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
		"/v2/rerank": "rerank", "/score": "rerank", "/pooling": "embeddings", "/encode": "embeddings", "/classify": "classify", "/v2/chat": "chat",
		"/v1/audio/translations": "transcription", "/v1/chat/completions/batch": "chat", "/inference/v1/generate": "text_completion",
		"/v1/token/encode": "", "/models/count-tokens:rawPredict": "", "/tools/invoke": "",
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
