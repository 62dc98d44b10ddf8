// Package profile keeps how fast a server is at each load, and compares two servers at the loads that both have met.
// It reads no clock and does no I/O.
package profile

import (
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// streamBinRatio is the width of a range of load.
	streamBinRatio = 1.25
	// A profile is cut into blocks of time, whose differences give the interval. They double in length to stay within maxBlocks.
	maxBlocks = 12
)

// Figure is what a point measures.
type Figure uint8

// The figures.
const (
	Pace Figure = iota
	TTFT
)

// Terms are the sizes of the work behind a figure. Each may add to it in proportion. The first is the number of streams.
type Terms [termCount]float64

const termCount = 6

// Point is one measurement, with the load that it met.
type Point struct {
	At      time.Time
	Figure  Figure
	Seconds float64
	// Requests is how many it counts as.
	Weight, Requests float64
	Queued           bool
	// Instruments move with the terms, and not with chance in Seconds. A term that does not either is its own instrument.
	Terms, Instruments Terms
}

// load names a range of load.
type load struct {
	figure  Figure
	streams int
	queued  bool
}

// cell holds the weighted sums of some points.
type cell struct {
	points, requests, weight, seconds float64
	terms, instruments                Terms
	// These are the products of each instrument with each term, and with the seconds.
	byTerms   [termCount]Terms
	bySeconds Terms
}

func (c *cell) add(p *Point) {
	c.points++
	c.requests += p.Requests
	c.weight += p.Weight
	c.seconds += p.Weight * p.Seconds
	for i, instrument := range p.Instruments {
		c.terms[i] += p.Weight * p.Terms[i]
		c.instruments[i] += p.Weight * instrument
		c.bySeconds[i] += p.Weight * instrument * p.Seconds
		for j, term := range p.Terms {
			c.byTerms[i][j] += p.Weight * instrument * term
		}
	}
}

func (c *cell) merge(other *cell) {
	c.points += other.points
	c.requests += other.requests
	c.weight += other.weight
	c.seconds += other.seconds
	for i := range termCount {
		c.terms[i] += other.terms[i]
		c.instruments[i] += other.instruments[i]
		c.bySeconds[i] += other.bySeconds[i]
		for j := range termCount {
			c.byTerms[i][j] += other.byTerms[i][j]
		}
	}
}

// block is the points of a stretch of time.
type block map[load]*cell

func (b block) at(l load) *cell {
	if b[l] == nil {
		b[l] = &cell{}
	}
	return b[l]
}

// Profile sums up points in bounded memory. Its zero value is empty.
type Profile struct {
	// A block's place is its Unix second, halved so many times.
	halvings int
	blocks   map[int64]block
	points   int
}

// Points counts those that it holds.
func (p *Profile) Points() int { return p.points }

// Add takes a point.
func (p *Profile) Add(point *Point) {
	streams := int(math.Round(math.Log(max(point.Terms[0], 1)) / math.Log(streamBinRatio)))
	p.block(point.At.Unix() >> p.halvings).at(load{point.Figure, streams, point.Queued}).add(point)
	p.points++
	p.coarsen(0)
}

// Merge takes the points of another profile.
func (p *Profile) Merge(other *Profile) {
	p.coarsen(other.halvings)
	p.take(other.blocks, p.halvings-other.halvings)
	p.points += other.points
	p.coarsen(0)
}

func (p *Profile) block(place int64) block {
	if p.blocks == nil {
		p.blocks = map[int64]block{}
	}
	if p.blocks[place] == nil {
		p.blocks[place] = block{}
	}
	return p.blocks[place]
}

// take adds blocks that have been halved fewer times. It goes in order, so that the sums round the same way in each run.
func (p *Profile) take(blocks map[int64]block, fewer int) {
	for _, place := range slices.Sorted(maps.Keys(blocks)) {
		into := p.block(place >> fewer)
		for l, c := range blocks[place] {
			into.at(l).merge(c)
		}
	}
}

// coarsen joins neighbouring blocks until they are few enough, and have been halved at least so many times.
func (p *Profile) coarsen(least int) {
	for len(p.blocks) > maxBlocks || p.halvings < least {
		fine := p.blocks
		p.blocks = nil
		p.halvings++
		p.take(fine, 1)
	}
}
