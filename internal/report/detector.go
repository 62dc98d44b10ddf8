package report

import (
	"math"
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
	// learned, if set, is restored before the first record.
	learned *verdict.Baselines

	episodes []episode.Episode
	// judged has the models whose pace was ever judged, and firstCurves what was then taken for usual.
	judged      map[string]bool
	firstCurves map[string][]verdict.CurvePoint
	// statuses has each model's last, since a model that goes quiet is forgotten.
	statuses map[string]verdict.Status
}

func newDetectorRun(detector verdict.Config) *detectorRun {
	config := verdict.DefaultPipelineConfig()
	config.Detector, config.VerdictsOnly = detector, true
	d := &detectorRun{
		pipeline: verdict.NewPipeline(config),
		judged:   map[string]bool{}, firstCurves: map[string][]verdict.CurvePoint{}, statuses: map[string]verdict.Status{},
	}
	d.tracker.OnEnd = func(e episode.Episode) { d.episodes = append(d.episodes, e) }
	d.replayer = requestlog.NewReplayer(d.pipeline)
	d.replayer.OnChange = d.changed
	d.replayer.OnFindings = func(at time.Time, findings []verdict.Finding) {
		for i := range findings {
			d.tracker.Observe(at, &findings[i])
		}
	}
	return d
}

func (d *detectorRun) add(rec *request.Record) {
	if d.learned != nil {
		d.pipeline.Restore(*d.learned, rec.Start.Time)
		d.learned = nil
	}
	d.replayer.Add(rec)
}

func (d *detectorRun) changed(change verdict.Change) {
	switch model := change.Model; change.State {
	case verdict.Healthy, verdict.Contended, verdict.Saturated:
		if d.judged[model] = true; d.firstCurves[model] == nil {
			d.readStatuses()
			d.firstCurves[model] = d.statuses[model].Curve
		}
	case verdict.Idle:
		if d.judged[model] {
			d.readStatuses()
		}
	case verdict.Failing, verdict.Learning:
	}
}

func (d *detectorRun) readStatuses() {
	for _, status := range d.pipeline.Status() {
		d.statuses[status.Model] = status
	}
}

func (d *detectorRun) finish() {
	d.replayer.Finish()
	d.readStatuses()
	d.episodes = append(d.episodes, d.tracker.Ongoing()...)
}

func (d *detectorRun) statusOf(model string) *verdict.Status {
	if status, ok := d.statuses[model]; ok {
		return &status
	}
	return nil
}

func (d *detectorRun) episodesOf(model string) []episode.Episode {
	return slices.DeleteFunc(slices.Clone(d.episodes), func(e episode.Episode) bool { return e.Model != model })
}

// startedSlow says whether a model's first curve lies above its last by most of the ratio that makes a slowdown.
func (d *detectorRun) startedSlow(ratio float64) bool {
	const most = 0.75
	for model, first := range d.firstCurves {
		last := d.statuses[model].Curve
		if len(first) == 0 || len(last) == 0 {
			continue
		}
		if middle := first[len(first)/2]; middle.Pace > math.Pow(ratio, most)*paceAt(last, middle.Streams) {
			return true
		}
	}
	return false
}

// paceAt reads a curve, which is level beyond its ends.
func paceAt(curve []verdict.CurvePoint, streams float64) float64 {
	i := slices.IndexFunc(curve, func(p verdict.CurvePoint) bool { return p.Streams >= streams })
	switch i {
	case -1:
		return curve[len(curve)-1].Pace
	case 0:
		return curve[0].Pace
	}
	below, above := curve[i-1], curve[i]
	return below.Pace + (above.Pace-below.Pace)*(streams-below.Streams)/(above.Streams-below.Streams)
}
