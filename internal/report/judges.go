package report

import (
	"cmp"
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/requestlog"
	"github.com/tokenpace/tokenpace/internal/verdict/hindsight"
)

const (
	// maxHindsight bounds the requests that are held for hindsight, which take about 150 bytes each while they are judged.
	maxHindsight = 300_000
	// sparseLoad is the mean of requests in flight above which few can have run alone.
	sparseLoad = 1.5

	// A window holds about windowRequests requests of sparse traffic. A short log is cut into logWindows,
	// so that there is time to learn, as long as each holds denseRequests and lasts for windowReplies replies.
	windowRequests = 3
	logWindows     = 45
	denseRequests  = 12
	windowReplies  = 2
	minWindow      = 4 * time.Second
	maxWindow      = 15 * time.Minute

	// judgeBatch records are judged an origin at a time, so that its state stays in the processor's cache.
	judgeBatch = 4096
)

// judges has a judge for each origin that the report covers.
type judges map[requestlog.Origin]*judge

func (s *survey) judges(step time.Duration) judges {
	all := judges{}
	room := int64(maxHindsight)
	// The sparsest have the most need of hindsight.
	for _, origin := range slices.SortedFunc(maps.Keys(s.models), func(a, b requestlog.Origin) int {
		return cmp.Or(cmp.Compare(s.origins[a].requests, s.origins[b].requests), a.Compare(b))
	}) {
		c := s.origins[origin]
		j := &judge{origin: origin, options: s.Options, config: s.Detector, step: step}
		if !s.FixedWindow {
			j.fitWindow(c.window(s.Detector.Window))
		}
		j.probesOnly = c.probes == c.requests
		load := c.seconds / max(c.active().Seconds(), 1)
		if (j.probesOnly || load < sparseLoad) && c.requests <= room {
			j.lone, room = &hindsight.Log{ModelsApart: j.probesOnly}, room-c.requests
		}
		all[origin] = j
	}
	window := all.leastWindow()
	for _, j := range all {
		j.ledgerWindow = window
		if j.lone == nil || !j.probesOnly || len(all) > 1 {
			j.startReplay()
		}
	}
	return all
}

func (all judges) leastWindow() time.Duration {
	least := maxWindow
	for _, j := range all {
		least = min(least, j.config.Window)
	}
	return least
}

// active is about the time in which the origin had traffic.
func (c *originCount) active() time.Duration {
	return min(c.Length(), time.Duration(len(c.hours))*time.Hour)
}

// window fits the detector's window to the data, and keeps the usual one where that fits.
func (c *originCount) window(usual time.Duration) time.Duration {
	spacing := c.active() / time.Duration(c.requests)
	reply := request.Span(c.seconds / float64(c.requests))
	if sparse := windowRequests * spacing; sparse > usual {
		return min(sparse.Round(time.Minute), maxWindow)
	}
	return min(max(c.Length()/logWindows, denseRequests*spacing, windowReplies*reply, minWindow).Round(time.Second), usual)
}

type judgeTask struct {
	*judge
	rec *request.Record
}

// run passes each record to visit and then to its judge. The origins are shared out among the processors.
func (all judges) run(ctx context.Context, sorted *requestlog.Sorted, stage string, visit func(*entry)) error {
	type worker struct {
		batch   []judgeTask
		batches chan []judgeTask
	}
	var running sync.WaitGroup
	workers := make([]worker, min(len(all), runtime.GOMAXPROCS(0)))
	for i := range workers {
		workers[i].batches = make(chan []judgeTask, 2)
		running.Go(func() {
			for batch := range workers[i].batches {
				slices.SortStableFunc(batch, func(a, b judgeTask) int { return a.place - b.place })
				for _, task := range batch {
					task.add(task.rec)
				}
			}
		})
	}
	for i, origin := range slices.SortedFunc(maps.Keys(all), requestlog.Origin.Compare) {
		all[origin].place = i
	}
	err := sorted.Each(ctx, stage, func(_ requestlog.Key, kept []byte) error {
		e, err := readEntry(kept)
		if err != nil {
			return err
		}
		visit(e)
		if j := all[requestlog.OriginOf(&e.Record)]; j != nil {
			w := &workers[j.place%len(workers)]
			w.batch = append(w.batch, judgeTask{j, &e.Record})
			if len(w.batch) == judgeBatch {
				w.batches <- w.batch
				w.batch = make([]judgeTask, 0, judgeBatch)
			}
		}
		return nil
	})
	for i := range workers {
		workers[i].batches <- workers[i].batch
		close(workers[i].batches)
	}
	running.Wait()
	for _, j := range all {
		j.finishReplay()
	}
	return err
}

// startOver readies, for another run, the judges that took a slow start for the usual pace, or are slower than those that they replaced.
func (all judges) startOver(replicas []*replica) judges {
	again, pasts := judges{}, handDown(replicas)
	for origin, j := range all {
		if !j.replayJudges() {
			continue
		}
		learned := j.replay.firstVersion()
		if !j.replay.startedSlow(learned, j.config) {
			learned = nil
		}
		if learned != nil || pasts[j] != nil {
			j.startReplay()
			j.replay.learned, j.replay.pasts, j.repeating = learned, pasts[j], true
			again[origin] = j
		}
	}
	return again
}
