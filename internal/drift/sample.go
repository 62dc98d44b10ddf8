package drift

import "math"

const (
	minSampleTokens = 4
	// fastestPace, in seconds a token, is beyond any engine: such a reply was sent whole.
	fastestPace = 1e-5
	// fullWeightTokens is the length from which a longer sample tells no more.
	fullWeightTokens = 256
)

// The terms of a sample. Pace is explained by those before it. Their order is
// part of the stored format.
const (
	termStreams       = iota // mean streams decoding on the upstream
	termContext              // mean tokens that they hold
	termOtherModels          // share of them that belong to other models
	termPrompts              // prompts prefilled, per token decoded
	termPromptTokens         // their tokens, per token decoded
	termPromptSquares        // their squared lengths, per token decoded: attention's cost
	termPace                 // seconds per token
	// The three prompt terms again, per second.
	termPromptRate
	termPromptTokenRate
	termPromptSquareRate
	termCount
)

type terms [termCount]float64

// sample is a stretch of one stream's decoding, with the visible load that it met.
type sample struct {
	terms
	at       float64
	tokens   float64
	requests float64
	weight   float64
	// busyStreams is the number of streams in the busier part of the stretch, with those that were abandoned.
	busyStreams float64
	// These are in seconds per token decoded.
	prefillTime, promptingTime float64
	// unfinishedTime may have gone on long prompts whose tokens count in another stretch.
	unfinishedTime float64
	// nextPrompt is the tokens, per token decoded, of a prompt that may be part way through prefill.
	nextPrompt  float64
	queuedShare float64
	// blurred means that calls which are not streamed were queued, so that neither
	// their number nor the time of their prefill is known.
	blurred bool
	// surging means that our own demand had risen sharply, and steady that it had not risen at all.
	surging, steady bool
	// partial means that other traffic is known to have shared the engine.
	partial bool
}

func (d *Detector) newSample(p *piece, tokens, requests float64) sample {
	streams := max(p.streams/p.seconds, 1)
	s := sample{
		at: d.now(), tokens: tokens, requests: requests, weight: min(tokens, fullWeightTokens),
		busyStreams:   streams + math.Sqrt(max(p.streamsSquared/p.seconds-streams*streams, 0))/2 + p.abandoned/p.seconds,
		prefillTime:   p.prefills.seconds / tokens,
		promptingTime: p.prompting / tokens,
		queuedShare:   p.queued / p.seconds,
		terms: terms{
			termStreams:       streams,
			termContext:       max(p.context/p.seconds, 0),
			termOtherModels:   clamp(1-p.sameModel/p.seconds/streams, 0, 1),
			termPrompts:       p.prefills.count / tokens,
			termPromptTokens:  p.prefills.tokens / tokens,
			termPromptSquares: p.prefills.tokensSquared / tokens,
			termPace:          p.seconds / tokens,

			termPromptRate:       p.prefills.count / p.seconds,
			termPromptTokenRate:  p.prefills.tokens / p.seconds,
			termPromptSquareRate: p.prefills.tokensSquared / p.seconds,
		},
	}
	s.blurred = s.queuedShare > 0.5 && d.load.unstreamed > 0.1*d.load.streams
	s.unfinishedTime = p.backlogged / tokens
	if d.load.waitingTokens >= 1 {
		s.unfinishedTime += max(d.load.longestPrefill-1, 0) / tokens
		// At any moment, a long prompt is the more likely to be the one in hand.
		s.nextPrompt = (1 + s.queuedShare) * max(d.load.waitingSquares, 0) / d.load.waitingTokens / tokens
	}
	if s.partial = d.partial; s.partial {
		// The unseen traffic follows the trend of ours, not its every burst.
		smooth := 1 + d.load.smoothStreams
		s.terms[termContext] *= smooth / streams
		s.terms[termStreams], s.busyStreams = smooth, smooth
	}
	return s
}

// length is the mean context of one stream.
func (t *terms) length() float64 { return t[termContext] / t[termStreams] }
