package promquery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/tokenpace/tokenpace/exporter/labels"
	"github.com/tokenpace/tokenpace/internal/engine"
)

const (
	// Lag is how late a sample may reach the server, by remote write or a slow scrape.
	Lag = time.Minute
	// missedScrapes is how many intervals of silence mean that a target has stopped.
	missedScrapes = 3
	// forgetAfter is how long the place in a silent replica's samples is kept.
	forgetAfter = 24 * time.Hour
	maxWarnings = 20
	// A query is tried this often: for about a minute, unless the next poll will ask again anyway.
	maxAttempts, liveAttempts = 8, 2
)

// Patience is for how long a replica that is scraped at an interval may be silent and still be there.
func Patience(interval time.Duration) time.Duration { return missedScrapes*interval + Lag }

// Cursor reads each replica's scrapes once, in order of time. It is not safe for concurrent use.
type Cursor struct {
	// Live means that the latest scrapes may still be arriving.
	Live bool

	fetcher  fetcher
	replicas map[string]*place
	page     engine.Page
	scrape   engine.Scrape

	warned   map[string]bool
	warnings []string
}

// place is how far one replica has been read. It follows one source at a time, since two
// that overlap are either copies, which would count twice, or different engines.
type place struct {
	key    string
	labels model.LabelSet
	// gauge is as in source.
	gauge    model.LabelValue
	at       model.Time
	interval time.Duration
	// size is the samples in its last scrape.
	size int
	// rival has the labels of another source that was passed over since that scrape.
	rival model.LabelSet
}

// NewCursor returns a cursor that has read nothing.
func (c *Client) NewCursor() *Cursor {
	return &Cursor{
		fetcher:  fetcher{client: c, selector: c.selector.engines(), length: firstPiece, ceiling: maxPiece},
		replicas: map[string]*place{}, warned: map[string]bool{},
	}
}

// Read yields the scrapes between two times that it has not yielded before. A scrape is valid
// only during the call. Progress, which may be nil, gets the share of the time that is done.
func (c *Cursor) Read(ctx context.Context, from, to time.Time, yield func(*engine.Scrape), progress func(share float64)) error {
	// The server works on the next piece while this one is judged.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pieces, attempts := make(chan piece), maxAttempts
	if c.Live {
		attempts = liveAttempts
	}
	var err error
	go func() {
		defer close(pieces)
		for at := from; at.Before(to); {
			var p piece
			p, err = c.fetcher.next(ctx, at, to, attempts)
			if err != nil {
				return
			}
			select {
			case pieces <- p:
				at = p.to
			case <-ctx.Done():
				err = ctx.Err()
				return
			}
		}
	}()
	for p := range pieces {
		for _, warning := range p.warnings {
			c.warn(fmt.Sprintf("%s warns, so scrapes may be missing: %s", c.fetcher.client, labels.Clean(warning)))
		}
		c.readPiece(&p, c.Live && !p.to.Before(to), yield)
		if progress != nil {
			progress(float64(p.to.Sub(from)) / float64(to.Sub(from)))
		}
	}
	return err
}

func (c *Cursor) readPiece(p *piece, arriving bool, yield func(*engine.Scrape)) {
	type moment struct {
		*source
		at model.Time
	}
	var moments []moment
	for _, s := range c.fetcher.client.sourcesOf(p.series) {
		for _, at := range s.times {
			moments = append(moments, moment{s, at})
		}
	}
	slices.SortFunc(moments, func(a, b moment) int { return cmp.Or(cmp.Compare(a.at, b.at), strings.Compare(a.key, b.key)) })
	for _, m := range moments {
		if c.take(m.source, m.at, arriving && m.at == m.times[len(m.times)-1]) {
			yield(&c.scrape)
		}
	}
	maps.DeleteFunc(c.replicas, func(_ string, r *place) bool { return p.to.Sub(r.at.Time()) > forgetAfter })
}

// take fills in the scrape of a source at a time, unless it is to be passed over.
func (c *Cursor) take(s *source, at model.Time, arriving bool) bool {
	r := c.replicas[s.instance]
	switch {
	case r == nil:
		r = &place{}
	case s.key != r.key && at >= r.at && at.Sub(r.at) <= missedScrapes*cmp.Or(r.interval, Lag):
		r.rival = s.labels
		return false
	case at <= r.at:
		return false
	}
	size := s.fill(&c.page, at)
	c.scrape = engine.Scrape{
		At: at.Time(), Instance: s.instance, Hardware: s.hardware, Version: s.version,
		Readings: c.page.Take(c.scrape.Readings[:0]), Break: s.key != r.key,
	}
	if len(c.scrape.Readings) == 0 || arriving && size < r.size {
		return false
	}
	if s.key == r.key {
		r.interval = at.Sub(r.at)
		if r.rival != nil {
			c.warnOfRival(s.instance, r)
		}
	}
	r.key, r.labels, r.at, r.size, r.rival = s.key, s.labels, at, size, nil
	r.gauge = s.gauge
	c.replicas[s.instance] = r
	return true
}

func (c *Cursor) warnOfRival(instance string, r *place) {
	names := append(differing(r.labels, r.rival), differing(r.rival, r.labels)...)
	slices.Sort(names)
	list := labels.Clean(strings.Join(slices.Compact(names), ","))
	if !c.warned[list] {
		c.warn(fmt.Sprintf("some replicas, such as %s, have several sets of series that differ in %s, and only one set is read. "+
			"If those are different engines, add the labels that tell them apart to --replica-label",
			instance, list))
		c.warned[list] = true
	}
}

func (c *Cursor) warn(warning string) {
	if !c.warned[warning] && len(c.warned) < maxWarnings {
		c.warned[warning], c.warnings = true, append(c.warnings, warning)
	}
}

// TakeWarnings hands over what has been noticed since the last call. None is given twice.
func (c *Cursor) TakeWarnings() []string {
	warnings := c.warnings
	c.warnings = nil
	return warnings
}

// NothingFound explains that a time held no engine's metrics.
func (c *Cursor) NothingFound(from, to time.Time) error {
	client, matching := c.fetcher.client, ""
	if client.selector.text != "" {
		matching = " that match " + client.selector.text
	}
	text := fmt.Sprintf("%s has no metrics of an inference engine%s from %s to %s. Looked for: %s",
		client, matching, from.Format(time.RFC3339), to.Format(time.RFC3339), strings.Join(engine.TelltaleNames(), ", "))
	return errors.New(strings.Join(append([]string{text}, c.TakeWarnings()...), "; "))
}

// Down lists the targets whose latest scrape failed, by the series up. It is true for those that are scraped as known engines are.
func (c *Cursor) Down(ctx context.Context, at time.Time) (map[string]bool, error) {
	client := c.fetcher.client
	value, _, failed := client.queryOnce(ctx, "up == 0", at, lastResortBytes)
	if failed != nil {
		return nil, fmt.Errorf("cannot query %s: %w", client, failed)
	}
	// One job may scrape every pod of a cluster.
	jobOf := func(set model.LabelSet) [5]string {
		workload := client.versionOf(set).Workload
		return [...]string{string(set["job"]), string(set["namespace"]), string(set["container"]), string(set["endpoint"]), workload}
	}
	jobs := map[[5]string]bool{}
	for _, r := range c.replicas {
		jobs[jobOf(r.labels)] = true
	}
	down := map[string]bool{}
	vector, _ := value.(model.Vector)
	for _, sample := range vector {
		set := model.LabelSet(sample.Metric)
		instance := client.instanceOf(set)
		down[instance] = down[instance] || jobs[jobOf(set)] && client.selector.admits(set)
	}
	return down, nil
}
