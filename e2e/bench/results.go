package main

import (
	"math"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

// column names a figure, with its unit.
type column string

const (
	cpuPerEvent     column = "CPU µs/event"
	cpuPerRequest   column = "CPU µs/request"
	requestP50      column = "request p50 µs"
	requestP99      column = "request p99 µs"
	series          column = "series"
	delayP50        column = "delay p50 µs"
	delayP99        column = "delay p99 µs"
	firstP50        column = "first token p50 µs"
	firstP99        column = "first token p99 µs"
	memoryPerStream column = "KiB/stream"
	memoryIdle      column = "idle MiB"
	memoryLoaded    column = "loaded MiB"
	allocsPerEvent  column = "allocations/event"
	eventRate       column = "events/s"
	otherLoad       column = "other programs' CPU %"
	lostStreams     column = "lost"
	errorP50        column = "error p50 %"
	errorP99        column = "error p99 %"
	requests        column = "requests"
	withoutTPOT     column = "without TPOT"
)

// figures are the measurements of one turn.
type figures map[column]float64

// results holds each row's figures, round by round.
type results map[string][]figures

func (r results) samples(row string, c column) (samples []float64) {
	for _, round := range r[row] {
		if value, ok := round[c]; ok {
			samples = append(samples, value)
		}
	}
	return samples
}

func median(samples []float64) float64 {
	if len(samples) == 0 {
		return math.NaN()
	}
	return harness.Quantile(samples, .5)
}

// figure is the median of the rounds, or NaN if it was not measured. Losses are
// added up instead, so that one bad round shows.
func (r results) figure(row string, c column) float64 {
	samples := r.samples(row, c)
	if c != lostStreams || len(samples) == 0 {
		return median(samples)
	}
	var sum float64
	for _, sample := range samples {
		sum += sample
	}
	return sum
}

// ratios gives row ÷ base within each round, where the machine was in much the same state.
func (r results) ratios(c column, row, base string) (ratios []float64) {
	above, below := r.samples(row, c), r.samples(base, c)
	for i := range min(len(above), len(below)) {
		ratios = append(ratios, above[i]/max(below[i], 0))
	}
	return ratios
}

// subtract takes base's figures off every other row's in the same round.
func (r results) subtract(base string, columns ...column) {
	for row, rounds := range r {
		if row == base {
			continue
		}
		for i, round := range rounds {
			for _, c := range columns {
				if _, measured := round[c]; measured {
					round[c] -= r[base][i][c]
				}
			}
		}
	}
}
