package demo

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/sidecar"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// pipes is a listener in memory, since a socket would stall the fake clock.
type pipes struct {
	conns chan net.Conn
	context.Context
	close func()
}

func newPipes() pipes {
	open, cancel := context.WithCancel(context.Background())
	return pipes{make(chan net.Conn), open, cancel}
}

func (p pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.Done():
		return nil, net.ErrClosed
	}
}

func (p pipes) Close() error { p.close(); return nil }

func (pipes) Addr() net.Addr { return &net.TCPAddr{} }

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	ours, theirs := net.Pipe()
	select {
	case p.conns <- theirs:
		return ours, nil
	case <-p.Done():
		return nil, net.ErrClosed
	}
}

func TestEachSceneGetsItsVerdictWithinThreeMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine, listener := NewEngine(), newPipes()
		defer engine.Close()
		server := &http.Server{Handler: engine}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()

		changes := make(chan verdict.Change, 16)
		options := sidecar.DefaultOptions()
		options.Upstream = &url.URL{Scheme: "http", Host: "engine:80"}
		options.EngineMetrics = options.Upstream
		front := newPipes()
		options.Dial, options.Listener = listener.dial, front
		options.HeaderLabels = []sidecar.HeaderLabel{{Name: "tenant", Header: TenantHeader}}
		options.Pipeline.Detector.Window = Window
		options.OnChange = func(c verdict.Change) { changes <- c }
		s, err := sidecar.New(options)
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 165*time.Second)
		defer cancel()
		var running sync.WaitGroup
		running.Go(func() { _ = s.Run(ctx) })
		var story strings.Builder
		client := &http.Client{Transport: &http.Transport{DialContext: front.dial, DisableKeepAlives: true}}
		show := Show{Engine: engine, ProxyURL: "http://proxy", Client: client, Changes: changes, Episodes: s.Episodes, Out: &story}
		show.Run(ctx)
		running.Wait()

		var got []string
		for _, match := range regexp.MustCompile(`(?:Scene|Verdict): ([\w ]+)\.`).FindAllStringSubmatch(story.String(), -1) {
			got = append(got, match[1])
		}
		const want = "Healthy, learning, healthy, Own overload, saturated, Recovery, healthy, Broken cache, degraded, Recovery, healthy, " +
			"Hidden tenant, contended, Recovery, healthy, Healthy"
		named := regexp.MustCompile(`(?s)Verdict: degraded.*hits\s+fell.*Keep\s+the\s+start.*Episode:.*tenant=agents`).MatchString(story.String())
		if strings.Join(slices.Compact(got), ", ") != want || !named {
			t.Errorf("want %s in\n%s", want, story.String())
		}
		// The prompts are long, but come from the cache.
		if got := s.Board.Snapshot().Models[0]; got.Limit != verdict.LimitSlots || request.Value(got.Capacity) != slots {
			t.Errorf("it carries %v, limited by %s", request.Value(got.Capacity), got.Limit)
		}
	})
}

type unreachable struct{}

func (unreachable) RoundTrip(*http.Request) (*http.Response, error) { return nil, net.ErrClosed }

func TestTheFirstSceneWaitsForABaselineButNotForEver(t *testing.T) {
	for learned, want := range map[time.Duration]string{40 * time.Second: "0:46  Scene: Own overload", time.Hour: "1:18  Scene: Own overload"} {
		synctest.Test(t, func(t *testing.T) {
			engine, changes := NewEngine(), make(chan verdict.Change, 1)
			defer engine.Close()
			changes <- verdict.Change{State: verdict.Learning}
			defer time.AfterFunc(learned, func() { changes <- verdict.Change{State: verdict.Healthy} }).Stop()
			ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
			defer cancel()
			var story strings.Builder
			show := Show{Engine: engine, ProxyURL: "http://proxy", Client: &http.Client{Transport: unreachable{}}, Changes: changes, Out: &story}
			show.Run(ctx)
			if !strings.Contains(story.String(), want) || !strings.Contains(story.String(), "That was all") {
				t.Errorf("want %q and the end in\n%s", want, story.String())
			}
		})
	}
}
