package sidecar

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/proxy"
)

type probeKey struct{}

// probeResult is where a probe's reply goes: its body is dropped, and its record kept.
type probeResult struct {
	header http.Header
	record *record.Record
	// ownError is the body of a reply that the proxy wrote itself.
	ownError []byte
}

func (p *probeResult) Header() http.Header { return p.header }

func (p *probeResult) WriteHeader(int) {}

func (p *probeResult) Write(body []byte) (int, error) {
	if p.ownError == nil && p.header.Get(proxy.ErrorHeader) != "" {
		p.ownError = append(p.ownError, body...)
	}
	return len(body), nil
}

// Probe sends one request, whose URL is a path below the upstream, through the
// proxy and the measuring, marked as a probe. Where the upstream gave no reply,
// it returns both the record and the cause.
func (s *Sidecar) Probe(req *http.Request) (*record.Record, http.Header, error) {
	result := &probeResult{header: http.Header{}}
	req = req.WithContext(context.WithValue(req.Context(), probeKey{}, result))
	req.Host = ""
	s.proxy.ServeHTTP(result, req)
	var reply struct{ Error struct{ Message string } }
	switch {
	case result.record == nil:
		return nil, result.header, errors.New("the probe was not measured: measuring is off for its model, or its path is no generation route")
	case json.Unmarshal(result.ownError, &reply) == nil:
		return result.record, result.header, errors.New(reply.Error.Message)
	}
	return result.record, result.header, nil
}
