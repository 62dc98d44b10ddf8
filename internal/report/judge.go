package report

import (
	"github.com/tokenpace/tokenpace/internal/logfile"
	"github.com/tokenpace/tokenpace/internal/pipeline"
	"github.com/tokenpace/tokenpace/internal/record"
)

const judgeBatch = 512

// judge replays records on a processor of its own, since that takes longer than all the sums.
type judge struct {
	batch    []*record.Record
	batches  chan []*record.Record
	verdicts chan []logfile.Verdict
}

func startJudge(config pipeline.Config) *judge {
	j := &judge{batches: make(chan []*record.Record, 4), verdicts: make(chan []logfile.Verdict)}
	go func() {
		fleet := logfile.NewFleet(config, nil)
		for batch := range j.batches {
			for _, rec := range batch {
				fleet.Add(rec)
			}
		}
		j.verdicts <- fleet.Finish()
	}()
	return j
}

// add takes over the record.
func (j *judge) add(rec *record.Record) {
	if j.batch = append(j.batch, rec); len(j.batch) == judgeBatch {
		j.batches <- j.batch
		j.batch = make([]*record.Record, 0, judgeBatch)
	}
}

// finish must be called, once.
func (j *judge) finish() []logfile.Verdict {
	j.batches <- j.batch
	close(j.batches)
	return <-j.verdicts
}
