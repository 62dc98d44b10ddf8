package verdict

import "github.com/tokenpace/tokenpace/internal/load"

// failures decides whether a model's requests fail.
type failures struct {
	// run counts those that have failed in a row, the first at runFrom.
	run     load.Failures
	runFrom float64
	// onset is the first failure after a window or a run without any.
	onset, failedAt, answeredAt float64
	// recovered is the first answer after the last failure.
	recovered float64

	found bool
	// failed is the evidence for that: those that failed, of ended requests.
	failed load.Failures
	ended  float64
}

// note takes the ends of a census, of which the first failure came at from.
func (f *failures) note(c *load.ModelCensus, from, now, window float64) {
	if c.Failed.Total() > 0 {
		if f.run.Total() == 0 {
			if f.runFrom = from; !f.found && from-f.failedAt > window {
				f.onset = from
			}
		}
		f.run.Add(c.Failed)
		f.failedAt, f.recovered = now, now
	}
	if c.Answered+c.Rejected > 0 {
		if f.answeredAt < f.failedAt {
			f.recovered = now
		}
		f.run, f.answeredAt = load.Failures{}, now
	}
}

// judge ends a step. A run of failures stands until a request is answered, or
// the next is long overdue, so that hourly probes keep it up.
func (f *failures) judge(now float64, w *activity, by *rules) {
	const missedRequests = 4
	failed, run := w.failed.Total(), f.run.Total()
	share, least := by.FailingShare, by.FailingRequests
	if f.found {
		share, least = share/2, least-1
	}
	patience := max(by.IdleWindows*by.window, missedRequests*(f.failedAt-f.runFrom)/max(run-1, 1))
	inRun := run >= by.FailingRequests && now-f.failedAt < patience
	if !f.found {
		f.onset = max(f.onset, min(now-by.window, f.runFrom))
	}
	f.found = (inRun || failed >= least) && (failed >= share*w.ended || inRun && f.found)
	if f.failed, f.ended = w.failed, w.ended; inRun && run > failed {
		f.failed, f.ended = f.run, run
	}
}

// cause is the most common kind of failure.
func (f *failures) cause() Cause {
	switch k := f.failed; max(k.Throttled, k.Unreachable, k.ServerError, k.Interrupted) {
	case k.Unreachable:
		return Unreachable
	case k.Throttled:
		return Throttled
	case k.ServerError:
		return ServerError
	}
	return Interrupted
}
