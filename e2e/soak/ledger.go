package main

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tokenpace/tokenpace/internal/request"
)

// entry follows one request.
type entry struct {
	kind *kind
	// crashed says that the upstream was down for part of it, so that it may end in any way.
	crashed bool
	runs    atomic.Int64
	records int
}

// ledger knows each request by its trace id, which the request log repeats.
type ledger struct {
	entries sync.Map // trace id to *entry
	count   atomic.Int64
	// crashes is odd while the upstream is down.
	crashes atomic.Int64
}

func (l *ledger) total() int64 { return l.count.Load() }

func (l *ledger) open(k *kind) (e *entry, traceID string) {
	e, traceID = &entry{kind: k}, fmt.Sprintf("%032x", l.count.Add(1))
	l.entries.Store(traceID, e)
	return e, traceID
}

// watch counts how often each request reaches the upstream.
func (l *ledger) watch(upstream http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		traceID, _, _ := strings.Cut(strings.TrimPrefix(r.Header.Get("Traceparent"), "00-"), "-")
		if e, ok := l.entries.Load(traceID); ok {
			e.(*entry).runs.Add(1)
		}
		upstream.ServeHTTP(w, r)
	})
}

// audit lists the first ways in which the records differ from what happened.
func (l *ledger) audit(records []request.Record) (problems []string) {
	complain := func(format string, args ...any) { problems = append(problems, fmt.Sprintf(format, args...)) }
	for _, r := range records {
		found, ok := l.entries.Load(r.TraceID)
		if !ok {
			complain("a record has the unknown trace id %q", r.TraceID)
			continue
		}
		e := found.(*entry)
		e.records++
		tokens, want := request.Value(r.OutputTokens), e.kind.tokens
		if r.TokenSource == request.TokensFromEvents {
			want -= e.kind.unread
		}
		if !e.crashed && (r.Outcome != e.kind.outcome || want > 0 && tokens != want) {
			complain("%s (%s) is recorded as %s with %d tokens", r.TraceID, e.kind.name, r.Outcome, tokens)
		}
	}
	for traceID, found := range l.entries.Range {
		e := found.(*entry)
		if runs := e.runs.Load(); e.records != 1 || runs > 1 || runs == 0 && !e.crashed {
			complain("%s (%s) ran %d times and has %d records", traceID, e.kind.name, runs, e.records)
		}
	}
	return problems[:min(len(problems), 20)]
}
