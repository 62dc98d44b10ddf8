package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/requestlog"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// trial is a request with no phases in its record, and its true ones in seconds.
type trial struct {
	rec            *request.Record
	queue, prefill float64
}

// score sums up |estimate − truth| ÷ true prefill. A request left unsplit has an infinite error.
type score struct {
	// rough counts those that are marked so, which the errors leave out.
	requests, unsplit, rough int
	median, p90              float64
	farOff                   float64 // the share whose error is over 20%
	medianQueue              float64 // true, in seconds
	// medianOfTTFT is the error of calling all of TTFT prefill.
	medianOfTTFT float64
}

// estimate fills in the phases as `tokenpace replay --phases estimate` does.
func estimate(trials []trial) []trial {
	slices.SortStableFunc(trials, func(a, b trial) int { return a.rec.Start.Compare(b.rec.Start.Time) })
	cfg := verdict.DefaultPipelineConfig()
	cfg.EstimateOnly = true
	replayer := requestlog.NewReplayer(verdict.NewPipeline(cfg))
	for _, t := range trials {
		replayer.Add(t.rec)
	}
	replayer.Finish()
	return trials
}

// judge scores the streams among estimated trials.
func judge(trials []trial) score {
	var s score
	var errs, ofTTFT, queues []float64
	for _, t := range trials {
		if t.rec.TTFT == nil || t.prefill <= 0 {
			continue
		}
		if t.rec.PhasesRough {
			s.rough++
			continue
		}
		err := math.Inf(1)
		if t.rec.Prefill != nil {
			err = math.Abs(*t.rec.Prefill/t.prefill - 1)
		} else {
			s.unsplit++
		}
		errs = append(errs, err)
		ofTTFT = append(ofTTFT, math.Abs(*t.rec.TTFT/t.prefill-1))
		queues = append(queues, t.queue)
	}
	s.requests, s.median, s.p90 = len(errs), rank(errs, 0.5), rank(errs, 0.9)
	within, _ := slices.BinarySearch(errs, 0.20) // rank has sorted them
	s.farOff = float64(len(errs)-within) / float64(max(len(errs), 1))
	s.medianQueue, s.medianOfTTFT = rank(queues, 0.5), rank(ofTTFT, 0.5)
	return s
}

// rank is the nearest-rank quantile, or infinity if there are no values.
func rank(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.Inf(1)
	}
	slices.Sort(values)
	return values[int(math.Ceil(q*float64(len(values))))-1]
}

// bar is the most error that a row may have. The zero bar only reports.
type bar struct{ median, p90 float64 }

func (b bar) met(s score) bool {
	return (b.median == 0 || s.median <= b.median) && (b.p90 == 0 || s.p90 <= b.p90)
}

// row is one line of the table.
type row struct {
	name   string
	bar    bar
	trials func() ([]trial, error)
}

func (r row) score(ctx context.Context) (score, error) {
	trials, err := r.trials()
	err = cmp.Or(ctx.Err(), err)
	if err != nil {
		return score{}, fmt.Errorf("%s: %w", r.name, err)
	}
	return judge(trials), nil
}
