package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/requestlog"
	"github.com/tokenpace/tokenpace/internal/ui"
	"github.com/tokenpace/tokenpace/internal/verdict"
	"github.com/tokenpace/tokenpace/internal/verdict/hindsight"
)

// judge finds the episodes of one origin: by the detector where requests run
// side by side, and by hindsight where they run one at a time.
type judge struct {
	origin  requestlog.Origin
	options *Options
	config  verdict.Config
	// usualWindow is the window that config had before it was fitted to the data; 0 if it was not.
	usualWindow time.Duration
	// step is that of the report's charts.
	step time.Duration
	// place is its own among the judges, in order of origin.
	place int

	// ledgerWindow is the same for all judges.
	ledgerWindow time.Duration
	probesOnly   bool

	// Either may be nil. Beside hindsight, a replay of probes only measures them for a comparison.
	replay *detectorRun
	lone   *hindsight.Log

	busiest busiestHour
	// repeating means that only the replay has still to see the records.
	repeating bool
}

// fitWindow sets the detector's window. A hang is no more bearable where requests are few, so its patience does not grow with that.
func (j *judge) fitWindow(window time.Duration) {
	j.usualWindow, j.config.Window = j.config.Window, window
	j.config.Tuning = cmp.Or(j.config.Tuning, verdict.DefaultTuning())
	scale := min(j.usualWindow.Seconds()/window.Seconds(), 1)
	j.config.Tuning.SilentWindows *= scale
	j.config.Tuning.MuteWindows *= scale
}

// isBurst says that an episode is one only because the window was shortened.
func (j *judge) isBurst(e episode.Episode) bool {
	return e.Overload == verdict.OwnPace && !e.Ongoing && j.config.Window < j.usualWindow && e.Length() < j.usualWindow
}

func (j *judge) startReplay() {
	byRestart := !versionOf(j.origin).IsNamed()
	witness := &lives{options: j.options, window: j.ledgerWindow, byRestart: byRestart, byModel: map[string][]*life{}}
	j.replay = newDetectorRun(j.config, j.step, witness)
}

// replayJudges says whether the detector's verdicts count.
func (j *judge) replayJudges() bool { return j.replay != nil && (j.lone == nil || !j.probesOnly) }

func (j *judge) finishReplay() {
	if j.replay != nil {
		j.replay.finish()
	}
}

func (j *judge) add(rec *request.Record) {
	if !j.repeating && j.lone != nil {
		j.lone.Add(rec)
	}
	if !j.repeating && j.options.keepsTime(rec.Start.Time) {
		j.busiest.add(rec.Start.Time, rec.End(), 1)
	}
	if j.replay != nil {
		j.replay.add(rec)
	}
}

// conclude adds the origin's servers and episodes to a report. It counts the answers for models past the limit.
func (j *judge) conclude(r *Report, models map[requestlog.Origin]map[string]*count) int64 {
	counts := models[j.origin]
	// Made-up names are many, and seldom succeed.
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b].ok, counts[a].ok), cmp.Compare(counts[b].failed, counts[a].failed), cmp.Compare(a, b))
	})
	kept := min(len(names), requestlog.MaxModels)
	var answered int64
	for _, model := range names[kept:] {
		answered += counts[model].ok
	}
	if j.replayJudges() {
		answered = max(answered, j.replay.replayer.Unjudged)
		r.Stallers.offer(j.replay.stallers...)
	}
	for _, model := range names[:kept] {
		s := &Server{Origin: j.origin, Model: model, Method: ByDetector, requests: counts[model].requests}
		source := episode.Traffic
		if c := counts[model]; c.probes == c.requests {
			source = episode.Probes
		}
		for _, e := range j.judge(s, counts[model]) {
			e.Partial, e.Source = j.config.PartialVisibility, source
			r.addEpisode(Episode{Episode: e}, s, j.options)
		}
		r.Servers = append(r.Servers, s)
	}
	return answered
}

func (j *judge) judge(s *Server, c *count) (episodes []episode.Episode) {
	var judged bool
	if j.replayJudges() {
		s.Window, s.account = j.config.Window.Seconds(), j.replay.accounts[s.Model]
		judged, episodes = j.replay.judged(s.Model), slices.DeleteFunc(j.replay.episodes[s.Model], j.isBurst)
		if status, ok := j.replay.statuses[s.Model]; ok {
			s.setStatus(&status, j.busiest.load())
		}
	}
	var lone *hindsight.Result
	if j.lone != nil {
		lone = j.lone.Judge(s.Model, j.config.Limits)
	}
	if lone != nil {
		episodes = slices.DeleteFunc(episodes, func(e episode.Episode) bool {
			return lone.Overrules(hindsight.Stretch{From: e.From, To: e.To, State: e.State, Cause: e.Cause})
		})
		for i := range lone.Stretches {
			episodes = append(episodes, episode.OfStretch(s.Model, &lone.Stretches[i]))
		}
		if lone.Pace > 0 {
			judged, s.UsualPace = true, &lone.Pace
		}
		if lone.Pace > 0 || !j.replayJudges() {
			s.Method, s.Window = ByHindsight, 0
		}
	}
	if !judged || c.ok == 0 {
		s.NotJudged = whyNotJudged(c, lone)
	}
	return episodes
}

func whyNotJudged(c *count, lone *hindsight.Result) string {
	switch {
	case c.ok == 0:
		return "no request succeeded"
	case c.paced == 0:
		return "no reply has a time per token, which takes streaming or the server's own timings, and their durations did not show one"
	case lone != nil:
		return fmt.Sprintf("it takes %d replies of like size to show a pace, and there are %d", lone.Needed, lone.Compared)
	}
	return fmt.Sprintf("%s in %s were too few, or too often queued, to learn the usual pace; --baseline.tpot states it",
		ui.Plural(c.ok, "request"), ui.Span(c.Length()))
}
