package sim

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
)

// outbox takes an engine's tokens to the Observer, at once or on a timer.
type outbox struct {
	observer   Observer
	coarse     bool
	keepGaps   bool
	flushEvery time.Duration

	epoch time.Time
	held  []*Job
	due   time.Duration
}

func newOutbox(cfg Config, observer Observer) outbox {
	return outbox{
		observer: observer, coarse: cfg.Coarse, keepGaps: cfg.KeepGaps && !cfg.Coarse,
		flushEvery: cfg.FlushEvery, epoch: Epoch(), due: never,
	}
}

// add takes the tokens that a job gained in the steps between start and now.
func (o *outbox) add(j *Job, start, now time.Duration, steps, tokens int) {
	if j.Hidden {
		return
	}
	j.unsentTokens += tokens
	first := j.generated == j.unsentTokens
	switch {
	case !o.coarse || first:
		j.unsentEvents = 1
	case o.flushEvery > 0:
		j.unsentEvents += min(float64(steps), float64(now-start)/float64(o.flushEvery))
	default:
		j.unsentEvents += float64(steps)
	}

	period := o.flushEvery
	if o.coarse {
		period = time.Second
	}
	if period == 0 || o.coarse && (first || j.done()) {
		o.send(j, now)
	} else if !j.inOutbox {
		j.inOutbox, o.held = true, append(o.held, j)
		o.due = min(o.due, nextTick(now, period))
	}
}

func (o *outbox) flush() {
	for _, j := range o.held {
		j.inOutbox = false
		if j.unsentTokens > 0 {
			o.send(j, o.due)
		}
	}
	o.held, o.due = o.held[:0], never
}

func (o *outbox) send(j *Job, now time.Duration) {
	first := j.events == 0
	if first {
		j.First = now
	} else if o.keepGaps {
		j.GapsMS = append(j.GapsMS, float64(now-j.Last)/float64(time.Millisecond))
	}
	j.Last = now
	j.events += j.unsentEvents
	if !j.Unstreamed {
		o.observer.Output(j, request.Output{
			At: o.epoch.Add(now), Events: j.unsentEvents, Tokens: float64(j.unsentTokens), Coarse: o.coarse && !first,
		})
	}
	j.unsentEvents, j.unsentTokens = 0, 0
	if !j.done() {
		return
	}
	j.Lead.unfinished--
	if j.Lead.unfinished == 0 {
		j.Lead.Last = now
		o.observer.End(j.Lead)
	}
}

// nextTick is the last instant of the period that holds now.
func nextTick(now, period time.Duration) time.Duration { return now.Truncate(period) + period - 1 }
