package testmodel

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

const (
	consonants = "bdfgklmnprstvz"
	vowels     = "aeiou"
	spaceMark  = "\u2581" // SentencePiece's spelling of a space
)

// Token types of llama.cpp.
const (
	tokenNormal  = 1
	tokenUnknown = 2
	tokenControl = 3
	tokenByte    = 6
)

const chatTemplate = "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}" +
	"{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"

type token struct {
	text string
	kind uint32
}

// vocabulary lists the tokens. Whole words come last, from firstWord on. Their
// prefixes are tokens too, because the tokenizer reaches a word by merging pairs.
func vocabulary() (tokens []token, firstWord int) {
	tokens = []token{{"<unk>", tokenUnknown}, {"<s>", tokenControl}, {"<|im_end|>", tokenControl}, {"<|im_start|>", tokenControl}}
	for b := range 256 {
		tokens = append(tokens, token{fmt.Sprintf("<0x%02X>", b), tokenByte})
	}
	stems := []token{{spaceMark, tokenNormal}}
	for _, letters := range []string{consonants, vowels, consonants} {
		tokens = append(tokens, stems...)
		var longer []token
		for _, stem := range stems {
			for _, letter := range letters {
				longer = append(longer, token{stem.text + string(letter), tokenNormal})
			}
		}
		stems = longer
	}
	return append(tokens, stems...), len(tokens)
}

func (g *gguf) setTokenizer(tokens []token) {
	var texts, scores, kinds []byte
	for _, t := range tokens {
		texts = appendString(texts, t.text)
		scores = appendFloat(scores, float32(len(t.text))) // the longest merge wins
		kinds = order.AppendUint32(kinds, t.kind)
	}
	g.setString("tokenizer.ggml.model", "llama")
	g.setArray("tokenizer.ggml.tokens", valueString, len(tokens), texts)
	g.setArray("tokenizer.ggml.scores", valueFloat32, len(tokens), scores)
	g.setArray("tokenizer.ggml.token_type", valueInt32, len(tokens), kinds)
	g.setUint("tokenizer.ggml.unknown_token_id", 0)
	g.setUint("tokenizer.ggml.bos_token_id", 1)
	g.setUint("tokenizer.ggml.eos_token_id", 2)
	g.setString("tokenizer.chat_template", chatTemplate)
}

// Prompt returns n words that are one token each. Prompts of different seeds
// differ from the start, so that they miss a server's prefix cache.
func Prompt(n int, seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(letters string) byte { return letters[random.IntN(len(letters))] }
	words := make([]string, n)
	for i := range words {
		words[i] = string([]byte{pick(consonants), pick(vowels), pick(consonants)})
	}
	return strings.Join(words, " ")
}
