package exporter

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/tokenpace/tokenpace/internal/request"
)

type discard struct {
	io.Writer
	header http.Header
}

func (d discard) Header() http.Header { return d.header }
func (discard) WriteHeader(int)       {}

func ordinary() *request.Record {
	one, tokens := new(0.1), new(int64(20))
	return &request.Record{
		Operation: request.Chat, Stream: true, Outcome: request.OK, InputTokens: tokens, OutputTokens: tokens, TokenSource: request.TokensFromUsage,
		TTFT: one, FirstAnswer: one, Decode: one, TPOT: one, MaxGap: one, Queue: one, Prefill: one, PhaseSource: request.PhasesEstimated,
	}
}

// BenchmarkScrape reads the series of 32 models with 32 tenants each.
func BenchmarkScrape(b *testing.B) {
	set, err := New(Options{HeaderLabels: []string{"tenant"}})
	if err != nil {
		b.Fatal(err)
	}
	for i := range 32 * 32 {
		set.AddRequest(Request{Record: ordinary(), Model: fmt.Sprint("model-", i%32), Tenants: []string{fmt.Sprint("tenant-", i/32)}})
	}
	handler := set.Handler()
	request := httptest.NewRequest(http.MethodGet, "/metrics", nil)
	b.ReportAllocs()
	for b.Loop() {
		handler.ServeHTTP(discard{io.Discard, http.Header{}}, request)
	}
}

func BenchmarkAddRequest(b *testing.B) {
	set, err := New(Options{})
	if err != nil {
		b.Fatal(err)
	}
	request := Request{Record: ordinary(), Model: "model"}
	b.ReportAllocs()
	for b.Loop() {
		set.AddRequest(request)
	}
}
