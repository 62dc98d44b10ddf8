package wire

import "github.com/tokenpace/tokenpace/internal/request"

// ollamaDialect is Ollama's /api/chat, /api/generate and /api/embed.
func ollamaDialect() dialect {
	return dialect{
		fits: func(v value) bool {
			return v.has("total_duration", "eval_count") || v.get("done").isBool() && v.has("message", "response")
		},
		read: readOllama,
		operation: func(first value) string {
			if first.has("message") {
				return request.Chat
			}
			return request.TextCompletion
		},
	}
}

func readOllama(d *Decoder, event value) {
	var delta Delta
	for key, v := range event.members() {
		switch string(key) {
		case "model":
			d.noteModel(v)
		case "response":
			delta.addText(Answer, v)
		case "thinking":
			delta.addText(Reasoning, v)
		case "message":
			d.readOpenAIDelta(v, &delta)
		case "done":
			if v.isTrue() {
				delta.Finish = max(d.finish(event.get("done_reason")), Natural)
				d.readOllamaCounts(event)
			} else if !d.Streamed {
				delta.Finish = Aborted
			}
		case "total_duration":
			d.readOllamaCounts(event)
		case "error":
			d.noteError(v)
		}
	}
	d.emit(delta)
}

func (d *Decoder) readOllamaCounts(last value) {
	d.Usage.update(Usage{
		last.get("prompt_eval_count").count(), last.get("prompt_eval_cached_count").count(), last.get("eval_count").count(), Unknown,
	})
	if !last.has("prompt_eval_duration", "eval_duration") {
		return
	}
	d.noteDecode(last.get("eval_duration"), nanoseconds)
	t := &d.Timing
	t.ModelLoad = last.get("load_duration").duration(nanoseconds)
	t.Prefill = last.get("prompt_eval_duration").duration(nanoseconds)
	// The wait for a slot shows only in the total.
	if total := last.get("total_duration").duration(nanoseconds); total != nil {
		t.Queue = new(*total - request.Value(t.ModelLoad) - request.Value(t.Prefill) - d.Decode.Seconds())
		t.QueueIsBound = true
	}
}
