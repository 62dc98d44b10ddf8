package report

import (
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/requestlog"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// detectorRun is one replay of an origin's records through the sidecar's detector.
type detectorRun struct {
	pipeline *verdict.Pipeline
	replayer *requestlog.Replayer
	tracker  episode.Tracker
	lives    *lives
	// learned and pasts, if set, are given to the detector before the first record.
	learned *verdict.Baselines
	pasts   map[string]*verdict.Past
	// beforeRestart is what had been learned by the engine's first restart; nil if there was none.
	beforeRestart *verdict.Baselines

	episodes map[string][]episode.Episode // by model
	// firstBaselines has the models whose pace was ever judged, with the first that was taken for usual.
	firstBaselines map[string]*verdict.ModelBaseline
	// statuses has each model's last, since a model that goes quiet is forgotten.
	statuses map[string]verdict.Status
	accounts map[string]account // by model
	stallers stallers
}

// newDetectorRun keeps the account of the pace in periods of the given step.
func newDetectorRun(detector verdict.Config, step time.Duration, lives *lives) *detectorRun {
	config := verdict.DefaultPipelineConfig()
	config.Detector = detector
	config.Detector.Witness = lives
	config.VerdictsOnly = true
	config.MaxModels = requestlog.MaxModels
	d := &detectorRun{
		pipeline: verdict.NewPipeline(config), lives: lives, episodes: map[string][]episode.Episode{},
		firstBaselines: map[string]*verdict.ModelBaseline{}, statuses: map[string]verdict.Status{}, accounts: map[string]account{},
	}
	d.tracker.OnEnd = d.addEpisode
	d.replayer = requestlog.NewReplayer(d.pipeline)
	d.replayer.OnChange = d.changed
	d.replayer.OnRecord = func(rec *request.Record) {
		lives.addRecord(rec)
		if lives.options.keeps(rec) {
			d.stallers.offerRecord(rec)
		}
	}
	var accounted time.Time
	d.replayer.OnTroubles = func(at time.Time, findings []verdict.Finding) {
		// An account is a mean over a window, so one in each is enough.
		if at.Sub(accounted) >= min(step, detector.Window) || !at.Truncate(step).Equal(accounted.Truncate(step)) {
			accounted = at
			d.noteAccounts(at, step)
		}
		if lives.restarted && d.beforeRestart == nil {
			d.beforeRestart = new(d.pipeline.Baselines())
		}
		for i := range findings {
			d.tracker.Observe(at, &findings[i])
		}
	}
	return d
}

func (d *detectorRun) noteAccounts(at time.Time, step time.Duration) {
	for model, change := range d.pipeline.PaceChanges() {
		if d.accounts[model] == nil {
			d.accounts[model] = account{}
		}
		d.accounts[model].add(at, step, change)
	}
}

func (d *detectorRun) addEpisode(e episode.Episode) {
	d.episodes[e.Model] = append(d.episodes[e.Model], e)
}

func (d *detectorRun) add(rec *request.Record) {
	if d.learned != nil {
		d.pipeline.Restore(*d.learned, rec.Start.Time)
		d.learned = nil
	}
	for model, past := range d.pasts {
		d.pipeline.HoldTo(model, past, rec.Start.Time)
	}
	d.pasts = nil
	d.replayer.Add(rec)
}

func (d *detectorRun) changed(change verdict.Change) {
	d.tracker.Observe(change.Time, &change.Finding)
	switch model := change.Model; change.State {
	case verdict.Healthy, verdict.Contended, verdict.Saturated:
		if first := d.firstBaselines[model]; first == nil || !first.Ready() {
			d.firstBaselines[model] = new(d.pipeline.BaselineOf(model))
		}
	case verdict.Idle:
		if d.judged(model) {
			d.statuses[model], _ = d.pipeline.StatusOf(model)
		}
	case verdict.Failing, verdict.Learning, verdict.Degraded:
	}
}

func (d *detectorRun) judged(model string) bool { return d.firstBaselines[model] != nil }

func (d *detectorRun) finish() {
	d.replayer.Finish()
	for _, status := range d.pipeline.Status() {
		d.statuses[status.Model] = status
	}
	for _, e := range d.tracker.Ongoing() {
		d.addEpisode(e)
	}
}

// firstVersion gives what was learned up to the first restart. What came later may be another version's pace.
func (d *detectorRun) firstVersion() *verdict.Baselines {
	if d.beforeRestart != nil {
		return d.beforeRestart
	}
	return new(d.pipeline.Baselines())
}

// startedSlow says whether what a model first took for usual is slower than what it did at last.
func (d *detectorRun) startedSlow(last *verdict.Baselines, config verdict.Config) bool {
	return slices.ContainsFunc(last.Models, func(b verdict.ModelBaseline) bool {
		first := d.firstBaselines[b.Model]
		return first != nil && first.Ready() && first.SlowerThan(&b, config)
	})
}
