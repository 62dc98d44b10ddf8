package verdict

import (
	"math/rand/v2"
	"testing"
)

// fitOf learns from streams whose step takes 20 ms times their own luck, and
// 0.2 µs for each token of context, among prompts that stall them for promptCost a token.
func fitOf(promptCost, luck float64) *fit {
	random := rand.New(rand.NewPCG(2, 2))
	c := curve{rules: &rules{Tuning: DefaultTuning()}}
	for range 3000 {
		streams := float64(1 + random.IntN(16))
		context := streams * (500 + 1500*random.Float64())
		tokenRate := 2000 * random.Float64()
		pace := (0.02*(1+luck*random.Float64()) + 2e-7*context) / (1 - promptCost*tokenRate)
		t := terms{TermStreams: streams, TermContext: context, TermPace: pace, TermPromptTokenRate: tokenRate, TermPromptTokens: tokenRate * pace}
		c.add(&Cell{CellKey: keyOf(&t), Samples: 1, Requests: 1, Weight: 100, Means: t})
	}
	c.refit()
	return c.fit
}

func TestFitFindsTheCosts(t *testing.T) {
	f := fitOf(1e-4, 0)
	between(t, "cost of a prompt token", &f.costs[TermPromptTokens], 0.98e-4, 1.02e-4)
	between(t, "cost of a context token", &f.costs[TermContext], 1.95e-7, 2.05e-7)
	between(t, "step", new(f.step(8, 10000, 0)), 0.0218, 0.0222)
}

func TestSlowStreamsDoNotMakePromptsCostly(t *testing.T) {
	between(t, "cost of a prompt token", &fitOf(0, 1).costs[TermPromptTokens], 0, 1e-5)
}
