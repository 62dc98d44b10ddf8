package main

import (
	"bytes"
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

// isRead says whether a target's web port is read while it is measured.
func isRead(target string) bool { return target == scraped || target == watched }

// watchSlice lasts for one slice. It also reads the pages
// that are due in it, and lasts until they have come.
func (l *load) watchSlice(turn int) {
	var readers sync.WaitGroup
	defer readers.Wait()
	every := func(interval time.Duration, path string) {
		from := slice * time.Duration(turn)
		for due := (from + interval - 1).Truncate(interval); due < from+slice; due += interval {
			readers.Go(func() {
				time.Sleep(due - from)
				l.read(path)
			})
		}
	}
	if isRead(l.name) {
		every(time.Second, "/metrics")
	}
	if l.name == watched {
		every(pageRefresh/watchedPages, "/")
	}
	time.Sleep(slice)
}

func (l *load) read(path string) {
	response, err := http.Get(l.sidecar.WebURL + path)
	if err == nil {
		_, err = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
	}
	if err != nil || response.StatusCode != http.StatusOK {
		l.t.Errorf("cannot read %s: %v", path, err)
	}
}

func (l *load) countSeries() int {
	page := harness.Get(l.t, l.sidecar.WebURL+"/metrics")
	return bytes.Count(page, []byte("\n")) - bytes.Count(page, []byte("\n#")) - 1
}

// growSeries sends traffic for one model after another until there are enough series.
func (l *load) growSeries() {
	c, err := dial(l.addr)
	harness.Check(l.t, err)
	defer c.Close()
	for model := 1; model < maxModels; model++ {
		for team := range watchedTeams {
			s := l.engine.plan(20, time.Microsecond, 0)
			s.model, s.header = fmt.Sprint("model-", model), fmt.Sprintf("X-Team: team-%d\r\n", team)
			harness.Check(l.t, c.chat(s, func(_, _ time.Duration) {}))
		}
		if model%4 == 0 && l.countSeries() >= watchedSeries {
			return
		}
	}
	l.t.Fatalf("%d models did not give %d series", maxModels, watchedSeries)
}
