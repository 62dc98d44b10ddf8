// Package inject asks OpenAI-style streams for their token usage on the client's behalf.
package inject

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/tokenpace/tokenpace/internal/labels"
	"github.com/tokenpace/tokenpace/internal/wire"
)

// maxRefusals bounds the memory for models whose server refuses the option.
const maxRefusals = 1024

// Injector edits requests. Its Edit method is a proxy.Editor.
type Injector struct {
	// MaxBody is the size of the largest body that is edited.
	MaxBody int64
	// Wanted says whether a model's requests are being measured.
	Wanted func(model string) bool
	// OnRefusal is told of each model for which injecting stops.
	OnRefusal func(model string)

	mu      sync.Mutex
	refused map[string]bool
}

// Edit sends req with the usage option, or as it is where that is not safe.
func (in *Injector) Edit(req *http.Request, send func(*http.Request) (*http.Response, error)) (
	*http.Response, func(io.Reader) io.Reader, error,
) {
	original, edited, model := in.prepare(req)
	if edited == nil {
		resp, err := send(req)
		return resp, nil, err
	}
	resp, err := send(withBody(req, edited))
	if err != nil {
		return nil, nil, err
	}
	if resp.StatusCode != http.StatusBadRequest && resp.StatusCode != http.StatusUnprocessableEntity {
		return resp, filterFor(resp), nil
	}
	_ = resp.Body.Close()
	resp, err = send(withBody(req, original))
	if err == nil && resp.StatusCode < http.StatusMultipleChoices {
		in.noteRefusal(model)
	}
	return resp, nil, err
}

// prepare reads a body that may be edited. If it returns no edit, req still sends the whole body.
func (in *Injector) prepare(req *http.Request) (original, edited []byte, model string) {
	if req.Method != http.MethodPost || req.Body == nil || req.ContentLength > in.MaxBody ||
		!wire.MatchRoute(req.URL.Path).TakesUsageOption || isSealed(req) {
		return nil, nil, ""
	}
	original, err := io.ReadAll(io.LimitReader(req.Body, in.MaxBody+1))
	req.Body = io.NopCloser(io.MultiReader(bytes.NewReader(original), req.Body))
	if err != nil || int64(len(original)) > in.MaxBody {
		return nil, nil, ""
	}
	edited, model = wire.AskForUsage(original)
	model = labels.Clean(model)
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.refused[model] || !in.Wanted(model) {
		return nil, nil, ""
	}
	// The request outlives its reply's header; the copies need not.
	if edited != nil {
		req.Body = http.NoBody
	}
	return original, edited, model
}

// isSealed says whether the body is encoded, or covered by a digest or a signature.
func isSealed(req *http.Request) bool {
	for _, name := range [...]string{"Content-Encoding", "Content-Md5", "Content-Digest", "Digest", "Signature"} {
		if req.Header[name] != nil {
			return true
		}
	}
	return strings.HasPrefix(req.Header.Get("Authorization"), "AWS4-")
}

func withBody(req *http.Request, body []byte) *http.Request {
	req = req.WithContext(req.Context())
	req.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body))) // lets go of body once it is read
	if req.ContentLength >= 0 {
		req.ContentLength = int64(len(body))
	}
	return req
}

// filterFor hides the usage chunk, and makes the reply's header true of what is left.
func filterFor(resp *http.Response) func(io.Reader) io.Reader {
	if resp.StatusCode != http.StatusOK || strings.Contains(resp.Header.Get("Content-Type"), "json") {
		return nil
	}
	switch strings.ToLower(resp.Header.Get("Content-Encoding")) {
	case "", "identity":
	case "gzip", "x-gzip":
		resp.Header.Del("Content-Encoding")
		resp.Body = &gunzipper{ReadCloser: resp.Body}
	default:
		return nil
	}
	resp.Header.Del("Content-Length")
	resp.ContentLength = -1
	return wire.HideUsage
}

// gunzipper reads the gzip header only at its first Read, so the reply's header is not held back.
type gunzipper struct {
	io.ReadCloser
	decoded *gzip.Reader
}

func (g *gunzipper) Read(p []byte) (n int, err error) {
	if g.decoded == nil {
		if g.decoded, err = gzip.NewReader(g.ReadCloser); err != nil {
			return 0, err
		}
	}
	return g.decoded.Read(p)
}

func (in *Injector) noteRefusal(model string) {
	in.mu.Lock()
	known := in.refused[model]
	if in.refused == nil || len(in.refused) >= maxRefusals {
		in.refused = map[string]bool{}
	}
	in.refused[model] = true
	in.mu.Unlock()
	if !known {
		in.OnRefusal(model)
	}
}
