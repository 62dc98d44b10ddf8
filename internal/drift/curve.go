package drift

import (
	"cmp"
	"math"
	"slices"
)

const (
	// A curve is ready to judge by after this much traffic.
	readyWindows  = 5
	readyRequests = 12
	// From then on its overall level is fixed, and it learns only shape.
	settledWindows  = 25
	settledRequests = 100

	// A sample is learned once this much later traffic has read normal too.
	quarantineWindows  = 2
	quarantineRequests = 8
	// Traffic that may be slow, but has an excuse, vouches for nothing. Where
	// there is no other, it is believed after this long.
	excusedWindows    = 15
	maxQuarantine     = 512
	maxSamplesPerStep = 16

	// The curve is lowered after the server has been this much faster for this long.
	fasterRatio   = 0.85
	fasterWindows = 120
)

// curve is the pace that one model has shown at each visible load.
type curve struct {
	cells []Cell // in order of key
	fit   *fit   // nil without cells
	// windows is the time in which it has learned.
	windows float64

	quarantine []quarantined
	// clock counts the requests that read normal, the last at normalAt, to age the quarantine.
	clock, normalAt float64
	admitted        int // in this step
	stale           bool
	fittedAt        float64

	// level is the recent ratio at well-known loads.
	level mean
	// fasterFor counts the windows in which level stayed low; fasterPeak is its highest in them.
	fasterFor, fasterPeak float64
}

type quarantined struct {
	terms
	at, clock, weight, requests float64
	// stalls is the part of the pace that our own prompts explain.
	stalls float64
}

func compareKeys(a, b CellKey) int {
	return cmp.Or(cmp.Compare(a.Streams, b.Streams), cmp.Compare(a.Length, b.Length), cmp.Compare(a.Mix, b.Mix))
}

func (c *curve) ready() bool {
	return c.fit != nil && c.windows >= readyWindows && c.fit.requests >= readyRequests
}

func (c *curve) settled() bool {
	return c.fit != nil && c.windows >= settledWindows && c.fit.requests >= settledRequests
}

// offer proposes a sample for learning. Normal says that it read so without any excuse.
func (c *curve) offer(s *sample, r reading, normal bool) {
	if normal {
		c.clock += s.requests
		c.normalAt = s.at
	}
	if r.solid && r.novelty == 1 {
		c.level.add(min(r.ratio, maxRatio), r.weight)
	}
	if r.frozen || s.blurred || c.admitted >= maxSamplesPerStep || len(c.quarantine) >= maxQuarantine {
		return
	}
	c.admitted++
	q := quarantined{terms: s.terms, at: s.at, clock: c.clock, weight: r.weight, requests: s.requests}
	if c.fit != nil {
		q.stalls = min(c.fit.stalls(&s.terms), s.terms[termPace])
	}
	c.quarantine = append(c.quarantine, q)
}

// distrust drops what has not been learned yet.
func (c *curve) distrust() {
	c.quarantine, c.admitted, c.fasterFor = c.quarantine[:0], 0, 0
}

// learn ends a step that read normal. Elapsed is its length in windows, or 0
// if the model was idle. Anchored says whether the level may be held fixed.
func (c *curve) learn(now, window, elapsed float64, anchored bool) {
	c.admitted = 0
	c.windows += elapsed
	ready := c.ready()
	// Whatever slows the known loads slows the new ones too, and is taken out,
	// so that a slowdown cannot creep in with a rising load.
	level := 1.0
	if anchored && c.settled() {
		level = c.steadyLevel()
	}
	var touched []CellKey
	released := 0
	for _, q := range c.quarantine {
		vouched := c.normalAt-q.at >= quarantineWindows*window && c.clock-q.clock >= quarantineRequests
		if ready && !vouched && now-q.at < excusedWindows*window {
			break
		}
		if len(touched) > 0 && q.at-c.quarantine[0].at > window/stepsPerWindow && ready {
			break
		}
		released++
		q.terms[termPace] = q.stalls + (q.terms[termPace]-q.stalls)/level
		one := Cell{CellKey: keyOf(&q.terms), Samples: 1, Requests: q.requests, Weight: q.weight, Means: q.terms}
		if !slices.Contains(touched, one.CellKey) {
			touched, one.Steps = append(touched, one.CellKey), 1
		}
		c.add(&one)
	}
	c.quarantine = slices.Delete(c.quarantine, 0, released)
	c.followFaster(elapsed)
	if c.stale && (!ready || now-c.fittedAt >= window) {
		c.refit()
		c.fittedAt = now
	}
}

// steadyLevel is the level, drawn towards 1 by as much as may be noise.
func (c *curve) steadyLevel() float64 {
	prior := 5 * c.fit.meanWeight
	level := clamp((c.level.sum+prior)/(c.level.weight+prior), 0.5, 2)
	noise := math.Sqrt(c.fit.variance * c.fit.meanWeight / (c.level.weight + prior))
	return level - clamp(level-1, -noise, noise)
}

// age fades the level to about ten windows, or to 40 samples where those take longer.
func (c *curve) age(elapsed float64) {
	if c.fit != nil && c.level.weight > 40*c.fit.meanWeight {
		c.level.fade(max(1-elapsed/10, 0.5))
	}
}

func (c *curve) add(one *Cell) {
	i, found := slices.BinarySearchFunc(c.cells, one.CellKey, func(c Cell, key CellKey) int { return compareKeys(c.CellKey, key) })
	switch {
	case found && c.cells[i].Steps < frozenSteps:
		c.cells[i].merge(one, 1)
	case !found && len(c.cells) < maxCells:
		c.cells = slices.Insert(c.cells, i, *one)
	default:
		return
	}
	c.stale = true
}

func (c *curve) followFaster(elapsed float64) {
	if !c.ready() || c.steadyLevel() > fasterRatio {
		c.fasterFor, c.fasterPeak = 0, 0
		return
	}
	// The first half gives the level time to arrive.
	if c.fasterFor += elapsed; c.fasterFor > fasterWindows/2 {
		c.fasterPeak = max(c.fasterPeak, c.steadyLevel())
	}
}

// lower scales the curve down if the server has been faster for long, and returns the factor.
func (c *curve) lower() float64 {
	if c.fasterFor < fasterWindows {
		return 1
	}
	factor := c.fasterPeak
	for i := range c.cells {
		c.cells[i].scalePace(factor)
	}
	c.level, c.fasterPeak = mean{}, 0
	c.distrust()
	c.refit()
	return factor
}

func (c *curve) refit() {
	c.fit, c.stale = nil, false
	if len(c.cells) > 0 {
		c.fit = newFit(c.cells)
	}
}

// headroom is the number of streams at which the pace crosses limit. It looks
// no further than half as far again as the known load.
func (c *curve) headroom(limit float64) *float64 {
	if !c.ready() || len(c.fit.paces) < 2 || c.fit.paces[0].y > limit {
		return nil
	}
	paces := c.fit.paces
	a, b := paces[(len(paces)-1)/2], paces.last()
	if i := slices.IndexFunc(paces, func(k knot) bool { return k.y > limit }); i > 0 {
		a, b = paces[i-1], paces[i]
	}
	if b.y <= a.y {
		return nil
	}
	streams := a.x + (limit-a.y)*(b.x-a.x)/(b.y-a.y)
	if streams > 1.5*paces.last().x {
		return nil
	}
	return &streams
}
