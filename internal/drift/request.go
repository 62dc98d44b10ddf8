package drift

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/traffic"
)

// stallAfter is the silence, in seconds, from which an open gap counts in the pace.
const stallAfter = 1.0

type stage uint8

const (
	waiting stage = iota
	decoding
	unstreamed
	ended
)

// Request is the detector's state for one request in flight.
type Request struct {
	name  string
	model *model // nil while the model is not admitted
	// roster is the detector's roster when model was looked up.
	roster    int
	index     int // in Detector.requests
	nextFresh *Request

	stage   stage
	choices float64
	bytes   float64
	prompt  float64 // tokens, estimated where they are not known
	// uncached is the part of the prompt that needs prefill.
	uncached float64
	// mostUncached is what that may turn out to be.
	mostUncached float64
	context      float64

	start float64
	// starvedBefore is the detector's starved time at the start.
	starvedBefore float64
	// alone means that no other stream was waiting at the start.
	alone bool
	// ahead is the prefill time that calls which are not streamed still needed at the start.
	ahead float64
	// waitJudged is when its wait last counted as evidence.
	waitJudged float64

	lastOutput float64
	// metered is the time up to which its decoding is in the pace.
	metered  float64
	events   float64 // after the first
	coarse   bool
	held     bool
	detached bool

	// mark is the reading of the load at its last output, or at its start.
	mark  exposure
	piece piece
	// counted is how many requests its samples have counted as.
	counted float64
}

// piece is the part of a stream's decoding that has not become a sample yet.
type piece struct {
	exposure
	tokens float64
	// blindEvents are events whose number of tokens is not known.
	blindEvents float64
	peers       peerTotals // at its start
}

// Begin notes a request at t0.
func (d *Detector) Begin(a traffic.Arrival) *Request {
	now := d.advance(a.At)
	r := &Request{
		name: a.Model, model: d.models[a.Model], roster: d.roster, index: len(d.requests),
		choices: float64(max(a.Choices, 1)), bytes: float64(max(a.Bytes, 0)),
		start: now, starvedBefore: d.starved, waitJudged: now, alone: d.load.waiting == 0,
	}
	d.requests = append(d.requests, r)
	d.engine.peak = max(d.engine.peak, len(d.requests))
	r.prompt, r.uncached = d.sizesOf(r).estimate(a)
	if r.mostUncached = r.prompt; a.InputTokens > 0 {
		r.mostUncached = r.uncached
	}
	d.demand.begin(r, d.window)
	if a.Stream && a.Operation != record.Embeddings {
		r.ahead = max(d.load.unstreamedUntil-now, 0)
		d.load.waiting++
		d.load.waitingTokens += r.uncached
		d.load.waitingSquares += r.uncached * r.uncached
	} else {
		r.stage = unstreamed
		d.load.unstreamed += r.choices
		d.run(r)
		d.load.addPrefill(r.uncached, r.prefillSeconds(0))
		d.load.unstreamedUntil = max(d.load.unstreamedUntil, now) + r.prefillSeconds(0)
	}
	d.read(r, &r.mark)
	return r
}

// Output notes a stream's progress. It takes constant time and does not allocate.
func (d *Detector) Output(r *Request, o traffic.Output) {
	if r.stage == ended {
		return
	}
	now := d.advance(o.At)
	d.resolve(r)
	d.load.lastOutput = now
	if r.stage != decoding {
		d.firstOutput(r, o, now)
		return
	}
	m := r.model
	tokens := min(o.Tokens, maxTokens)
	if tokens <= 0 {
		tokens = o.Events * d.sizesOf(r).tokensPerEvent.or(1)
	}
	r.events += o.Events
	r.context += tokens * r.choices
	d.load.context += tokens * r.choices
	d.demand.outputTokens.arrived += tokens * r.choices
	r.coarse = r.coarse || o.Coarse

	var reading exposure
	d.read(r, &reading)
	if m != nil && !o.Disturbed && !r.held && r.lastOutput >= d.starvedUntil {
		m.meter.add(now-r.metered, tokens)
		r.piece.addBetween(&r.mark, &reading)
		if o.Tokens > 0 {
			r.piece.tokens += tokens
		} else {
			r.piece.blindEvents += o.Events
		}
		if r.piece.seconds >= d.window/4 && d.canCut(r) {
			d.closePiece(r, 1, false)
		}
	}
	if o.Disturbed {
		d.detach(r)
	}
	r.mark, r.lastOutput, r.metered, r.held = reading, now, now, false
}

// canCut says whether a stream's piece is true of its own time. A coarse stream
// has the mean pace of the whole reply. Several tokens to an event are counted
// only at the end, or in a log may be the mean too.
func (d *Detector) canCut(r *Request) bool {
	return !r.coarse && (r.model.sizes.oneTokenPerEvent() || r.piece.blindEvents == 0 && r.piece.seconds >= d.window)
}

func (d *Detector) firstOutput(r *Request, o traffic.Output, now float64) {
	if r.stage == waiting {
		if r.model != nil && !o.Disturbed {
			d.judgeWait(r, now, true)
		}
		d.stopWaiting(r)
		d.run(r)
		d.load.addPrefill(r.uncached, min(r.prefillSeconds(now-r.start), now-r.start))
	} else {
		d.load.unstreamed -= r.choices
	}
	r.stage, r.lastOutput, r.metered, r.held = decoding, now, now, false
	d.read(r, &r.mark)
	d.load.addFresh(r)
	if r.model != nil {
		r.piece.peers = r.model.peers
		r.model.lastActive = now
	}
}

