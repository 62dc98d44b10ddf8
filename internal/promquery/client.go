// Package promquery reads engines' metrics from Prometheus, or from a store with its query API.
//
// It asks for raw samples, with a range selector in an instant query. A range query would
// repeat or skip scrapes to fit its step, hide restarts, and stop at 11,000 points a series.
package promquery

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/tokenpace/tokenpace/exporter/labels"
)

const (
	queryTimeout = 2 * time.Minute
	firstBackoff = 500 * time.Millisecond
	maxBackoff   = time.Minute
)

// Options say where the metrics are, and how their labels name replicas.
type Options struct {
	URL *url.URL
	// HTTP has the credentials and TLS settings; nil for none.
	HTTP *http.Client
	// Selector is label matchers, with or without their braces.
	Selector string
	// ReplicaLabels together name a replica. With none, it is the first of instance, pod and job that a series has.
	ReplicaLabels []string
	// HardwareLabels are those in which replicas must agree to be compared.
	HardwareLabels []string
	// VersionLabels together name the version that a replica runs.
	VersionLabels []string
}

// Client queries one server.
type Client struct {
	options  Options
	api      api.Client
	selector selector
}

// NewClient only checks the selector; it sends nothing.
func NewClient(o Options) (*Client, error) {
	parsed, err := parseSelector(o.Selector)
	if err != nil {
		return nil, err
	}
	httpClient := *cmp.Or(o.HTTP, &http.Client{})
	httpClient.Transport = limiting{cmp.Or(httpClient.Transport, api.DefaultRoundTripper)}
	client, err := api.NewClient(api.Config{Address: o.URL.String(), Client: &httpClient})
	return &Client{options: o, api: client, selector: parsed}, err
}

// String is the server's URL, without its credentials or query.
func (c *Client) String() string {
	u := c.options.URL
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.TrimSuffix(u.Path, "/")}).String()
}

// failure is a query that gave no result.
type failure struct {
	error
	// transient may pass if the same is asked again, and tooMuch if less is.
	transient, tooMuch bool
	retryAfter         time.Duration
	// answered means that the server is there.
	answered bool
}

func (f *failure) Unwrap() error { return f.error }

// exchange keeps what the API client does not pass on of an answer.
type exchange struct {
	api.Client
	status     int
	retryAfter string
	partial    bool
}

func (e *exchange) Do(ctx context.Context, req *http.Request) (*http.Response, []byte, error) {
	resp, body, err := e.Client.Do(ctx, req)
	e.status = 0
	if resp != nil {
		e.status, e.retryAfter = resp.StatusCode, resp.Header.Get("Retry-After")
		// VictoriaMetrics says so, ahead of the data, where the others give a warning.
		e.partial = bytes.Contains(body[:min(len(body), 100)], []byte(`"isPartial":true`))
	}
	return resp, body, err
}

// queryOnce evaluates PromQL at a time, and reads at most limit bytes of the answer.
func (c *Client) queryOnce(ctx context.Context, promQL string, at time.Time, limit int64) (model.Value, []string, *failure) {
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, limitKey{}, limit), queryTimeout)
	defer cancel()
	e := &exchange{Client: c.api}
	value, warnings, _, err := v1.NewAPI(e).Query(ctx, promQL, at)
	if err != nil {
		return nil, nil, e.classify(err)
	}
	if e.partial {
		warnings = append(warnings, "the answer is partial")
	}
	return value, warnings, nil
}

func (e *exchange) classify(err error) *failure {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err // the URL may hold a credential
	}
	apiErr, answered := errors.AsType[*v1.Error](err)
	if !answered {
		tooMuch := errors.Is(err, errTooLarge) || errors.Is(err, context.DeadlineExceeded)
		return &failure{error: err, transient: !tooMuch, tooMuch: tooMuch}
	}
	detail := labels.Clean(strings.Join(strings.Fields(cmp.Or(apiErr.Detail, apiErr.Msg)), " "))
	f := &failure{error: fmt.Errorf("status %d: %s", e.status, detail), answered: true}
	switch e.status {
	case http.StatusOK:
		f.error = errors.New("the answer is not that of Prometheus's query API; is the URL that of the server's root?")
	case http.StatusUnauthorized, http.StatusForbidden:
		f.error = fmt.Errorf("%w; --http.config.file gives a token, a password or a tenant", f.error)
	case http.StatusNotFound:
		f.error = fmt.Errorf("%w; the URL must be what comes before /api/v1/query, such as /prometheus for Mimir", f.error)
	case http.StatusTooManyRequests:
		seconds, _ := strconv.Atoi(e.retryAfter)
		f.transient, f.retryAfter = true, time.Duration(seconds)*time.Second
	default:
		// Servers refuse too many samples, chunks, bytes or hours with 400, 413 or 422, and give up on them with 5xx.
		f.tooMuch = e.status >= http.StatusBadRequest
		f.transient = e.status >= http.StatusInternalServerError
	}
	return f
}

// wait sleeps before the attempt after the given one, and says false if ctx ends first.
func (f *failure) wait(ctx context.Context, attempt int) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(min(max(f.retryAfter, firstBackoff<<attempt), maxBackoff)):
		return true
	}
}

var errTooLarge = errors.New("the answer is too large; narrow it with --selector")

// limitKey is that of a context's bound on the bytes of an answer.
type limitKey struct{}

// limiting enforces that bound, since the API client reads an answer whole.
type limiting struct{ next http.RoundTripper }

func (l limiting) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := l.next.RoundTrip(req)
	if limit, ok := req.Context().Value(limitKey{}).(int64); ok && err == nil {
		resp.Body = &limitedBody{resp.Body, limit}
	}
	return resp, err
}

type limitedBody struct {
	io.ReadCloser
	left int64
}

func (b *limitedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.left -= int64(n)
	if b.left < 0 {
		return n, errTooLarge
	}
	return n, err
}
