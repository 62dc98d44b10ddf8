package measure

import (
	"math"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/wire"
)

// gapStats describes how even a stream was.
type gapStats struct {
	// seen and longest cover every choice; the rest, the first.
	seen    bool
	longest time.Duration
	rawMS   []float64
	// full says that no more gaps can be kept.
	full bool

	count         int64
	mean, squares float64 // Welford's running variance, in seconds
	stalls        int64
	stallTime     time.Duration
	fluidity      fluidity
	progress      progress
}

func (g *gapStats) first(ttft time.Duration, objective request.Objective) {
	g.fluidity.first(ttft, objective)
}

func (g *gapStats) keep(gap time.Duration, budget wire.Budget) {
	if room := cap(g.rawMS); len(g.rawMS) == room && !g.full {
		const fewest, bytesEach = 64, 8
		more := max(room, fewest)
		g.full = room >= request.MaxGaps || room > 0 && !budget.Take(more*bytesEach)
		if !g.full {
			g.rawMS = append(make([]float64, 0, room+more), g.rawMS...)
		}
	}
	if !g.full {
		g.rawMS = append(g.rawMS, float64(gap.Round(time.Microsecond))/float64(time.Millisecond))
	}
}

// scatter is the standard error of the mean gap, as a share of it.
func (g *gapStats) scatter() float64 {
	if g.mean <= 0 {
		return 0
	}
	return math.Sqrt(g.squares) / float64(g.count) / g.mean
}

// add notes a gap that ended in an event of the given tokens, or 0 if unknown.
func (g *gapStats) add(gap time.Duration, tokens int64, options *Options) {
	tokens = max(tokens, 1)
	g.count++
	deviation := gap.Seconds() - g.mean
	g.mean += deviation / float64(g.count)
	g.squares += deviation * (gap.Seconds() - g.mean)
	if gap >= options.StallThreshold {
		g.stalls++
		g.stallTime += gap
	}
	g.fluidity.next(gap, tokens, options.Objective.TPOT)
	g.progress.add(gap, tokens)
}

func (g *gapStats) fill(rec *request.Record, caughtUp bool) {
	rec.GapsMS = g.rawMS
	if g.seen {
		rec.MaxGap = request.Seconds(g.longest)
	}
	if g.count == 0 {
		return
	}
	rec.Stalls, rec.StallTime = new(g.stalls), request.Seconds(g.stallTime)
	if g.count > 1 {
		rec.Jitter = request.Seconds(request.Span(math.Sqrt(g.squares / float64(g.count))))
	}
	if caughtUp && rec.TTFT != nil {
		rec.Fluidity = rounded(1 - g.fluidity.missed/g.fluidity.total)
		rec.SlowdownRatio = g.progress.slowdown()
	}
}

func rounded(ratio float64) *float64 { return new(math.Round(ratio*1e6) / 1e6) }

// fluidity is Etalon's index: each token has a deadline, time saved by early
// tokens is kept as slack, and a late token misses every deadline that it spans.
type fluidity struct {
	slack         float64 // nanoseconds
	missed, total float64
}

func (f *fluidity) first(ttft time.Duration, objective request.Objective) {
	if ttft <= objective.TTFT {
		f.slack, f.total = float64(objective.TTFT-ttft), 1
		return
	}
	f.missed = float64(1 + (ttft-objective.TTFT)/objective.TPOT)
	f.total = f.missed
}

func (f *fluidity) next(gap time.Duration, tokens int64, allowance time.Duration) {
	if float64(gap) <= float64(allowance)+f.slack {
		f.slack += float64(allowance - gap)
		f.total++
	} else {
		late := math.Floor((float64(gap) - f.slack) / float64(allowance))
		f.slack, f.missed, f.total = 0, f.missed+late, f.total+late
	}
	// The other tokens of the event came with no gap at all.
	f.slack += float64(tokens-1) * float64(allowance)
	f.total += float64(tokens - 1)
}

const (
	maxMarks = 16
	// minSlowdownGaps gives each quarter of a reply four gaps.
	minSlowdownGaps = 16
)

// progress keeps evenly spaced marks along a stream of any length, by dropping
// every other one whenever they run out.
type progress struct {
	marks     [maxMarks]milestone
	used      int
	doublings uint8
	gaps      int64
	elapsed   time.Duration
	tokens    int64
}

// milestone is small, since every open stream holds maxMarks of them.
type milestone struct{ seconds, tokens float32 }

func (p *progress) add(gap time.Duration, tokens int64) {
	p.elapsed, p.tokens = p.elapsed+gap, p.tokens+tokens
	p.gaps++
	if p.gaps&(1<<p.doublings-1) != 0 {
		return
	}
	p.marks[p.used] = milestone{float32(p.elapsed.Seconds()), float32(p.tokens)}
	p.used++
	if p.used == maxMarks {
		for i := range maxMarks / 2 {
			p.marks[i] = p.marks[2*i+1]
		}
		p.used, p.doublings = maxMarks/2, p.doublings+1
	}
}

// slowdown is the pace of the last quarter over that of the first.
func (p *progress) slowdown() *float64 {
	if p.gaps < minSlowdownGaps {
		return nil
	}
	quarter := p.used / 4
	head, beforeTail := p.marks[quarter-1], p.marks[p.used-quarter-1]
	tail := milestone{float32(p.elapsed.Seconds()) - beforeTail.seconds, float32(p.tokens) - beforeTail.tokens}
	if head.seconds <= 0 || tail.seconds <= 0 || tail.tokens <= 0 {
		return nil
	}
	const digits = 1e4 // as many as a milestone is good for
	return new(math.Round(float64(tail.seconds/tail.tokens/(head.seconds/head.tokens))*digits) / digits)
}