// Held says that a stream is waiting for its client, so that its silence until
// its next Output is not the server's.
func (d *Detector) Held(r *Request) {
	r.held = true
	if r.stage == decoding {
		d.detach(r)
	}
}

// End notes the end of a request, whatever its outcome. The record holds its phases, if any.
func (d *Detector) End(r *Request, at time.Time, rec *record.Record) {
	if r.stage == ended {
		return
	}
	now := d.advance(at)
	d.resolve(r)
	if r.model != nil {
		d.learnFromEnd(r, rec, now)
	}
	if r.stage != decoding && rec.Outcome == record.Cancelled && d.load.queued {
		d.load.abandoned += r.choices
	}
	if r.stage == waiting {
		d.stopWaiting(r)
	} else {
		d.stopRunning(r)
	}
	r.stage, d.demand.lastEnd = ended, now
	last := len(d.requests) - 1
	d.requests[r.index] = d.requests[last]
	d.requests[r.index].index = r.index
	d.requests[last] = nil
	d.requests = d.requests[:last]
	if last == 0 {
		d.load.context, d.load.waitingTokens, d.load.waitingSquares = 0, 0, 0 // drop rounding errors
	}
}

func (d *Detector) learnFromEnd(r *Request, rec *record.Record, now float64) {
	m := r.model
	m.sizes.learnPrompt(r.bytes, rec)
	if rec.TimingDisturbed {
		return
	}
	if rec.Outcome == record.OK && r.stage != unstreamed {
		m.queue.noteReply(rec)
	}
	if r.stage == waiting && rec.Outcome != record.OK && rec.Outcome != record.Rejected && m.queue.isLate(r, now) {
		d.judgeWait(r, now, false)
	}
	if r.stage != decoding {
		return
	}
	m.lastActive = now
	if r.alone && rec.TTFT != nil && !rec.HiddenWork && now-m.doubtedAt > d.window && r.start >= d.starvedUntil {
		m.queue.prefill.add(uncachedTokens(rec, r.uncached), *rec.TTFT-record.Value(rec.ModelLoad))
	}
	m.sizes.learnFlush(r, rec, m.queue.step)
	d.closePiece(r, m.sizes.learnReply(r, rec), true)
}

// closePiece hands a stream's piece to its model.
func (d *Detector) closePiece(r *Request, tokensPerEvent float64, last bool) {
	p, m := &r.piece, r.model
	if tokens := p.tokens + p.blindEvents*tokensPerEvent; tokens >= m.sizes.shortest() && p.seconds >= tokens*fastestPace {
		// The pieces of one stream are alike: together they count as one request, or as one a window.
		requests := min(1, p.seconds/d.window)
		if last {
			requests = max(requests, 1-r.counted)
		}
		r.counted += requests
		s := d.newSample(p, tokens, requests)
		s.surging, s.steady = m.surging(d.now(), d.window), d.demand.steady
		m.observe(s, p.peers)
	}
	*p = piece{peers: m.peers}
}

// resolve finds the request's model, if the set of models has changed.
func (d *Detector) resolve(r *Request) {
	if r.roster == d.roster {
		return
	}
	r.roster = d.roster
	m := d.models[r.name]
	if m == r.model {
		return
	}
	r.model, r.piece = m, piece{}
	if m == nil {
		return
	}
	if r.stage != waiting {
		m.streams.add(d.now(), r.choices)
	}
	r.piece.peers = m.peers
	r.mark.sameModel = m.streams.read(d.now())
}

func (d *Detector) read(r *Request, into *exposure) {
	*into = d.load.total
	if r.model != nil {
		into.sameModel = r.model.streams.read(d.now())
	}
}

func (d *Detector) run(r *Request) {
	r.context = r.prompt
	d.load.streams += r.choices
	d.load.context += r.context
	if r.model != nil {
		r.model.streams.add(d.now(), r.choices)
	}
}

func (d *Detector) stopRunning(r *Request) {
	d.load.streams -= r.choices
	d.load.context -= r.context
	if r.stage == unstreamed {
		if d.load.unstreamed -= r.choices; d.load.unstreamed == 0 {
			d.load.unstreamedUntil = 0
		}
	}
	if r.detached {
		d.load.detached -= r.choices
	}
	if r.model != nil {
		r.model.streams.add(d.now(), -r.choices)
	}
}

func (d *Detector) stopWaiting(r *Request) {
	d.load.waiting--
	d.load.waitingTokens -= r.uncached
	d.load.waitingSquares -= r.uncached * r.uncached
}

func (d *Detector) detach(r *Request) {
	if !r.detached {
		r.detached = true
		d.load.detached += r.choices
	}
}

func (d *Detector) sizesOf(r *Request) *sizes {
	if r.model == nil {
		return &d.noSizes
	}
	return &r.model.sizes
}

// prefillSeconds is the engine time that the request's prompt takes, or fallback if nothing is known.
func (r *Request) prefillSeconds(fallback float64) float64 {
	if r.model == nil || len(r.model.queue.prefill.knots) == 0 {
		return fallback
	}
	return r.model.queue.prefill.work(r.uncached)
}
