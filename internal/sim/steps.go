package sim

import "time"

// StepModel gives the time of one engine step, in seconds, as a sum of costs.
type StepModel struct {
	Base       float64 // reading the weights
	PerStream  float64 // each decoding stream
	PerContext float64 // each token of their context
	PerPrompt  float64 // each prompt token
	PerPair    float64 // each pair of a prompt token and one before it
}

// H100 is Llama-2-70B on eight H100s: about 30 ms a token.
//
// It and A100 are least-squares fits, on relative error, to the measurements in
// Mutinifni/splitwise-sim (MIT; Patel et al., "Splitwise", ISCA 2024).
func H100() StepModel {
	return StepModel{Base: 0.02908, PerStream: 0.0001392, PerContext: 3.272e-07, PerPrompt: 5.705e-05, PerPair: 9.35e-09}
}

// A100 is Llama-2-70B on eight A100s: about 45 ms a token.
func A100() StepModel {
	return StepModel{Base: 0.04238, PerStream: 4.59e-05, PerContext: 6.766e-07, PerPrompt: 0.0001186, PerPair: 1.375e-08}
}

// AtPace scales every cost so that a stream alone takes about pace for each token.
func (m StepModel) AtPace(pace time.Duration) StepModel {
	k := pace.Seconds() / (m.Base + m.PerStream)
	return StepModel{k * m.Base, k * m.PerStream, k * m.PerContext, k * m.PerPrompt, k * m.PerPair}
}

// work is what one step computes.
type work struct{ streams, context, prompt, pairs float64 }

// addChunk adds tokens of a prompt whose first done tokens are computed.
func (w *work) addChunk(done, tokens int) {
	w.prompt += float64(tokens)
	w.pairs += float64(tokens) * (float64(done) + float64(tokens)/2)
}

func (m StepModel) seconds(w work) float64 {
	return m.Base + m.PerStream*w.streams + m.PerContext*w.context + m.PerPrompt*w.prompt + m.PerPair*w.pairs
}

func span(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
