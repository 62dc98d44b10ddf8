package phase

import (
	"math"
	"testing"

	"github.com/tokenpace/tokenpace/internal/request"
)

func TestSizes(t *testing.T) {
	var sizes Sizes
	learn := func(model string, bytes, tokens int64) {
		sizes.Learn(&request.Record{Model: model, RequestBytes: bytes, InputTokens: &tokens})
	}
	want := func(what, model string, bytes int64, tokens, tolerance float64) {
		t.Helper()
		if got := sizes.TokensIn(model, bytes); math.Abs(got/tokens-1) > tolerance {
			t.Errorf("%s: %v tokens, want %v", what, got, tokens)
		}
	}
	for range 50 {
		learn("dense", 2000, 1000)
		learn("uncounted", 2000, 0)
	}
	want("learned", "dense", 4000, 2000, 1e-9)
	want("no usage", "uncounted", 4000, 1000, 0)
	want("an image", "dense", 10<<20, plausiblePrompt, 0)
	learn("dense", 10<<20, 1000)
	want("after an image", "dense", 4000, 2000, 0.25)
	learn("long", 400_000, 100_000)
	want("a long prompt", "long", 600_000, 150_000, 1e-9)
}
