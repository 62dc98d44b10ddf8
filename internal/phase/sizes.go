package phase

import (
	"math"

	"github.com/tokenpace/tokenpace/internal/request"
)

const (
	// usualTokensPerByte is that of English text in JSON.
	usualTokensPerByte = 0.25
	// plausiblePrompt bounds the tokens guessed from bytes, which an image
	// inflates, until a server has named a prompt of over half as many.
	plausiblePrompt = 32768
	// maxPrompt bounds a count from a server or a log, so that a wrong one soon fades.
	maxPrompt = 1 << 24
)

// Sizes turns the bytes of a request into the tokens of its prompt, which a server
// names only at the end. The zero value is ready. It is not safe for concurrent use.
type Sizes struct{ models models[density] }

// density is a geometric mean of tokens per byte, weighted by tokens, so that an image moves it little.
type density struct {
	logSum, weight float64 // they decay with each prompt
	tokensPerByte  float64
	longest        float64 // prompt, in tokens
}

// Learn takes an ended request. One without usage teaches nothing.
func (s *Sizes) Learn(rec *request.Record) {
	tokens := min(float64(request.Value(rec.InputTokens)), maxPrompt)
	if tokens <= 0 || rec.RequestBytes <= 0 {
		return
	}
	const keep = 1 - 1.0/windowSize
	d := s.models.get(rec.Model)
	d.logSum = d.logSum*keep + tokens*math.Log(tokens/float64(rec.RequestBytes))
	d.weight = d.weight*keep + tokens
	d.tokensPerByte = math.Exp(d.logSum / d.weight)
	d.longest = max(d.longest, tokens)
}

// TokensIn estimates the prompt of a request of so many bytes, cached tokens included.
func (s *Sizes) TokensIn(model string, bytes int64) float64 {
	d := density{tokensPerByte: usualTokensPerByte}
	if known := s.models.byName[model]; known != nil {
		d = known.value
	}
	return min(float64(max(bytes, 0))*d.tokensPerByte, max(plausiblePrompt, 2*d.longest))
}

// uncached gives the tokens that the server had to compute, or 0 if unknown.
func (s *Sizes) uncached(rec *request.Record) float64 {
	if input := request.Value(rec.InputTokens); input > 0 {
		return float64(max(1, input-request.Value(rec.CachedTokens)))
	}
	return s.TokensIn(rec.Model, rec.RequestBytes)
}
