package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

// A watched sidecar is scraped each second, and has status pages open.
const (
	watchedSeries = 17_000
	watchedPages  = 5
	pageRefresh   = 2 * time.Second // as the page's script does
	watchedTeams  = 8
	maxModels     = 128
)

var watchedFlags = []string{"--label", "team=X-Team", "--metrics.max-models", fmt.Sprint(maxModels)}

func (l *load) measureWatched(o options) figures {
	count := l.growSeries()
	l.open(o.gap)
	ctx, stop := context.WithCancel(context.Background())
	var watchers sync.WaitGroup
	watchers.Go(func() { l.poll(ctx, "/metrics", time.Second, 0) })
	for i := range time.Duration(watchedPages) {
		watchers.Go(func() { l.poll(ctx, "/", pageRefresh, pageRefresh*i/watchedPages) })
	}
	f := l.measure(o.duration)
	stop()
	watchers.Wait()
	// Its memory is that of the series.
	delete(f, memoryPerStream)
	f[series], f[lostStreams] = count, l.finish()
	return f
}

// growSeries sends traffic for one model after another until there are enough series.
func (l *load) growSeries() float64 {
	c, err := dial(l.addr)
	harness.Check(l.t, err)
	defer c.Close()
	for model := 1; model < maxModels; model++ {
		for team := range watchedTeams {
			s := l.engine.plan(20, time.Microsecond, 0)
			s.model, s.header = fmt.Sprint("model-", model), fmt.Sprintf("X-Team: team-%d\r\n", team)
			harness.Check(l.t, c.chat(s, func(_, _ time.Duration) {}))
		}
		page := harness.Get(l.t, l.sidecar.WebURL+"/metrics")
		if count := bytes.Count(page, []byte("\n")) - bytes.Count(page, []byte("\n#")) - 1; count >= watchedSeries {
			return float64(count)
		}
	}
	l.t.Fatalf("%d models did not give %d series", maxModels, watchedSeries)
	return 0
}

// poll reads a page at an interval, after an offset, until ctx ends.
func (l *load) poll(ctx context.Context, path string, interval, offset time.Duration) {
	client := &http.Client{Transport: &http.Transport{}}
	defer client.CloseIdleConnections()
	for next := time.Now().Add(offset); ; next = next.Add(interval) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Until(next)):
		}
		response, err := client.Get(l.sidecar.WebURL + path)
		if err == nil {
			_, err = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
		if err != nil || response.StatusCode != http.StatusOK {
			l.t.Errorf("cannot read %s: %v", path, err)
		}
	}
}
