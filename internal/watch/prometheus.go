package watch

import (
	"cmp"
	"context"
	"time"

	"github.com/tokenpace/tokenpace/internal/engine"
	"github.com/tokenpace/tokenpace/internal/fleet"
	"github.com/tokenpace/tokenpace/internal/node"
	"github.com/tokenpace/tokenpace/internal/promquery"
	"github.com/tokenpace/tokenpace/internal/ui"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

const (
	// catchUpWindows of history are read at the start, so that there are verdicts at once.
	catchUpWindows = 15
	// pollTimeout bounds one poll with its retries.
	pollTimeout     = time.Minute
	hardwareTimeout = 10 * time.Second
)

// follower keeps a Watcher's replicas in step with those that a Prometheus knows.
type follower struct {
	*Watcher
	cursor *promquery.Cursor
	roster *fleet.Roster
	// readTo is the end of the last poll that went well.
	readTo   time.Time
	prunedAt time.Time
	// lookedAt is when the hardware was last looked at, for each finding that is contended.
	lookedAt map[contendedSince]time.Time
}

func (w *Watcher) followPrometheus(ctx context.Context) {
	f := &follower{Watcher: w, cursor: w.watching.Prometheus.NewCursor(), roster: w.fleet.NewRoster(w.options.Pipeline.ModelTTL)}
	f.cursor.Live = true
	f.roster.OnArrive = func(r *fleet.Replica) bool {
		err := w.show(r)
		w.WarnIf("cannot watch a replica", err)
		return err == nil
	}
	f.roster.OnLeave = func(r *fleet.Replica) {
		w.options.Logger.Info("a replica's series have stopped", "instance", r.Instance())
		w.hide(r)
	}
	poll := func() { f.poll(ctx, time.Now()) }
	w.Safely(poll)
	w.Every(ctx, w.watching.Interval, poll)
}

func (f *follower) poll(running context.Context, now time.Time) {
	ctx, cancel := context.WithTimeout(running, pollTimeout)
	defer cancel()
	from := now.Add(-max(catchUpWindows*f.options.Pipeline.Detector.Window, promquery.Lag))
	catchingUp := !f.readTo.After(from)
	if !catchingUp {
		from = f.readTo.Add(-promquery.Lag)
	}
	// What is over by now is no news, so a replica's changes are held back until the present is reached.
	behind := map[*fleet.Replica]bool{}
	err := f.cursor.Read(ctx, from, now, func(scrape *engine.Scrape) {
		r := f.roster.Enter(scrape)
		if r == nil {
			return
		}
		if catchingUp && !behind[r] {
			behind[r] = true
			r.Hush()
		}
		r.Observe(scrape)
	}, func(share float64) { f.readTo = from.Add(time.Duration(share * float64(now.Sub(from)))) })
	var down map[string]bool
	if err == nil {
		down, err = f.cursor.Down(ctx, now)
	}
	if running.Err() != nil {
		return
	}
	f.roster.Sweep(time.Now(), down)
	for r := range behind {
		r.Speak()
	}
	for _, warning := range f.cursor.TakeWarnings() {
		f.options.Logger.Warn(warning)
	}
	f.noteTrouble(from, now, err)
	if err == nil {
		f.showHardware(ctx, now)
	}
	if err == nil && now.Sub(f.prunedAt) > 24*time.Hour {
		f.prunedAt = now
		var known []string
		for r := range f.roster.Replicas {
			known = append(known, r.Instance())
		}
		f.PruneState(now, known)
	}
}

// contendedSince names one episode.
type contendedSince struct {
	instance, model string
	since           time.Time
}

// showHardware adds to contended findings what the metrics of their GPUs and CPUs show. It asks less often as an episode goes on.
func (f *follower) showHardware(running context.Context, now time.Time) {
	const mostInAPoll = 8
	// The verdicts must not wait long for evidence.
	ctx, cancel := context.WithTimeout(running, hardwareTimeout)
	defer cancel()
	before, looks := f.lookedAt, 0
	f.lookedAt = map[contendedSince]time.Time{}
	for r := range f.roster.Replicas {
		for _, status := range r.Status() {
			if status.State != verdict.Contended {
				continue
			}
			finding, key := &status.Finding, contendedSince{status.Instance, status.Model, status.Since}
			last := before[key]
			f.lookedAt[key] = last
			age := last.Sub(status.Since)
			due := last.IsZero() || now.Sub(last) >= max(time.Minute, age) && age < promquery.HardwareSpan
			if !due || looks == mostInAPoll || ctx.Err() != nil {
				continue
			}
			looks++
			f.lookedAt[key] = now
			evidence, err := f.watching.Prometheus.Hardware(ctx, f.cursor.TargetOf(status.Instance), finding.Onset, now)
			clause := evidence.Clause(status.Cause == verdict.Stalled)
			if err != nil {
				f.WarnIf(node.Unread, err)
				clause = cmp.Or(finding.Hardware, node.Unread)
			}
			r.ShowHardware(finding, clause)
		}
	}
}

func (f *follower) noteTrouble(from, now time.Time, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	trouble := &engine.Health{Instance: f.watching.Prometheus.String(), Engine: "Prometheus", Condition: engine.Down, Since: now}
	if err == nil && len(f.shown) == 0 {
		trouble.Condition, err = engine.Unknown, f.cursor.NothingFound(from, now)
	}
	switch {
	case err == nil:
		f.trouble = nil
		return
	case f.trouble != nil && f.trouble.Condition == trouble.Condition:
		trouble.Since = f.trouble.Since
	default:
		f.options.Logger.Warn("nothing to judge by", "cause", err)
	}
	trouble.Detail, f.trouble = ui.Sentence(err.Error()), trouble
}
