package askusage

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tokenpace/tokenpace/internal/wire"
	"github.com/tokenpace/tokenpace/proxy/budget"
)

func chat(options string, promptSize int) string {
	return `{"model":"m","stream":true,` + options + `"messages":[{"content":"` + strings.Repeat("x", promptSize) + `"}]} `
}

func TestABodyIsEditedOnlyWithinTheLimitAndTheBudget(t *testing.T) {
	const maxBody = 8 << 20
	for name, c := range map[string]struct {
		body         string
		edited, shed bool
	}{
		"small":              {body: chat("", 10), edited: true},
		"large":              {body: chat("", 2<<20), edited: true},
		"an option replaced": {body: chat(`"stream_options":{"include_usage":false},`, 10), edited: true},
		"asks already":       {body: chat(`"stream_options":{"include_usage":true},`, 1<<20)},
		"no room to edit":    {body: chat("", 7<<20), shed: true},
	} {
		for _, known := range []bool{true, false} {
			shed := false
			memory := budget.New(budget.MinLimit, func(use budget.Use) { shed = use == budget.Edit })
			editor := Editor{MaxBody: maxBody, Budget: memory, Wanted: func(string) bool { return true }}
			req := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", iotest.HalfReader(strings.NewReader(c.body)))
			if known {
				req.ContentLength = int64(len(c.body))
			}
			want := c.body
			if c.edited {
				edited, _ := wire.AskForUsage([]byte(c.body))
				want = string(edited)
			}
			resp, _, _ := editor.Edit(req, func(req *http.Request) (*http.Response, error) {
				got, err := io.ReadAll(req.Body)
				if err != nil || string(got) != want || known && req.ContentLength != int64(len(want)) {
					t.Errorf("%s: sent %d bytes as %d (%v), want %d", name, len(got), req.ContentLength, err, len(want))
				}
				// While it waits in the server's queue, an edited request holds one copy, and any other none.
				if held, _ := memory.Usage(); held > int64(max(2*len(c.body), firstBuffer)) || known && held > int64(len(c.body))+1 || (held > 0) != c.edited {
					t.Errorf("%s: holds %d bytes for %d", name, held, len(c.body))
				}
				return httptest.NewRecorder().Result(), nil
			})
			_ = resp.Body.Close()
			if held, _ := memory.Usage(); held != 0 || shed != c.shed {
				t.Errorf("%s: %d bytes are still held; given up: %v", name, held, shed)
			}
		}
	}
}

func TestARefusedEditIsSentAgainAsItCame(t *testing.T) {
	var sent, refusals []string
	editor := Editor{MaxBody: 1 << 20, Wanted: func(string) bool { return true }, OnRefusal: func(model string) { refusals = append(refusals, model) }}
	body := chat("", 10)
	for range 2 {
		resp, _, _ := editor.Edit(httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(body)), func(req *http.Request) (*http.Response, error) {
			got, _ := io.ReadAll(req.Body)
			sent = append(sent, string(got))
			reply := httptest.NewRecorder()
			if string(got) != body {
				reply.WriteHeader(http.StatusBadRequest)
			}
			return reply.Result(), nil
		})
		_ = resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			t.Errorf("status %d", resp.StatusCode)
		}
	}
	if len(sent) != 3 || len(refusals) != 1 {
		t.Errorf("sent %q, and was told of %q", sent, refusals)
	}
}
