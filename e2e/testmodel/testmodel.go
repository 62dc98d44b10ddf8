// Package testmodel generates a small llama-architecture model with random
// weights. llama.cpp and Ollama load it like any other, so their schedulers and
// timing reports can be tested with no download.
//
// Every output token is a three-letter word, and the model never ends a reply:
// a request must set its own limit.
package testmodel

import (
	"fmt"
	"math/rand/v2"
	"os"
)

const (
	headWidth     = 64
	contextLength = 8192
)

// Size sets how much work a token takes.
type Size struct {
	Layers int
	// Width is the embedding length, a multiple of 64.
	Width int
}

// DefaultSize gives a file of 8 MB.
func DefaultSize() Size { return Size{Layers: 4, Width: 256} }

// WriteFile writes the model in the GGUF format. The same size always gives the same bytes.
func WriteFile(path string, size Size) error {
	if size.Layers < 1 {
		return fmt.Errorf("layers must be at least 1, not %d", size.Layers)
	}
	if size.Width < headWidth || size.Width%headWidth != 0 {
		return fmt.Errorf("width must be a positive multiple of %d, not %d", headWidth, size.Width)
	}
	return os.WriteFile(path, generate(size), 0o644)
}

func generate(size Size) []byte {
	tokens, firstWord := vocabulary()
	width, hidden := size.Width, 3*size.Width

	var g gguf
	g.setString("general.architecture", "llama")
	g.setString("general.name", "test-model")
	g.setUint("general.file_type", elementFloat16)
	g.setUint("llama.context_length", contextLength)
	g.setUint("llama.embedding_length", width)
	g.setUint("llama.block_count", size.Layers)
	g.setUint("llama.feed_forward_length", hidden)
	g.setUint("llama.attention.head_count", width/headWidth)
	g.setUint("llama.attention.head_count_kv", width/headWidth)
	g.set("llama.attention.layer_norm_rms_epsilon", valueFloat32, appendFloat(nil, 1e-5))
	g.setUint("llama.rope.dimension_count", headWidth)
	g.setUint("llama.vocab_size", len(tokens))
	g.setTokenizer(tokens)

	random := rand.New(rand.NewPCG(1, 1))
	matrix := func(name string, inputs, outputs int) {
		g.addTensor(name, elementFloat16, appendWeights(nil, random, inputs*outputs), inputs, outputs)
	}
	var ones []byte
	for range width {
		ones = appendFloat(ones, 1)
	}
	norm := func(name string) { g.addTensor(name, elementFloat32, ones, width) }

	matrix("token_embd", width, len(tokens))
	for layer := range size.Layers {
		block := fmt.Sprintf("blk.%d.", layer)
		norm(block + "attn_norm")
		for _, part := range []string{"q", "k", "v", "output"} {
			matrix(block+"attn_"+part, width, width)
		}
		norm(block + "ffn_norm")
		matrix(block+"ffn_gate", width, hidden)
		matrix(block+"ffn_up", width, hidden)
		matrix(block+"ffn_down", hidden, width)
	}
	norm("output_norm")
	// Rows of zeros keep every token but the words out of the sampler's top k.
	output := appendWeights(make([]byte, 2*width*firstWord), random, width*(len(tokens)-firstWord))
	g.addTensor("output", elementFloat16, output, width, len(tokens))
	return g.bytes()
}

// appendWeights adds n float16 values of either sign, from 1/64 to 1/32 in size.
func appendWeights(b []byte, random *rand.Rand, n int) []byte {
	const signAndFraction, exponent = 0x83ff, (15 - 6) << 10
	for range n {
		b = order.AppendUint16(b, uint16(random.Uint32())&signAndFraction|exponent)
	}
	return b
}
