package wire

// tgiDialect is Text Generation Inference's /generate and /generate_stream.
func tgiDialect() dialect {
	return dialect{
		fits: func(v value) bool {
			return v.get("token").get("text") != nil || v.get("details").get("generated_tokens") != nil ||
				v.get("error").isString() && v.get("error_type").isString()
		},
		read:      readTGI,
		operation: textCompletion,
	}
}

func readTGI(d *Decoder, event value) {
	var delta Delta
	for key, v := range event.members() {
		switch string(key) {
		case "token":
			delta.addText(Answer, v.get("text"))
		case "generated_text": // null until the last event, which has details only on request
			if v.isString() {
				delta.Finish = max(delta.Finish, Natural)
			}
		case "details":
			delta.Finish = max(delta.Finish, d.finish(v.get("finish_reason")))
			d.Usage.update(Usage{v.get("input_length").count(), Unknown, v.get("generated_tokens").count(), Unknown})
		case "error":
			d.noteError(v)
		}
	}
	d.emit(delta)
}
