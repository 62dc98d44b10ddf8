package main

import (
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/e2e/tap"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/requestlog"
	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/stat"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// The judges that watch each run.
const (
	live = iota
	replayed
	watched // metrics alone, as `watch` reads them
	audited // and as Prometheus keeps them
	paceByLoad
	fixedThreshold
	lastHour
	judges
)

// judgeNames are as the -judges flag takes them, and judgeTitles head the table.
var (
	judgeNames  = [judges]string{"live", "replayed", "watch", "history", "table", "fixed", "hour"}
	judgeTitles = [judges]string{
		"Live", "Replayed", "Metrics each 5 s", "Metrics each 30 s", "Table of pace by load", "Fixed threshold", "Against the last hour",
	}
)

// gaugeEvery is how often the engine's own figures are read.
const gaugeEvery = 5 * time.Second

// world is everything that one run simulates.
type world struct {
	engines  []sim.Config
	workload sim.Workload
	route    func(sim.Request) int
	server   tap.Server
	// shape, if set, multiplies an engine's step time by a function of what is running.
	shape func(cluster *sim.Cluster, engine int) float64
	// slowClients is the share of streams whose client reads at a third of the pace.
	slowClients float64
	// gauges gives the sidecar the first engine's metrics.
	gauges bool
	// estimates has it split each request too, which the time of a prefill needs.
	estimates bool
	partial   bool
	// onset is when trouble starts.
	onset time.Duration
	seed  uint64
}

// history is what the judges said in one run.
type history struct {
	timelines [judges]timeline
	// figures hold what a judge said of the load while a long queue stood, and engine the truth then.
	figures [judges][]load
	engine  []load
	// queuedAt is the arrival of the first request after the onset that
	// truly queued for a second, with every later one for a minute doing so too.
	queuedAt time.Duration
	// tenantGone is when the backlog of a tenant that stops at tenantEnd has gone, from the queue and from the batch.
	tenantGone time.Duration
	// end is that of the run.
	end time.Duration
	// minutes holds the requests that ended in each, and how many of them truly missed an objective.
	minutes []stat.EWMA
	// stalls holds the stall that each tenant caused after the onset: truly, and as the live judge charged it.
	stalls map[string][2]float64
}

// load counts requests.
type load struct {
	at               time.Duration
	running, waiting float64
}

func loadOf(statuses []verdict.Status, at time.Duration) load {
	l := load{at: at}
	for _, status := range statuses {
		l.running = max(l.running, request.Value(status.Streams))
		l.waiting = max(l.waiting, request.Value(status.QueuePressure))
	}
	return l
}

// panel is how runs are judged.
type panel struct {
	detector verdict.Config
	sitting  []int // the judges that are scored
}

func (p panel) has(judge int) bool { return slices.Contains(p.sitting, judge) }

func (p panel) pipeline(w *world) *verdict.Pipeline {
	cfg := verdict.DefaultPipelineConfig()
	cfg.Detector, cfg.VerdictsOnly = p.detector, !w.estimates
	cfg.Detector.PartialVisibility = w.partial
	return verdict.NewPipeline(cfg)
}

func (w *world) run(panel panel) *history {
	h := &history{stalls: map[string][2]float64{}}
	p := newProxy(w, h)
	if panel.has(live) || panel.has(replayed) {
		p.pipeline = panel.pipeline(w)
	}
	var scrapers []*scraper
	for judge, every := range map[int]time.Duration{watched: gaugeEvery, audited: 30 * time.Second} {
		if panel.has(judge) {
			scrapers = append(scrapers, newScraper(judge, every, panel.detector, w, h))
		}
	}
	cluster := w.cluster(p)
	for at, counters := range cluster.Scrapes(w.workload, gaugeEvery) {
		p.readEngine(at, counters[0])
		for _, s := range scrapers {
			s.read(at, counters)
		}
	}
	p.finish()
	if panel.has(replayed) {
		h.replay(p.log, panel.pipeline(w))
	}
	return h
}

func (w *world) cluster(observer sim.Observer) (cluster *sim.Cluster) {
	engines := slices.Clone(w.engines)
	for i := range engines {
		if slowdown := engines[i].Slowdown; w.shape != nil {
			engines[i].Slowdown = func(at time.Duration) float64 {
				if slowdown == nil {
					return w.shape(cluster, i)
				}
				return w.shape(cluster, i) * slowdown(at)
			}
		}
	}
	cluster = sim.NewCluster(observer, engines...)
	cluster.Route = w.route
	return cluster
}

func (h *history) replay(log []*request.Record, p *verdict.Pipeline) {
	replayer := requestlog.NewReplayer(p)
	replayer.OnChange = h.timelines[replayed].add
	for _, rec := range log {
		replayer.Add(rec)
		for due := h.engine[len(h.figures[replayed]):]; len(due) > 0 && due[0].at <= rec.Start.Sub(sim.Epoch()); due = due[1:] {
			h.figures[replayed] = append(h.figures[replayed], loadOf(p.Status(), due[0].at))
		}
	}
	replayer.Finish()
}
