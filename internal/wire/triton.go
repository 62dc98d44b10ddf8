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
	d.noteModel(event.get("model_name"))
	var delta Delta
	output := event.get("text_output")
	delta.addText(Answer, output)
	for text := range output.elements() {
		delta.addText(Answer, text)
	}
	d.emit(delta)
}
