package sidecar

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/probe"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/proxy"
)

type probeKey struct{}

// maxProbeTail bounds what is kept of a probe's reply, for the server's own words on a failure.
const maxProbeTail = 16 << 10

// probeResult is where a probe's reply goes.
type probeResult struct {
	ctx    context.Context
	header http.Header
	record *request.Record
	// tail is the end of the body, since an error ends a stream.
	tail []byte
}

func (p *probeResult) Header() http.Header { return p.header }

func (p *probeResult) WriteHeader(int) {}

func (p *probeResult) Write(body []byte) (int, error) {
	if len(p.tail) > maxProbeTail {
		p.tail = p.tail[:copy(p.tail, p.tail[len(p.tail)-maxProbeTail/2:])]
	}
	p.tail = append(p.tail, body...)
	return len(body), nil
}

// blameTimeout counts a probe that ran out of time against the server: no client left it. p may be nil.
func (p *probeResult) blameTimeout(rec *request.Record) {
	if p != nil && rec.Outcome == request.Cancelled && errors.Is(p.ctx.Err(), context.DeadlineExceeded) {
		rec.Outcome = request.Error
	}
}

// Probe sends one request, whose URL is a path below the upstream, through the proxy and the measuring, marked as a probe.
func (s *Sidecar) Probe(req *http.Request) probe.Reply {
	result := &probeResult{ctx: req.Context(), header: http.Header{}}
	req = req.WithContext(context.WithValue(req.Context(), probeKey{}, result))
	req.Host = ""
	s.proxy.ServeHTTP(result, req)
	var own struct{ Error struct{ Message string } }
	switch {
	case result.record == nil:
		return probe.Reply{
			Err: errors.New("the probe was not measured: measuring is off for its model, or its path is no generation route"),
		}
	case result.header.Get(proxy.ErrorHeader) != "" && json.Unmarshal(result.tail, &own) == nil:
		return probe.Reply{Record: result.record, Err: errors.New(strings.TrimPrefix(own.Error.Message, "tokenpace: "))}
	}
	return probe.Reply{Record: result.record, Header: result.header, Tail: result.tail}
}

// Unjudged says whether a model has had nothing to judge by for that long.
func (s *Sidecar) Unjudged(model string, span time.Duration) bool {
	return s.pipeline.Unjudged(model, time.Now(), span)
}
