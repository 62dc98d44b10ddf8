package engine

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"
)

func serve(t *testing.T, path string, handler http.HandlerFunc) (*httptest.Server, *url.URL) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	u, _ := url.Parse(server.URL + path)
	return server, u
}

func TestPreemptionsAreCountedAcrossAnEngineRestart(t *testing.T) {
	pages := make(chan string, 1)
	server, u := serve(t, "/metrics?key=secret", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, <-pages) })
	reader := NewReader(u, NewTransport(nil))
	const page = "vllm:num_requests_running 1\nvllm:num_preemptions_total "
	for _, c := range []struct {
		page string
		up   bool
		want float64
	}{{page + "40", true, 0}, {page + "43", true, 3}, {"<html>", false, 3}, {page + "2", true, 5}} {
		pages <- c.page
		_, err := reader.Read(t.Context())
		if h := reader.Health(); (h.Condition == Up) != c.up || (err == nil) != c.up || (h.Running != nil) != c.up || *h.Preemptions != c.want {
			t.Errorf("%q: %s, %v preemptions, %v", c.page, h.Condition, *h.Preemptions, err)
		}
	}
	server.Close()
	if _, err := reader.Read(t.Context()); err == nil || strings.Contains(err.Error()+reader.Health().Detail, "secret") || reader.Health().Condition != Down {
		t.Errorf("%+v: %v", reader.Health(), err)
	}
}

func TestAnAddressAloneFindsThePage(t *testing.T) {
	var asked []string
	_, u := serve(t, "", func(w http.ResponseWriter, r *http.Request) {
		asked = append(asked, r.URL.Path)
		switch r.URL.Path {
		case "/metrics":
			_, _ = io.WriteString(w, `[{"iter": 1}]`)
		case "/prometheus/metrics":
			_, _ = io.WriteString(w, "trtllm_num_requests_running 1")
		default:
			http.NotFound(w, r)
		}
	})
	scraper := NewScraper(u, NewTransport(nil), time.Minute)
	for range 2 {
		if _, err := scraper.Scrape(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if want := []string{"/metrics", "/v1/metrics", "/prometheus/metrics", "/prometheus/metrics"}; !slices.Equal(asked, want) {
		t.Errorf("asked for %v, want %v", asked, want)
	}
}

func TestConditions(t *testing.T) {
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		timeout time.Duration
		want    Condition
	}{
		"no headers": {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, 50 * time.Millisecond, Slow},
		"half a page": {func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, "vllm:num_requests_running 1\n")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}, 50 * time.Millisecond, Slow},
		"a page that is cut": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "1000")
			_, _ = io.WriteString(w, "vllm:num_requests_running 1\n")
		}, time.Minute, Down},
		"a page that says it is huge": {func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "99999999") }, time.Minute, Huge},
		"an error":                    {status(http.StatusServiceUnavailable), time.Minute, Down},
		"llama.cpp without --metrics": {status(http.StatusNotImplemented), time.Minute, Unknown},
	} {
		_, u := serve(t, "/metrics", c.handler)
		if _, err := NewScraper(u, NewTransport(nil), c.timeout).Scrape(t.Context()); err == nil || conditionOf(err) != c.want {
			t.Errorf("%s: %v, want %s", name, err, c.want)
		}
	}
}

func TestAReadingSaysWhetherTheEngineHasGotOn(t *testing.T) {
	pages := make(chan string, 1)
	_, u := serve(t, "/metrics", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, <-pages) })
	reader := NewReader(u, NewTransport(nil))
	for i, want := range []bool{false, true, false} {
		pages <- "vllm:num_requests_running 1\nvllm:generation_tokens_total " + []string{"5", "9", "9"}[i]
		if got, err := reader.Read(t.Context()); err != nil || got.Progressed != want {
			t.Errorf("reading %d: %+v, %v", i, got, err)
		}
	}
}

func TestTroubleWithThePageAloneIsNoUnreachableServer(t *testing.T) {
	for err, want := range map[error][2]bool{
		io.EOF: {true, true}, statusError(http.StatusBadGateway): {true, true}, errSlow: {false, true},
		statusError(http.StatusUnauthorized): {}, errHuge: {}, errNoEngine: {},
	} {
		var h Health
		h.NoteFailure(time.Now(), err)
		if got := [2]bool{h.Unreachable(false), h.Unreachable(true)}; got != want {
			t.Errorf("%v: at once and after a window, %v", err, got)
		}
	}
}
