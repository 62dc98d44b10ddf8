package main

import (
	"strconv"
	"time"

	"github.com/tokenpace/tokenpace/internal/engine"
	"github.com/tokenpace/tokenpace/internal/fleet"
	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// scraper stands where `tokenpace watch` would: it sees each engine's own metrics, and no request.
type scraper struct {
	judge    int
	every    time.Duration
	history  *history
	replicas []*fleet.Replica

	page page
}

// page turns a simulated engine's counters into readings, by the rules that read a real one's.
type page struct {
	series [][]engine.Series // in the order of Counters.Series, and then of LabelledSeries
	values engine.Page
}

func newPage() (p page) {
	for name := range (sim.Counters{}).Series() {
		p.series = append(p.series, engine.Identify(name, engine.Labels{"model_name": sim.DefaultModel}))
	}
	for s := range (sim.Counters{}).LabelledSeries() {
		p.series = append(p.series, engine.Identify(s.Name, engine.Labels{"model_name": sim.DefaultModel, s.Label: s.Value}))
	}
	return p
}

func (p *page) read(counters sim.Counters) []engine.Reading {
	next := p.series
	add := func(value float64) {
		for i := range next[0] {
			p.values.Add(&next[0][i], value)
		}
		next = next[1:]
	}
	for _, value := range counters.Series() {
		add(value)
	}
	for _, value := range counters.LabelledSeries() {
		add(value)
	}
	if counters.Adapters != "" {
		lora := engine.Identify("vllm:lora_requests_info", engine.Labels{"running_lora_adapters": counters.Adapters})
		p.values.Add(&lora[0], float64(sim.Epoch().Add(counters.AdaptersAt).UnixMilli())/1000)
	}
	readings := p.values.Take(nil)
	readings[0].Set(engine.CacheSize, float64(counters.KVTokens))
	return readings
}

func newScraper(judge int, every time.Duration, cfg verdict.Config, w *world, h *history) *scraper {
	s := &scraper{judge: judge, every: every, history: h, page: newPage()}
	replicas := fleet.New(fleet.Config{Detector: cfg})
	for i := range w.engines {
		s.replicas = append(s.replicas, replicas.Replica(strconv.Itoa(i), sim.Epoch()))
	}
	return s
}

func (s *scraper) read(now time.Duration, counters []sim.Counters) {
	if now%s.every == 0 {
		for i, c := range counters {
			s.scrape(sim.Epoch().Add(now), i, c)
		}
	}
	if figures := &s.history.figures[s.judge]; len(*figures) < len(s.history.engine) {
		*figures = append(*figures, loadOf(s.replicas[0].Status(), now))
	}
}

func (s *scraper) scrape(at time.Time, replica int, counters sim.Counters) {
	s.replicas[replica].Observe(&engine.Scrape{At: at, Readings: s.page.read(counters)})
	for _, change := range s.replicas[replica].Tick(at) {
		change.Model = "replica " + strconv.Itoa(replica)
		s.history.timelines[s.judge].add(change)
	}
}

// checkFor gives a scenario's check for one judge, and a note where it is not the row's.
// The check is nil if that judge has no way to know.
//
// An engine counts a tenant's requests like any others, so to its metrics they
// are load. Refusals before the engine do not show, nor who shares its GPU.
func (s scenario) checkFor(judge int) (c check, note string) {
	if judge != watched && judge != audited {
		return s.check, ""
	}
	switch s.name {
	case "tenant", "heavy-prompts", "backlog":
		return staysQuiet, "as load: "
	case "queue", "errors", "throttled", "probe", "second-model":
		return nil, "cannot see"
	case "backends":
		return namesSlowReplica, "names the slow one: "
	}
	return s.check, ""
}

// namesSlowReplica wants the third replica contended for most of the day, and no other ever.
func namesSlowReplica(h *history, judge int) outcome {
	var slow, others timeline
	for _, change := range h.timelines[judge] {
		if change.Model == "replica 2" {
			slow.add(change)
		} else {
			others.add(change)
		}
	}
	contended := slow.spans(verdict.Contended)
	o := outcome{falseAlarms: len(others.spans(verdict.Contended)), delay: delay(contended, 0)}
	o.passed = o.falseAlarms == 0 && covered(contended, time.Hour, day) >= 0.9
	return o
}
