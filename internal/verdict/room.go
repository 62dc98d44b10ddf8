package verdict

import (
	"slices"

	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/stat"
)

// peak is the highest level that has been reached on several occasions, none too long ago.
// A single burst does not move it, and it falls again if it is not borne out.
type peak struct {
	// open is the highest level on the present occasion.
	open float64
	// top holds the highest levels as Y, with their times as X, highest first.
	top []stat.Knot
}

// close ends an occasion, at a time in windows of learning.
func (p *peak) close(at float64, occasions int, memory float64) {
	if p.open == 0 {
		return
	}
	p.top = slices.DeleteFunc(p.top, func(k stat.Knot) bool { return at-k.X > memory })
	if i := slices.IndexFunc(p.top, func(k stat.Knot) bool { return k.Y <= p.open }); i >= 0 {
		p.top = slices.Insert(p.top, i, stat.Knot{X: at, Y: p.open})
	} else {
		p.top = append(p.top, stat.Knot{X: at, Y: p.open})
	}
	p.top, p.open = p.top[:min(len(p.top), occasions)], 0
}

func (p *peak) level() float64 {
	if len(p.top) == 0 {
		return 0
	}
	return p.top[len(p.top)-1].Y
}

func peakOf(level, at float64, occasions int) peak {
	if level <= 0 {
		return peak{}
	}
	return peak{top: slices.Repeat([]stat.Knot{{X: at, Y: level}}, occasions)}
}

// room is what has run when a request started without waiting.
type room struct{ streams, modelStreams, context peak }

func (r *room) note(o load.Occupancy) {
	r.streams.open = max(r.streams.open, o.Streams)
	r.modelStreams.open = max(r.modelStreams.open, o.ModelStreams)
	r.context.open = max(r.context.open, o.Context)
}

func (r *room) known() load.Occupancy {
	return load.Occupancy{Streams: r.streams.level(), ModelStreams: r.modelStreams.level(), Context: r.context.level()}
}

// admits says whether a request waited while less than a share of the known room was in use: of prefill, of slots and of the KV cache.
func (r *room) admits(w *load.Wait, share float64) bool {
	// A mean of streams is a little below the slots that they fill. With under half a stream, or a tenth of the cache, anything fits.
	const busyPrefill, slotSlack, fewStreams, emptyCache = 0.7, 0.3, 0.5, 0.1
	known := r.known()
	// A prompt holds its slot while it is prefilled.
	prefilling := w.Ahead / w.Seconds
	hasSlot := func(streams, slots float64) bool { return streams+prefilling <= max(share*slots-slotSlack, fewStreams) }
	hasMemory := w.Behind.Context+w.Prompt <= share*known.Context || w.Behind.Context <= emptyCache*known.Context
	return prefilling <= busyPrefill*share && hasMemory &&
		hasSlot(w.Behind.Streams, known.Streams) && hasSlot(w.Behind.ModelStreams, known.ModelStreams)
}
