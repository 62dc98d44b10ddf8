package drift

import (
	"math"

	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/traffic"
)

const (
	// usualTokensPerByte is that of English text in JSON.
	usualTokensPerByte = 0.25
	// plausiblePrompt bounds an estimate from bytes, which an image inflates,
	// until a server has named a longer prompt.
	plausiblePrompt = 32768
	// maxTokens bounds a count from a server or a log, so that a wrong one cannot swamp the running totals.
	maxTokens = 1 << 24
	// recentReplies is how many replies the conversions follow.
	recentReplies = 16
)

// sizes turns what is visible of a live request into tokens, from the usage of recent replies.
type sizes struct {
	logTokensPerByte mean
	uncachedShare    mean
	tokensPerEvent   mean
	longestPrompt    float64
	// wholeReply is the longest recent reply that came in one flush.
	wholeReply float64
}

// estimate gives the tokens of a prompt, and those of them that need prefill.
func (s *sizes) estimate(a traffic.Arrival) (prompt, uncached float64) {
	if a.InputTokens > 0 {
		prompt = min(float64(a.InputTokens), maxTokens)
		return prompt, clamp(prompt-float64(a.CachedTokens), 0, prompt)
	}
	prompt = float64(a.Bytes) * math.Exp(s.logTokensPerByte.or(math.Log(usualTokensPerByte)))
	prompt = clamp(prompt, 0, max(plausiblePrompt, 2*s.longestPrompt))
	return prompt, prompt * s.uncachedShare.or(1)
}

func (s *sizes) learnPrompt(bytes float64, rec *record.Record) {
	tokens := min(float64(record.Value(rec.InputTokens)), maxTokens)
	if tokens <= 0 || bytes <= 0 {
		return
	}
	s.longestPrompt = max(s.longestPrompt, tokens)
	s.logTokensPerByte.follow(math.Log(tokens/bytes), tokens, recentReplies)
	s.uncachedShare.follow(uncachedTokens(rec, tokens)/tokens, tokens, recentReplies)
}

// learnReply gives the tokens in each event of a stream that has ended.
func (s *sizes) learnReply(r *Request, rec *record.Record) float64 {
	if r.events <= 0 {
		return s.tokensPerEvent.or(1)
	}
	tokens := float64(record.Value(rec.OutputTokens))/r.choices - 1
	if rec.HiddenWork {
		tokens = 0
		if tpot := record.Value(rec.TPOT); tpot > 0 {
			tokens = record.Value(rec.Decode) / tpot
		}
	}
	if tokens <= 0 || tokens > maxTokens || rec.TokenSource == record.TokensFromEvents || rec.Outcome != record.OK {
		if s.tokensPerEvent.weight == 0 && rec.Outcome == record.OK {
			s.tokensPerEvent.add(1, 1) // no usage is to be had, so events must do
		}
		return s.tokensPerEvent.or(1)
	}
	s.tokensPerEvent.follow(tokens/r.events, r.events, recentReplies)
	return tokens / r.events
}

// learnFlush notes the length of a reply that came in one event. Of such short
// replies only the slow-looking ones, which straddle a flush, can be timed.
func (s *sizes) learnFlush(r *Request, rec *record.Record, pace float64) {
	const keep, longestFlush = 0.99, 0.25 // seconds; beyond it the server was holding back a tool call
	s.wholeReply *= keep
	if tokens := float64(record.Value(rec.OutputTokens)); r.events == 0 && !rec.HiddenWork && pace > 0 && tokens*pace <= longestFlush {
		s.wholeReply = max(s.wholeReply, tokens)
	}
}

// shortest is the fewest tokens that can be timed.
func (s *sizes) shortest() float64 { return max(minSampleTokens, 1.5*s.wholeReply) }

func (s *sizes) oneTokenPerEvent() bool { return math.Abs(s.tokensPerEvent.or(0)-1) < 0.03 }

func uncachedTokens(rec *record.Record, fallback float64) float64 {
	input := float64(record.Value(rec.InputTokens))
	if input <= 0 {
		return fallback
	}
	return clamp(input-float64(record.Value(rec.CachedTokens)), 0, input)
}
