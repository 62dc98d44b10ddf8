package probe

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokenpace/tokenpace/internal/request"
)

type call struct {
	at   time.Duration
	body gjson.Result
	auth string
}

// fakeServer takes a second for each reply. Its TTFT is 1 ms a word, and its TPOT 10 ms a stream.
type fakeServer struct {
	// refuse, if set, may answer the nth call with a status and a Retry-After.
	refuse func(n int, body gjson.Result) (status int, retryAfter string)

	mu       sync.Mutex
	start    time.Time
	calls    []call
	inFlight int
}

func (f *fakeServer) Probe(r *http.Request) Reply {
	data, _ := io.ReadAll(r.Body)
	body := gjson.ParseBytes(data)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = append(f.calls, call{time.Since(f.start), body, r.Header.Get("Authorization")})
	if f.refuse != nil {
		if status, after := f.refuse(len(f.calls), body); status != 0 {
			outcome := map[int]request.Outcome{400: request.Rejected, 401: request.Rejected, 429: request.Throttled, 503: request.Error}[status]
			return Reply{Record: &request.Record{Status: status, Outcome: outcome}, Header: http.Header{"Retry-After": {after}}}
		}
	}
	pause := func() {
		f.mu.Unlock()
		time.Sleep(time.Second / 2)
		f.mu.Lock()
	}
	f.inFlight++
	pause()
	streams := f.inFlight
	pause()
	f.inFlight--
	if r.Context().Err() != nil {
		return Reply{Record: &request.Record{Status: 200, Outcome: request.Error}}
	}
	input := int64(len(strings.Fields(body.Get("messages.0.content").Str)) + taskTokens - len(strings.Fields(task)))
	return Reply{Record: &request.Record{
		Status: 200, Outcome: request.OK, InputTokens: &input, OutputTokens: new(int64(50)),
		TTFT: new(float64(input) / 1000), TPOT: new(float64(streams) / 100),
	}}
}

func (f *fakeServer) seconds() (all []int) {
	for _, c := range f.calls {
		all = append(all, int(c.at.Seconds()))
	}
	return all
}

func inFakeTime(t *testing.T, test func(*testing.T, *fakeServer, *Prober)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server := &fakeServer{start: time.Now()}
		test(t, server, New(server, Config{Model: "m", Path: chatPath, OutputTokens: 50, Timeout: time.Minute, TokenBudget: 1e6}))
	})
}

func survey(t *testing.T, p *Prober, rounds int) (*Survey, error) {
	return p.Survey(t.Context(), []Shape{{100, 1}}, rounds, func(string) {})
}

func watch(t *testing.T, p *Prober, length time.Duration, w Watch) error {
	ctx, cancel := context.WithTimeout(t.Context(), length)
	defer cancel()
	w.Shapes, w.Log = []Shape{{100, 1}}, slog.New(slog.DiscardHandler)
	return p.Watch(ctx, w)
}

func TestSurveyDrawsBothCurvesFromPromptsThatShareNoPrefix(t *testing.T) {
	inFakeTime(t, func(t *testing.T, server *fakeServer, p *Prober) {
		s, err := p.Survey(t.Context(), Shapes([]int{400, 100}, []int{1, 4, 4}), 3, func(string) {})
		if err != nil || len(server.calls) != 30 || s.Tokens != 15*(150+450) {
			t.Fatalf("%d calls, %+v, %v", len(server.calls), s, err)
		}
		for _, want := range []string{"100  100 ms  " + strings.Repeat("█", 10) + "\n", "4  40.0 ms  " + strings.Repeat("█", 40) + "\n", "12/12"} {
			if !strings.Contains(s.String(), want) {
				t.Errorf("no %q in\n%s", want, s)
			}
		}
		starts := map[string]bool{}
		for _, c := range server.calls {
			starts[c.body.Get("messages.0.content").Str[:32]] = true
		}
		if len(starts) != len(server.calls) {
			t.Errorf("only %d prompts start differently", len(starts))
		}
	})
}

func TestSurveyHonoursRetryAfter(t *testing.T) {
	inFakeTime(t, func(t *testing.T, server *fakeServer, p *Prober) {
		server.refuse = func(n int, _ gjson.Result) (int, string) {
			return []int{429, 503, 429, 0, 429}[n-1], []string{"7", time.Now().Add(20 * time.Second).UTC().Format(http.TimeFormat), "", "", "3600"}[n-1]
		}
		s, err := survey(t, p, 2)
		if got := server.seconds(); !slices.Equal(got, []int{0, 7, 27, 29, 30}) || s.Rows[0].OK != 1 || err == nil || !strings.Contains(err.Error(), "pause of 1 h") {
			t.Errorf("calls at %v, %+v, %v", got, s.Rows[0], err)
		}
	})
}

func TestSurveyFindsTheWordingThatAServerWants(t *testing.T) {
	for _, refused := range []string{"max_tokens", "stream_options"} {
		inFakeTime(t, func(t *testing.T, server *fakeServer, p *Prober) {
			server.refuse = func(_ int, body gjson.Result) (int, string) {
				return map[bool]int{true: 400}[body.Get(refused).Exists()], ""
			}
			if s, err := survey(t, p, 3); err != nil || s.Rows[0].OK != 3 || len(server.calls) > 5 {
				t.Errorf("without %s: %d calls, %v", refused, len(server.calls), err)
			}
		})
	}
}

