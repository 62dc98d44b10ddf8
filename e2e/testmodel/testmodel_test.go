package testmodel

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// cursor reads a GGUF file as a loader does.
type cursor struct{ rest []byte }

func (c *cursor) take(n int) []byte {
	head := c.rest[:n]
	c.rest = c.rest[n:]
	return head
}
func (c *cursor) u32() int     { return int(order.Uint32(c.take(4))) }
func (c *cursor) u64() int     { return int(order.Uint64(c.take(8))) }
func (c *cursor) text() string { return string(c.take(c.u64())) }

func (c *cursor) value(kind int) any {
	switch kind {
	case valueString:
		return c.text()
	case valueArray:
		itemKind := c.u32()
		items := make([]any, c.u64())
		for i := range items {
			items[i] = c.value(itemKind)
		}
		return items
	}
	return c.u32()
}

func load(t *testing.T, file []byte) (metadata map[string]any, tensors map[string][]byte) {
	t.Helper()
	c := cursor{file}
	if magic, version := string(c.take(4)), c.u32(); magic != "GGUF" || version != 3 {
		t.Fatalf("the file starts with %q, version %d", magic, version)
	}
	tensorCount, keyCount := c.u64(), c.u64()
	metadata = map[string]any{}
	for range keyCount {
		key := c.text()
		metadata[key] = c.value(c.u32())
	}
	extents, end := map[string][2]int{}, 0
	for range tensorCount {
		name, size := c.text(), 1
		for range c.u32() {
			size *= c.u64()
		}
		size *= map[int]int{elementFloat32: 4, elementFloat16: 2}[c.u32()]
		if offset := c.u64(); offset != end || offset%32 != 0 {
			t.Fatalf("%s lies at %d, want %d and aligned", name, offset, end)
		}
		extents[name] = [2]int{end, end + size}
		end += size
	}
	data := file[(len(file)-len(c.rest)+31)/32*32:]
	if len(data) != end {
		t.Fatalf("%d bytes of data for tensors of %d", len(data), end)
	}
	tensors = map[string][]byte{}
	for name, extent := range extents {
		tensors[name] = data[extent[0]:extent[1]]
	}
	return metadata, tensors
}

func TestModelIsWellFormedAndSpeaksOnlyWords(t *testing.T) {
	size := Size{Layers: 2, Width: 128}
	file := generate(size)
	if !bytes.Equal(file, generate(size)) {
		t.Error("two runs gave different bytes")
	}
	metadata, tensors := load(t, file)
	if got, want := len(tensors), 3+9*size.Layers; got != want {
		t.Errorf("%d tensors, want %d", got, want)
	}
	tokens := metadata["tokenizer.ggml.tokens"].([]any)
	if got := metadata["llama.vocab_size"]; got != len(tokens) {
		t.Errorf("vocab_size is %v for %d tokens", got, len(tokens))
	}
	rows := slices.Collect(slices.Chunk(tensors["output.weight"], 2*size.Width))
	for i, token := range tokens {
		letters, spaced := strings.CutPrefix(token.(string), spaceMark)
		isWord := spaced && len(letters) == 3
		if silent := len(bytes.Trim(rows[i], "\x00")) == 0; silent == isWord {
			t.Fatalf("token %q: row of zeros is %v", token, silent)
		}
	}
	for word := range strings.FieldsSeq(Prompt(200, 1)) {
		if !slices.Contains(tokens, any(spaceMark+word)) {
			t.Fatalf("the prompt's word %q is not a token", word)
		}
	}
}

func TestPromptsFollowTheirSeed(t *testing.T) {
	first := Prompt(20, 1)
	if len(strings.Fields(first)) != 20 || first != Prompt(20, 1) || first[:7] == Prompt(20, 2)[:7] {
		t.Errorf("seed 1 gave %q and seed 2 %q", first, Prompt(20, 2))
	}
}

func TestBadSizesAreNamed(t *testing.T) {
	for size, want := range map[Size]string{{0, 64}: "layers", {1, 0}: "width", {1, 100}: "width"} {
		if err := WriteFile(filepath.Join(t.TempDir(), "m.gguf"), size); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want an error about %s", size, err, want)
		}
	}
}
