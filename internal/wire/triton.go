package wire

// tritonDialect is the generate extension of the Triton Inference Server.
func tritonDialect() dialect {
	return dialect{
		fits:      func(v value) bool { return v.get("text_output") != nil },
		read:      readTriton,
		operation: textCompletion,
	}
}

func readTriton(d *Decoder, event value) {
	d.EndsSilently = true
	d.noteError(event.get("error"))
	d.noteID(event.get("id"))
	var delta Delta
	output := event.get("text_output")
	delta.add(Answer, output.size())
	for text := range output.elements() {
		delta.add(Answer, text.size())
	}
	d.emit(delta)
}
