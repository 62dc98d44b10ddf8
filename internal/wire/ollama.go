package wire

import "github.com/tokenpace/tokenpace/internal/record"

// ollamaDialect is Ollama's /api/chat, /api/generate and /api/embed.
func ollamaDialect() dialect {
	return dialect{
		fits: func(v value) bool {
			return v.get("total_duration") != nil || v.get("eval_count") != nil ||
				v.get("done").isBool() && (v.get("message").isObject() || v.get("response").isString())
		},
		read: readOllama,
		// The last line of /api/generate lists every token of the context.
		readStart: func(d *Decoder, start value) {
			if start.get("done").isTrue() {
				d.emit(Delta{Finish: Limited})
			}
		},
		operation: func(first value) string {
			if first.get("message") != nil {
				return record.Chat
			}
			return record.TextCompletion
		},
	}
}

func readOllama(d *Decoder, event value) {
	var delta Delta
	for key, v := range event.members() {
		switch string(key) {
		case "response":
			delta.add(Answer, v.size())
		case "thinking":
			delta.add(Reasoning, v.size())
		case "message":
			d.readOpenAIDelta(v, &delta)
			delta.add(Reasoning, v.get("thinking").size())
		case "done":
			if v.isTrue() {
				delta.Finish = max(d.finish(event.get("done_reason")), Natural)
			}
		case "prompt_eval_count":
			d.Usage.Input = v.count()
		case "eval_count":
			d.Usage.Output = v.count()
		case "prompt_eval_duration":
			d.readOllamaDurations(event)
		case "error":
			d.noteError(v)
		}
	}
	d.emit(delta)
}

// readOllamaDurations finds the wait for a slot, which shows only in the total.
func (d *Decoder) readOllamaDurations(last value) {
	t := &d.Timing
	t.ModelLoad = last.get("load_duration").duration(nanoseconds)
	t.Prefill = last.get("prompt_eval_duration").duration(nanoseconds)
	if total := last.get("total_duration").duration(nanoseconds); total != nil {
		decode := last.get("eval_duration").duration(nanoseconds)
		t.Queue = new(*total - record.Value(t.ModelLoad) - record.Value(t.Prefill) - record.Value(decode))
		t.QueueIsBound = true
	}
}