func TestAWrongCallStopsAtOnceButAnOutageDoesNot(t *testing.T) {
	inFakeTime(t, func(t *testing.T, server *fakeServer, p *Prober) {
		server.refuse = func(int, gjson.Result) (int, string) { return 401, "" }
		_, err := survey(t, p, 5)
		for _, err := range []error{err, watch(t, p, time.Hour, Watch{Every: time.Minute, Strict: true})} {
			if err == nil || !strings.Contains(err.Error(), "check the key") || len(server.calls) != 2 {
				t.Errorf("%d calls, %v", len(server.calls), err)
			}
		}
		server.refuse = func(int, gjson.Result) (int, string) { return 503, "" }
		if err := watch(t, p, 150*time.Second, Watch{Every: time.Minute, Strict: true}); err != nil || len(server.calls) != 5 {
			t.Errorf("%d calls, %v", len(server.calls), err)
		}
	})
}

func TestTimeoutIsNamed(t *testing.T) {
	inFakeTime(t, func(t *testing.T, _ *fakeServer, p *Prober) {
		p.Timeout = 900 * time.Millisecond
		if _, err := survey(t, p, 1); err == nil || !strings.Contains(err.Error(), "did not end within") {
			t.Errorf("got %v", err)
		}
	})
}

func TestBudgetIsNeverPassedAndRenewsEachDay(t *testing.T) {
	inFakeTime(t, func(t *testing.T, _ *fakeServer, p *Prober) {
		p.budget.limit = 449
		if s, err := survey(t, p, 5); !errors.Is(err, ErrBudget) || s.Tokens != 300 || !s.Measured() {
			t.Errorf("got %+v, %v", s, err)
		}
	})
	inFakeTime(t, func(t *testing.T, server *fakeServer, p *Prober) {
		p.budget.limit = 449
		const hour = 3600
		if err := watch(t, p, 40*time.Hour, Watch{Every: 5 * time.Hour}); err != nil || !slices.Equal(server.seconds(), []int{0, 5 * hour, 25 * hour, 30 * hour}) {
			t.Errorf("calls at %v, %v", server.seconds(), err)
		}
	})
}

func TestWatchKeepsItsBeatAndStandsBack(t *testing.T) {
	inFakeTime(t, func(t *testing.T, server *fakeServer, p *Prober) {
		server.refuse = func(n int, _ gjson.Result) (int, string) { return map[int]int{2: 429}[n], "150" }
		idle := func() bool { return time.Since(server.start) != 300*time.Second }
		if err := watch(t, p, 400*time.Second, Watch{Every: time.Minute, Wanted: idle}); err != nil || !slices.Equal(server.seconds(), []int{0, 60, 240, 360}) {
			t.Errorf("calls at %v, %v", server.seconds(), err)
		}
	})
}

func TestKeys(t *testing.T) {
	t.Setenv(KeyVariable, " from-env\n")
	file := filepath.Join(t.TempDir(), "key")
	inFakeTime(t, func(t *testing.T, server *fakeServer, p *Prober) {
		for content, want := range map[string]string{"": "from-env", "sk-1\n": "sk-1", "\ufeffsk-2\r\n": "sk-2", "\xff\xfes\x00k\x00": "sk"} {
			p.Key = (Key{Variable: KeyVariable})
			if content != "" {
				p.Key.File = file
			}
			_ = os.WriteFile(file, []byte(content), 0o600)
			if _, err := survey(t, p, 1); err != nil || server.calls[len(server.calls)-1].auth != "Bearer "+want {
				t.Errorf("%q: got %+v, %v", content, server.calls, err)
			}
		}
	})
	_ = os.WriteFile(file, []byte("secret\nsecret"), 0o600)
	for _, key := range []Key{{File: file}, {File: "secret"}, {Variable: "secret"}} {
		if _, err := key.Read(); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%+v: got %v", key, err)
		}
	}
}

func TestEndpoint(t *testing.T) {
	for given, want := range map[string]string{
		"https://a.test/openai/deployments/d/chat/completions?api-version=1": "https://a.test/openai/deployments/d?api-version=1 /chat/completions",
		"https://a.test/openai/deployments/d/?api-version=1":                 "https://a.test/openai/deployments/d?api-version=1 /chat/completions",
		"https://a.test?route=/v1/":                                          "https://a.test?route=/v1/ /v1/chat/completions",
		"gpu:8000":                                                           "gpu:8000 /v1/chat/completions",
		"http://v1/":                                                         "http://v1 /v1/chat/completions",
		"https://a.test/openai/v1/":                                          "https://a.test/openai/v1 /chat/completions",
		"https://a.test/v1beta/openai":                                       "https://a.test/v1beta/openai /chat/completions",
		"https://a.test/vllm":                                                "https://a.test/vllm /v1/chat/completions",
		"https://a.test/chat/completions":                                    "https://a.test /chat/completions",
	} {
		if upstream, path := Endpoint(given); upstream+" "+path != want {
			t.Errorf("%s: got %s %s", given, upstream, path)
		}
	}
}
