package wire

// Kind is the kind of output in a Delta.
type Kind uint8

// The kinds of output.
const (
	NoText Kind = iota
	// Summary stands for reasoning that was counted but not streamed.
	Summary
	Reasoning
	// Answer is text, audio, a refusal, or a tool's name or arguments.
	Answer
)

// Finish says why a choice ended.
type Finish uint8

// The ways for a choice to end.
const (
	Unfinished Finish = iota
	// Natural means that the model stopped by itself, with a token that may not be streamed.
	Natural
	// Limited means that a length limit or a filter stopped it.
	Limited
	// Aborted means that the server gave the request up.
	Aborted
)

// Delta is what one event says of one choice.
type Delta struct {
	Choice int
	// Tokens is the choice's output so far by the server's count, or 0.
	Tokens int64
	Size
	// Text is the answer's text as written in JSON. It is valid only while the sink is called.
	Text   []byte
	Kind   Kind
	Finish Finish
	// Call says that the output is of a tool call.
	Call bool
	// Opens marks the event that announces a reply, such as a role chunk.
	Opens bool
	// Blank says that the place of the text is there and empty, as for a token that shows nothing.
	Blank bool
	// Anonymous says that the event names neither its reply nor its choice.
	Anonymous bool
}

// Size bounds how many tokens some output is.
type Size struct {
	// Bytes is its length as written in JSON.
	Bytes int64
	// Words counts its runs of letters. Tokenizers cut text between them, so it is at least as many tokens.
	Words int64
	// Dense counts digits and bytes outside ASCII, any one of which may be a token.
	Dense int64
}

// Add adds another size.
func (s *Size) Add(other Size) {
	s.Bytes += other.Bytes
	s.Words += other.Words
	s.Dense += other.Dense
}

// addText adds a JSON string; any other value adds nothing.
func (d *Delta) addText(kind Kind, text value) {
	if raw := text.raw(); len(raw) > 0 {
		d.add(kind, sizeOf(raw))
		if kind == Answer {
			d.Text = raw
		}
	} else {
		d.Blank = d.Blank || text.isString()
	}
}

// addCall adds a tool's name or arguments, which may be a string or an object.
func (d *Delta) addCall(part value) {
	text := part.raw()
	if part.isObject() {
		text = part
	}
	d.add(Answer, sizeOf(text))
	d.Call, d.Blank = d.Call || len(text) > 0, d.Blank || part.isString()
}

func (d *Delta) addFunction(function value) {
	for key, v := range function.members() {
		switch string(key) {
		case "name", "arguments", "input", "args":
			d.addCall(v)
		}
	}
}

// addMedia adds encoded audio or an image, whose length says nothing of its tokens.
func (d *Delta) addMedia(data value) {
	d.add(Answer, Size{Bytes: int64(data.size()), Dense: int64(data.size())})
}

func (d *Delta) add(kind Kind, size Size) {
	if size.Bytes > 0 {
		d.Kind = max(d.Kind, kind)
		d.Add(size)
	}
}

func sizeOf(raw []byte) Size {
	size := Size{Bytes: int64(len(raw))}
	inWord := false
	for i := 0; i < len(raw); i++ {
		letter := false
		switch c := raw[i]; {
		case c|0x20 >= 'a' && c|0x20 <= 'z':
			letter = true
		case c == '\'' || c == '_':
			letter = inWord
		case c >= 0x80:
			letter = inWord
			size.Dense++
		case c >= '0' && c <= '9':
			size.Dense++
		case c == '\\':
			const hexDigits = 4
			i++
			if i+hexDigits < len(raw) && raw[i] == 'u' {
				if string(raw[i+1:i+3]) != "00" || raw[i+3] >= '8' {
					letter, size.Dense = inWord, size.Dense+3
				}
				i += hexDigits
			}
		}
		if letter && !inWord {
			size.Words++
		}
		inWord = letter
	}
	return size
}
