package report

import (
	"runtime"

	"github.com/tokenpace/tokenpace/internal/logfile"
	"github.com/tokenpace/tokenpace/internal/pipeline"
	"github.com/tokenpace/tokenpace/internal/record"
)

const judgeBatch = 512

// judge replays records beside the sums, which take less time, and shares the origins out among the processors.
type judge struct {
	config  pipeline.Config
	workers []*judgeWorker
	of      map[logfile.Origin]*judgeWorker
}

type judgeWorker struct {
	batch    []*record.Record
	batches  chan []*record.Record
	verdicts chan []Verdict
}

func newJudge(config pipeline.Config) *judge {
	return &judge{config: config, of: map[logfile.Origin]*judgeWorker{}}
}

// add takes over the record.
func (j *judge) add(rec *record.Record) {
	origin := logfile.OriginOf(rec)
	w := j.of[origin]
	if w == nil {
		if len(j.workers) < runtime.GOMAXPROCS(0) {
			j.workers = append(j.workers, startJudgeWorker(j.config))
		}
		w = j.workers[len(j.of)%len(j.workers)]
		j.of[origin] = w
	}
	if w.batch = append(w.batch, rec); len(w.batch) == judgeBatch {
		w.batches <- w.batch
		w.batch = make([]*record.Record, 0, judgeBatch)
	}
}

func startJudgeWorker(config pipeline.Config) *judgeWorker {
	w := &judgeWorker{batches: make(chan []*record.Record, 2), verdicts: make(chan []Verdict)}
	go func() {
		fleet := NewFleet(config, nil)
		for batch := range w.batches {
			for _, rec := range batch {
				fleet.Add(rec)
			}
		}
		w.verdicts <- fleet.Finish()
	}()
	return w
}

// finish must be called, once.
func (j *judge) finish() (verdicts []Verdict) {
	for _, w := range j.workers {
		w.batches <- w.batch
		close(w.batches)
		verdicts = append(verdicts, <-w.verdicts...)
	}
	SortVerdicts(verdicts)
	return verdicts
}
